package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/fallback"
	"github.com/weir/weir/internal/mcp"
	"github.com/weir/weir/weirhttp"
)

// mcpAPI marks the upstreams that weir mcp stands in for. No gateway serves them.
const mcpAPI weirhttp.API = "mcp"

// Rate is a flag that reads a rate as the file does.
type Rate weir.Rate

// Set implements pflag.Value.
func (r *Rate) Set(s string) error {
	rate, err := parseRate(s)
	*r = Rate(rate)
	return err
}

func (r *Rate) String() string {
	if *r == (Rate{}) {
		return ""
	}
	return formatRate(weir.Rate(*r))
}

// Type implements pflag.Value.
func (*Rate) Type() string { return "rate" }

// AddMCPCommand adds the server that command starts, and returns its name. It has
// the settings of the file's server with that name or, if name is empty, with
// that very command.
func (c *Config) AddMCPCommand(name string, command []string) (string, error) {
	if i := slices.IndexFunc(c.upstreams, func(u *upstream) bool { return slices.Equal(u.mcp.Command, command) }); i >= 0 && name == "" {
		name = c.upstreams[i].Name
	}
	u, err := c.addMCP(name, mcp.NameOf(command))
	if err != nil {
		return "", err
	}
	u.mcp.Command, u.literal = command, true
	u.mcp.URL, u.mcp.Headers, u.keyEnv = "", nil, ""
	return u.Name, nil
}

// AddMCPURL adds the server at rawURL, as AddMCPCommand does.
func (c *Config) AddMCPURL(name, rawURL string) (string, error) {
	if _, err := parseURL(rawURL); err != nil {
		return "", err
	}
	if i := slices.IndexFunc(c.upstreams, func(u *upstream) bool { return u.API == mcpAPI && u.mcp.URL == rawURL }); i >= 0 && name == "" {
		name = c.upstreams[i].Name
	}
	parsed, _ := url.Parse(rawURL) // checked above
	u, err := c.addMCP(name, parsed.Hostname())
	if err != nil {
		return "", err
	}
	if origin(rawURL) != origin(u.mcp.URL) { // Keys do not follow it elsewhere.
		u.mcp.Headers, u.keyEnv = nil, ""
	}
	u.mcp.URL, u.mcp.Command, u.mcp.Env = rawURL, nil, nil
	return u.Name, nil
}

// addMCP returns the MCP server with the name chosen or, without one, a new
// server with a name like the one derived.
func (c *Config) addMCP(chosen, derived string) (*upstream, error) {
	if chosen == "" {
		for chosen = derived; c.find(chosen) != nil || fallback.IsReserved(chosen); {
			chosen += "-mcp"
		}
	} else if err := fallback.CheckUpstreamName(chosen); err != nil {
		return nil, err
	}
	if u := c.find(chosen); u != nil && u.API != mcpAPI {
		return nil, fmt.Errorf("%s is the name of an upstream that is not an MCP server; choose another", chosen)
	}
	u := c.upstream(chosen)
	u.API = mcpAPI
	return u, nil
}

// MCPNames returns the names of the MCP servers.
func (c *Config) MCPNames() (names []string) {
	for _, u := range c.upstreams {
		if u.API == mcpAPI {
			names = append(names, u.Name)
		}
	}
	return names
}

// MCP returns the named server, and what gives the tiers of its tools, which is
// nil if there are none. Variables are read only now, and only for these servers,
// since an MCP client sets each for one server alone.
func (c *Config) MCP(name string) (*mcp.Server, func(tool string) []mcp.Tier, error) {
	if names := c.MCPNames(); len(names) == 0 {
		return nil, nil, notA(name, "a configured MCP server, as there are none", "weir mcp -- COMMAND to run one")
	} else if !slices.Contains(names, name) {
		return nil, nil, notA(name, "a configured MCP server", alternatives(append(names, "-- and a command")))
	}
	wanted, hasTiers := []string{name}, false
	for _, ch := range c.chains {
		for _, t := range ch.Tiers {
			if ch.Key.Covers(name) && c.find(name).checkTier(t, c.find(t.Upstream)) == nil {
				if hasTiers = true; !t.IsStored() {
					wanted = append(wanted, t.Upstream)
				}
			}
		}
	}
	servers := map[string]*mcp.Server{}
	for _, name := range wanted {
		var err error
		if servers[name], err = c.find(name).server(); err != nil {
			return nil, nil, fmt.Errorf("upstreams.%s: %w", name, err)
		}
	}
	if !hasTiers {
		return servers[name], nil, nil
	}
	return servers[name], func(tool string) (tiers []mcp.Tier) {
		for _, t := range c.Chain(name, tool) {
			if to := cmp.Or(t.Name, tool); t.Upstream != name || to != tool {
				tiers = append(tiers, mcp.Tier{Server: servers[t.Upstream], Tool: to, Args: t.Args})
			}
		}
		return tiers
	}, nil
}

// server returns u with its defaults filled in and its variables read.
func (u *upstream) server() (*mcp.Server, error) {
	full, s := u.WithDefaults(), u.mcp
	s.Name, s.Policy, s.Timeouts = u.Name, full.Policy, mcp.Timeouts(full.Timeouts)
	s.StaleFor, s.FallbackLimit = full.StaleFor, full.FallbackLimit

	var errs []error
	expand := func(text string) string {
		return reference().ReplaceAllStringFunc(text, func(match string) string {
			variable := strings.Trim(match, "${}")
			value := os.Getenv(variable)
			if value == "" {
				errs = append(errs, fmt.Errorf("%s is empty or not set; set it where your MCP client starts weir", variable))
			}
			return value
		})
	}
	s.Dir, s.Command, s.Env, s.Headers = expand(s.Dir), slices.Clone(s.Command), maps.Clone(s.Env), map[string]string{}
	for i := range s.Command {
		if !u.literal {
			s.Command[i] = expand(s.Command[i])
		}
	}
	for name, value := range s.Env {
		s.Env[name] = expand(value)
	}
	if u.keyEnv != "" {
		s.Headers["Authorization"] = "Bearer " + strings.TrimSpace(expand("${"+u.keyEnv+"}"))
	}
	for name, value := range u.mcp.Headers {
		s.Headers[name] = strings.TrimSpace(expand(value))
	}
	for name, value := range s.Headers {
		if strings.ContainsFunc(value, unicode.IsControl) {
			errs = append(errs, fmt.Errorf("the header %s holds a line break or another control character", name))
		}
	}
	return &s, errors.Join(errs...)
}

// reference matches a mention of a variable.
var reference = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{\w+\}`) })

func isReference(s string) bool { return s != "" && reference().FindString(s) == s }
