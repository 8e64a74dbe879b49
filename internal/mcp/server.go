package mcp

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/cache"
	"github.com/weir/weir/internal/engine"
)

// Server is an MCP server, and how its tools are guarded. It has a Command or
// a URL. Its Policy and Timeouts must be complete.
type Server struct {
	// Name stands for the server in status and messages. Any other text here
	// may hold a secret, and is never shown.
	Name string

	// Command starts a server that speaks on its standard streams.
	Command []string
	// Dir is where Command runs. Empty means this process's folder.
	Dir string
	// Env is added to the environment of Command.
	Env map[string]string

	// URL is the endpoint of a server that speaks Streamable HTTP.
	URL string
	// Headers are sent with each request to URL.
	Headers map[string]string

	// Policy's limits cover all the tools together. The rest applies to each.
	Policy   weir.Policy
	Timeouts Timeouts
	// StaleFor is how old a last-known-good answer may be.
	StaleFor time.Duration
	// FallbackLimit caps what the server is sent as a fallback.
	FallbackLimit weir.Limits
	// Errors tells the errors that are not the caller's own business.
	Errors Patterns
	// Tools holds the settings of single tools, by name.
	Tools map[string]Tool
}

// Timeouts bounds the silences of one attempt.
type Timeouts struct {
	// FirstByte is the longest wait for a result or the first progress.
	FirstByte time.Duration
	// Idle is the longest silence after progress.
	Idle time.Duration
}

// Tool is the settings of one tool.
type Tool struct {
	// Effect is the user's word on the tool. Empty means its annotations.
	Effect Effect
	// Limits caps this tool, within its server's limits.
	Limits weir.Limits
	// Timeouts' zero fields are taken from the server.
	Timeouts Timeouts
}

// Effect is what calling a tool does.
type Effect string

// The effects.
const (
	ReadOnly   Effect = "read_only"  // may be repeated, cached or sent to a fallback
	Idempotent Effect = "idempotent" // may be repeated
	Write      Effect = "write"      // is never carried out twice
)

// Tier is one place for a read to go when its own tool does not answer.
type Tier struct {
	// Server is nil for the cache.
	Server *Server
	Tool   string
	// Args gives arguments the names that Tool knows them by. An empty name
	// drops the argument, and those not listed pass as they are.
	Args map[string]string
}

func (s *Server) timeouts(tool string) Timeouts {
	own := s.Tools[tool].Timeouts
	return Timeouts{cmp.Or(own.FirstByte, s.Timeouts.FirstByte), cmp.Or(own.Idle, s.Timeouts.Idle)}
}

// identity says which server s is, to all the agents that run a copy of it.
// Their folders and inherited environments are left out, since those differ
// between agents that do share a limit. A name can tell such servers apart.
func (s *Server) identity() engine.ID {
	words := slices.Clone(s.Command)
	for i, word := range words {
		// The server.js of one folder is not that of another.
		path, err := filepath.Abs(filepath.Join(s.Dir, word))
		if info, missing := os.Stat(path); err == nil && missing == nil && info.Mode().IsRegular() {
			words[i] = path
		}
	}
	return engine.ID{
		Upstream: s.Name,
		URL:      "mcp:" + s.Name + "\x00" + s.URL + strings.Join(words, "\x00"),
		Account:  strings.Join(slices.Concat(assignments(s.Env), assignments(s.Headers)), "\x00"),
	}
}

// cacheKey covers all that could make s answer one caller and not another.
func (s *Server) cacheKey(gatewayVariables []string) cache.Key {
	key := cache.NewKey("mcp", s.URL).With(assignments(s.Headers)...)
	if s.URL != "" {
		return key
	}
	dir, _ := filepath.Abs(s.Dir) // a folder that is gone runs no server
	return key.With(s.Command...).With(dir).With(tellingEnvironment(gatewayVariables)...).With(assignments(s.Env)...)
}
