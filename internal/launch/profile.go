package launch

import (
	"slices"
	"strings"
	"time"
)

// profile is what weir knows of one client.
type profile struct {
	// command is the name of its program.
	command string
	// pkg is the package that a runner such as npx knows it by.
	pkg string
	// usual names the built-in upstreams that it is most likely to call.
	usual []string
	// obeysProxy says that it uses HTTPS_PROXY, and trusts an authority that a variable
	// adds, on every system.
	obeysProxy bool
	// httpProxyForAll says that it uses HTTP_PROXY for HTTPS too, if nothing else is set.
	httpProxyForAll bool
	// headless lists the flags and subcommands with which it draws no screen.
	headless []string
	// timeouts lists the variables that hold its timeouts, in milliseconds.
	timeouts []string
	// clientTimeout is how long it waits for headers once those timeouts are raised.
	clientTimeout time.Duration
	// route adds the base URLs in the client's settings to the plan, with the steps
	// that rewrite them.
	route func(*Plan)
}

func usualUpstreams() []string { return []string{openAI.name, anthropic.name, gemini.name} }

func profiles() []profile {
	return []profile{
		{
			command: "claude", pkg: "@anthropic-ai/claude-code",
			usual: []string{"anthropic"}, obeysProxy: true, httpProxyForAll: true,
			headless:      []string{"-p", "--print"},
			timeouts:      []string{"API_TIMEOUT_MS", "CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS", "CLAUDE_STREAM_IDLE_TIMEOUT_MS"},
			clientTimeout: raisedTimeout,
			route:         routeClaude,
		},
		{
			command: "codex", pkg: "@openai/codex",
			usual: []string{"openai", "chatgpt"}, obeysProxy: true,
			headless:      []string{"exec", "e", "review"},
			clientTimeout: raisedTimeout, // it has no timeout for headers
			route:         routeCodex,
		},
		{
			command: "gemini", pkg: "@google/gemini-cli",
			usual: []string{"gemini", "codeassist"}, obeysProxy: true, httpProxyForAll: true,
			headless:      []string{"-p", "--prompt"},
			timeouts:      []string{"GEMINI_API_HEADERS_TIMEOUT_MS"},
			clientTimeout: raisedTimeout,
			route:         routeGemini,
		},
		{
			command: "opencode", pkg: "opencode-ai",
			usual: usualUpstreams(), obeysProxy: true,
			headless:      []string{"run", "serve"},
			clientTimeout: 5 * time.Minute,
			route:         routeOpencode,
		},
		{
			command: "aider", pkg: "aider-chat",
			usual:         usualUpstreams(),
			headless:      []string{"-m", "--message", "--msg", "-f", "--message-file"},
			clientTimeout: 10 * time.Minute,
			route:         routeAider,
		},
	}
}

// recognise returns the profile of the program that args start, and the index
// of the first argument that is the program's own.
func recognise(args []string) (client profile, start int) {
	i := skipRunner(args)
	word, name := args[i], programName(args[i])
	if at := strings.LastIndexByte(word, '@'); i > 0 && at > 0 && !strings.ContainsAny(word[at:], `/\`) {
		word, name = word[:at], programName(word[:at]) // without its version
	}
	for _, client := range profiles() {
		if name != client.command && word != client.pkg {
			continue
		}
		start = i + 1
		if programName(args[0]) == "npm" && !slices.Contains(args[:i], "--") {
			// npm keeps every flag before "--" for itself.
			if start == len(args) || args[start] != "--" {
				break
			}
			start++
		}
		return client, start
	}
	return profile{command: programName(args[0]), usual: usualUpstreams(), route: routeSDKs}, 1
}

// skipRunner returns the index of what a runner such as npx is told to run, or
// zero if args do not start with one.
func skipRunner(args []string) int {
	switch programName(args[0]) {
	case "npx", "pnpx", "bunx", "uvx", "npm", "pnpm", "yarn", "bun", "pipx":
	default:
		return 0
	}
	for i := 1; i < len(args); i++ {
		switch word := args[i]; word {
		case "-p", "--package", "--from", "--spec", "--python":
			i++
		case "exec", "dlx", "x", "run":
			if word == "run" && programName(args[0]) != "pipx" {
				return 0 // a project's script, whatever it is called
			}
		default:
			if !strings.HasPrefix(word, "-") {
				return i
			}
		}
	}
	return 0
}

// programName returns the last element of a path from any system, without the
// ending that makes it a program.
func programName(path string) string {
	name := path[strings.LastIndexAny(path, `/\`)+1:]
	if dot := strings.LastIndexByte(name, '.'); dot > 0 {
		switch strings.ToLower(name[dot:]) {
		case ".exe", ".cmd", ".bat":
			return strings.ToLower(name[:dot])
		}
	}
	return name
}
