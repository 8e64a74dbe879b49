package mcp

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// NameOf returns a name for the server that command starts: that of its package
// or script, or else of its program.
func NameOf(command []string) string {
	if n := NamingWords(command); n > 0 {
		return stem(command[n-1])
	}
	return "mcp"
}

// NamingWords returns how many of command's first words say which server it
// starts. They end before any option that could take a value, since every later
// word could be a secret.
func NamingWords(command []string) int {
	launchers := []string{"npx", "bunx", "pnpx", "uvx", "pipx", "npm", "pnpm", "yarn", "bun", "deno", "uv", "go", "node", "tsx", "python", "python3", "ruby", "sh", "bash"}
	bare := []string{"-y", "--yes", "-q", "--quiet", "-u", "-m", "--", "run", "dlx", "exec", "x"}

	program := stem(command[0])
	if program == "" {
		return 0
	}
	next := 1 + slices.IndexFunc(command[1:], func(word string) bool { return !slices.Contains(bare, word) })
	if slices.Contains(launchers, program) && stem(command[next]) != "" {
		return next + 1
	}
	return 1
}

// stem returns the telling part of a package's name or a program's path, or ""
// if word is neither.
func stem(word string) string {
	word = strings.ReplaceAll(word, `\`, "/")
	if strings.HasPrefix(word, "-") || strings.Contains(word, "://") || strings.Contains(word, "=") {
		return ""
	}
	plain := regexp.MustCompile(`^\w[\w.-]{0,47}$`)
	dull := []string{"index", "main", "cli", "mcp", "server", "dist", "build", "bin", "src", "lib"}
	first := ""
	for _, part := range slices.Backward(strings.Split(word, "/")) {
		part, _, _ = strings.Cut(strings.TrimPrefix(part, "@"), "@")
		if part = strings.TrimSuffix(part, path.Ext(part)); !plain.MatchString(part) {
			break
		}
		if !slices.Contains(dull, part) {
			return part
		}
		if first == "" {
			first = part
		}
	}
	return first
}
