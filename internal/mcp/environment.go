package mcp

import (
	"maps"
	"os"
	"slices"
	"strings"
)

// tellingEnvironment returns, in order, the variables that could bear on what a
// server answers. It leaves out those known only to number one run of a shell, a
// terminal or an agent, with which no run would find the answers of the last.
func tellingEnvironment(gatewayVariables []string) []string {
	names := []string{
		"_", "OLDPWD", "PWD", "SHLVL", "COLUMNS", "LINES", "ITERM_SESSION_ID", "SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY",
		"TERM_SESSION_ID", "TMUX", "TMUX_PANE", "WINDOWID", "WT_SESSION", "XDG_SESSION_ID",
	}
	incidental := named(append(names, gatewayVariables...)...)
	return slices.Sorted(slices.Values(slices.DeleteFunc(os.Environ(), func(assignment string) bool {
		return incidental(assignment) || strings.HasPrefix(assignment, "WEIR_") ||
			strings.HasPrefix(assignment, "CLAUDE_CODE_") && !strings.HasPrefix(assignment, "CLAUDE_CODE_OAUTH")
	})))
}

// basicEnvironment returns the variables that any program needs. It is all that
// a fallback inherits, since the rest holds the keys of the first server.
func basicEnvironment() []string {
	basic := named(
		"HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER",
		"XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR",
		"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "NODE_EXTRA_CA_CERTS", "SSL_CERT_DIR", "SSL_CERT_FILE",
		"APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATHEXT", "PROCESSOR_ARCHITECTURE",
		"PROGRAMFILES", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "TMP", "USERNAME", "USERPROFILE",
	)
	return slices.DeleteFunc(os.Environ(), func(assignment string) bool { return !basic(assignment) })
}

// named returns a test of whether NAME=value has one of names, in any case.
func named(names ...string) func(assignment string) bool {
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
