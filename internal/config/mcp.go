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

	"github.com/weir/weir/internal/origin"

	"github.com/weir/weir/internal/fallback"
	"github.com/weir/weir/internal/mcp"
	"github.com/weir/weir/weirhttp"
)

// mcpAPI marks the upstreams that weir mcp stands in for. No gateway serves them.
const mcpAPI weirhttp.API = "mcp"

// AddMCPCommand adds the MCP server that command starts, and returns its name.
// If the file has a server with that name, its settings apply. If name is empty,
// so do those of a server in the file with exactly that command.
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
	if !origin.Same(rawURL, u.mcp.URL) { // Its keys must not go to another origin.
		u.mcp.Headers, u.keyEnv = nil, ""
	}
	u.mcp.URL, u.mcp.Command, u.mcp.Env = rawURL, nil, nil
	return u.Name, nil
}

// addMCP returns the MCP server called chosen, adding it if it is new. If chosen
// is empty, it adds a server called derived, with -mcp appended until that name
// is free.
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

// MCP returns the named server, and a function that gives the fallback tiers of
// each of its tools. The function is nil if there are no tiers.
//
// ${NAME} references are expanded only now, and only for these servers, since an
// MCP client sets each server's variables for that server alone.
func (c *Config) MCP(name string) (*mcp.Server, func(tool string) []mcp.Tier, error) {
	if names := c.MCPNames(); len(names) == 0 {
		return nil, nil, notA(name, "a configured MCP server, as there are none", "weir mcp -- COMMAND to run one")
	} else if !slices.Contains(names, name) {
		return nil, nil, notA(name, "a configured MCP server", alternatives(append(names, "-- and a command")))
	}
	wanted, hasTiers := []string{name}, false
	for _, ch := range c.chains {
		for _, t := range ch.Tiers {
			if ch.Key.Covers(name) && c.chainUpstreams().CanAnswer(t, c.find(name).describe()) {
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
