// Package config reads weir's configuration file and writes out what is in
// effect.
//
// Each key is one line of the schema that begins in keys.go. The line names it,
// binds it to a field and gives its form. Reading, suggestions for misspelt keys
// and writing all follow from that.
package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"go.yaml.in/yaml/v3"

	"github.com/weir/weir/internal/mcp"
	"github.com/weir/weir/internal/watch"
	"github.com/weir/weir/weirhttp"
)

// Config is the settings in effect. It is not safe for concurrent use.
type Config struct {
	// File is where the settings were read. Empty means that there was no file.
	File string
	// Alarms holds only what the file sets.
	Alarms watch.Alarms

	upstreams []*upstream // the file's, in its order, and then the other built-ins
	chains    []chain
	keyless   bool // see LoadWithoutKeys
}

// upstream holds only what was set, so that an override can tell a choice from
// a default.
type upstream struct {
	weirhttp.Upstream
	keyEnv string
	hasURL bool // the file gives one, even if a bad one
	badAPI bool // so the keys that depend on it cannot be judged

	// mcp holds what only an MCP server has. Its URL is as it was written.
	mcp mcp.Server
	// literal says that its command came from a shell, which has read its variables.
	literal bool
}

// Load reads the file at path. An empty path means the user's default file,
// which need not exist. The error lists every problem in the file, one a line.
func Load(path string) (*Config, error) { return new(Config).load(path) }

// LoadWithoutKeys is Load for a command that calls no HTTP upstream, and so must
// not fail for want of their keys.
func LoadWithoutKeys(path string) (*Config, error) { return (&Config{keyless: true}).load(path) }

func (c *Config) load(path string) (*Config, error) {
	named := path != ""
	if !named {
		path = DefaultFile()
	}
	data, err := os.ReadFile(path)
	switch {
	case err == nil:
		return c.parse(path, data)
	case !named && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)):
		return c.parse("", nil)
	}
	return nil, fmt.Errorf("cannot read the configuration: %w", err)
}

// DefaultFile returns the file that is read when none is named, or "" if the
// user has no configuration folder. It never depends on the working directory,
// where a cloned repository could plant one that sends keys elsewhere.
func DefaultFile() string {
	dir, err := os.UserConfigDir()
	if err != nil || !filepath.IsAbs(dir) {
		return ""
	}
	return filepath.Join(dir, "weir", "weir.yaml")
}

func (c *Config) parse(file string, data []byte) (*Config, error) {
	c.File = file
	if err := read(file, data, c.schema()); err != nil {
		return nil, err
	}
	c.addBuiltins()
	return c, nil
}

func (c *Config) addBuiltins() {
	for _, builtin := range weirhttp.Builtins() {
		c.upstream(builtin.Name)
	}
}

// Upstreams returns every upstream but the MCP servers, with its defaults filled in.
func (c *Config) Upstreams() []weirhttp.Upstream {
	var all []weirhttp.Upstream
	for _, u := range c.upstreams {
		if u.API != mcpAPI {
			all = append(all, u.WithDefaults())
		}
	}
	return all
}

// AllUpstreams is Upstreams, and then the name and API of each MCP server.
func (c *Config) AllUpstreams() []weirhttp.Upstream {
	all := c.Upstreams()
	for _, name := range c.MCPNames() {
		all = append(all, weirhttp.Upstream{Name: name, API: mcpAPI})
	}
	return all
}

// WriteYAML writes all that is in effect as a file that loads again. Keys are
// left out, and the user info and queries of URLs are blanked.
func (c *Config) WriteYAML(w io.Writer) error {
	full := Config{Alarms: c.Alarms.WithDefaults(), chains: c.chains}
	for _, u := range c.upstreams {
		filled := *u
		if filled.Upstream = u.WithDefaults(); u.API == mcpAPI {
			filled.URL = u.URL // and not that of a built-in with its name
		}
		full.upstreams = append(full.upstreams, &filled)
	}
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	return errors.Join(encoder.Encode(full.schema().write()), encoder.Close())
}

// upstream returns the upstream with that name, adding it if it is new.
func (c *Config) upstream(name string) *upstream {
	if c.find(name) == nil {
		c.upstreams = append(c.upstreams, &upstream{Upstream: weirhttp.Upstream{Name: name}})
	}
	return c.find(name)
}

// find returns the upstream with that name, or nil.
func (c *Config) find(name string) *upstream {
	if i := slices.IndexFunc(c.upstreams, func(u *upstream) bool { return u.Name == name }); i >= 0 {
		return c.upstreams[i]
	}
	return nil
}

func (u *upstream) api() weirhttp.API { return u.WithDefaults().API }

func (u *upstream) isModel() bool { return u.api().IsModel() }
