package mcp

import (
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/weir/weir/internal/cache"
	"github.com/weir/weir/internal/engine"
)

// A server is identified in three ways. Its name is for people. Its identity
// decides which agents share limits and circuits. Its cache key decides which
// agents share answers, and is stricter, since a wrong match would show one
// account's data to another. Users' stored state is found by the last two, so
// what goes into them must not change.

// identity returns the ID under which all the agents that run a copy of s share
// its limits and circuits. It leaves out their folders and inherited environments,
// which differ between agents that do share a limit. Users tell servers that
// differ only in those apart by naming them.
func (s *Server) identity() engine.ID {
	words := slices.Clone(s.Command)
	for i, word := range words {
		// "node server.js" is a different server in each folder, so files count by
		// their absolute paths.
		file, err := filepath.Abs(filepath.Join(s.Dir, word))
		if info, missing := os.Stat(file); err == nil && missing == nil && info.Mode().IsRegular() {
			words[i] = file
		}
	}
	return engine.ID{
		Upstream: s.Name,
		URL:      "mcp:" + s.Name + "\x00" + s.URL + strings.Join(words, "\x00"),
		Account:  strings.Join(slices.Concat(assignments(s.Env), assignments(s.Headers)), "\x00"),
	}
}

// cacheKey returns the key under which s's answers are cached. It covers
// everything that could make s answer two callers differently.
func (s *Server) cacheKey(environ, gatewayVariables []string) cache.Key {
	key := cache.NewKey("mcp", s.URL).With(assignments(s.Headers)...)
	if s.URL != "" {
		return key
	}
	dir, _ := filepath.Abs(s.Dir) // fails only if the working folder is gone
	return key.With(s.Command...).With(dir).With(stableEnvironment(environ, gatewayVariables)...).With(assignments(s.Env)...)
}

// stableEnvironment returns environ, sorted, without the
// variables that change with each run of a shell, a terminal, an agent or weir.
// With those in the key, no run would find the answers that the last one cached.
func stableEnvironment(environ, gatewayVariables []string) []string {
	perRun := hasName(append([]string{
		"_", "OLDPWD", "PWD", "SHLVL", "COLUMNS", "LINES", "ITERM_SESSION_ID", "SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY",
		"TERM_SESSION_ID", "TMUX", "TMUX_PANE", "WINDOWID", "WT_SESSION", "XDG_SESSION_ID",
	}, gatewayVariables...)...)
	return slices.Sorted(slices.Values(slices.DeleteFunc(slices.Clone(environ), func(assignment string) bool {
		return perRun(assignment) || strings.HasPrefix(assignment, "WEIR_") ||
			strings.HasPrefix(assignment, "CLAUDE_CODE_") && !strings.HasPrefix(assignment, "CLAUDE_CODE_OAUTH")
	})))
}

// hasName returns a function that reports whether the NAME of NAME=value, put in
// upper case, is one of names.
func hasName(names ...string) func(assignment string) bool {
	return func(assignment string) bool {
		name, _, _ := strings.Cut(assignment, "=")
		return slices.Contains(names, strings.ToUpper(name))
	}
}

// assignments returns m as a sorted list of NAME=value.
func assignments(m map[string]string) []string {
	list := slices.Sorted(maps.Keys(m))
	for i, name := range list {
		list[i] = name + "=" + m[name]
	}
	return list
}

// NameOf returns a name for the server that command starts: that of its package
// or script, or else of its program.
func NameOf(command []string) string {
	if n := NamingWords(command); n > 0 {
		return shortName(command[n-1])
	}
	return "mcp"
}

// NamingWords returns how many of command's first words say which server it
// starts, such as 3 for "npx -y search --key K". They are safe to show. They end
// before any option that could take a value, since that value could be a secret.
func NamingWords(command []string) int {
	launchers := []string{"npx", "bunx", "pnpx", "uvx", "pipx", "npm", "pnpm", "yarn", "bun", "deno", "uv", "go", "node", "tsx", "python", "python3", "ruby", "sh", "bash"}
	// These options and subcommands may come between a launcher and what it runs.
	skipped := []string{"-y", "--yes", "-q", "--quiet", "-u", "-m", "--", "run", "dlx", "exec", "x"}

	program := shortName(command[0])
	if program == "" {
		return 0
	}
	next := 1 + slices.IndexFunc(command[1:], func(word string) bool { return !slices.Contains(skipped, word) })
	if slices.Contains(launchers, program) && shortName(command[next]) != "" {
		return next + 1
	}
	return 1
}

// shortName returns the most distinctive part of a package's name or a program's
// path, such as "weather" for "/opt/weather/dist/index.js". It returns "" if word
// is neither.
func shortName(word string) string {
	word = strings.ReplaceAll(word, `\`, "/")
	if strings.HasPrefix(word, "-") || strings.Contains(word, "://") || strings.Contains(word, "=") {
		return ""
	}
	validName := regexp.MustCompile(`^\w[\w.-]{0,47}$`)
	generic := []string{"index", "main", "cli", "mcp", "server", "dist", "build", "bin", "src", "lib"}
	base := "" // the last part, which is used if every part is generic
	for _, part := range slices.Backward(strings.Split(word, "/")) {
		part, _, _ = strings.Cut(strings.TrimPrefix(part, "@"), "@")
		if part = strings.TrimSuffix(part, path.Ext(part)); !validName.MatchString(part) {
			break
		}
		if !slices.Contains(generic, part) {
			return part
		}
		if base == "" {
			base = part
		}
	}
	return base
}
