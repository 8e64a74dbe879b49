package launch

import (
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// codexServer is an MCP server in Codex's configuration.
type codexServer struct {
	Command string `toml:"command"`
	// Inherited names the variables that it gets beyond a few basic ones.
	Inherited []string `toml:"env_vars"`
}

// passOnToCodexServers has Codex give each weir mcp the variables of PassOn, which
// it would otherwise keep from a server. They go by name, since the state's URL
// may hold a password.
//
// A project's servers are left out: Codex ignores those of a project that is not
// trusted, and would then refuse an option that names one.
func (p *Plan) passOnToCodexServers(layers [][]byte) {
	servers := map[string]codexServer{}
	for _, text := range layers {
		var layer struct {
			Servers map[string]codexServer `toml:"mcp_servers"`
		}
		if toml.Unmarshal(text, &layer) != nil {
			return // a list that was not understood must not be replaced
		}
		for name, s := range layer.Servers {
			if s.Command == "" {
				s.Command = servers[name].Command
			}
			if s.Inherited == nil {
				s.Inherited = servers[name].Inherited
			}
			servers[name] = s
		}
	}
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		if s := servers[name]; programName(s.Command) == "weir" && len(p.passed) > 0 && !strings.Contains(name, ".") {
			p.overrideCodex("mcp_servers." + name + ".env_vars=['" + strings.Join(slices.Concat(s.Inherited, p.passed), "','") + "']")
		}
	}
}
