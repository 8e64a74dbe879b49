package mcp

import (
	"cmp"
	"time"

	"github.com/weir/weir"
)

// Server describes an MCP server, and how weir protects calls to its tools. It
// has either a Command or a URL. Its Policy and Timeouts must have their defaults
// filled in.
type Server struct {
	// Name identifies the server in status and messages. Any other text here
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

	// Policy's limits cover all the tools together. Its other settings apply to
	// each tool separately.
	Policy weir.Policy
	// Timeouts apply to each tool that has none of its own.
	Timeouts Timeouts
	// TimeoutsFlag is the flag that set Timeouts, for messages. Empty means that the
	// configuration did.
	TimeoutsFlag string
	// StaleFor is how old a cached answer may be.
	StaleFor time.Duration
	// FallbackLimit caps the calls that the server is sent as a fallback.
	FallbackLimit weir.Limits
	// Errors says which of its tools' errors are throttles and outages.
	Errors Patterns
	// Tools holds the settings of individual tools, by name.
	Tools map[string]Tool
}

// Timeouts bounds how long a server may be silent during one attempt.
type Timeouts struct {
	// FirstByte is the longest wait for a result or the first progress notification.
	FirstByte time.Duration
	// Idle is the longest silence after a progress notification.
	Idle time.Duration
}

// Tool holds the settings of one tool.
type Tool struct {
	// Effect overrides the tool's annotations. Empty means that they decide.
	Effect Effect
	// Limits caps this tool, within its server's limits.
	Limits weir.Limits
	// Timeouts' zero fields are taken from the server.
	Timeouts Timeouts
}

// Effect is what calling a tool does, which decides whether a call may be repeated.
type Effect string

// The effects.
const (
	ReadOnly   Effect = "read_only"  // may be repeated, cached or sent to a fallback
	Idempotent Effect = "idempotent" // may be repeated
	Write      Effect = "write"      // is never carried out twice
)

// Tier is one fallback of a read-only tool: another tool, or the cache.
type Tier struct {
	// Server is the server of the other tool, or nil for the cache.
	Server *Server
	// Tool is the name of the other tool.
	Tool string
	// Args maps the names of the call's arguments to the names that Tool uses. An
	// empty name drops the argument, and those not listed pass as they are.
	Args map[string]string
}

func (t Tier) isCache() bool { return t.Server == nil }

// timeout is a bound on a server's silence.
type timeout struct {
	after time.Duration
	// setting is what the user would change to raise it, or empty if nothing does.
	setting string
}

// timeouts bounds an exchange before its first progress notification, and after.
type timeouts struct{ first, idle timeout }

// orElse returns t, or other if t is not set.
func (t timeout) orElse(other timeout) timeout {
	if t.after == 0 {
		return other
	}
	return t
}

// timeouts returns the server's own timeouts.
func (s *Server) timeouts() timeouts {
	return timeouts{
		timeout{s.Timeouts.FirstByte, cmp.Or(s.TimeoutsFlag, "timeouts.first_byte")},
		timeout{s.Timeouts.Idle, cmp.Or(s.TimeoutsFlag, "timeouts.idle")},
	}
}

// toolTimeouts returns the timeouts that apply to a tool.
func (s *Server) toolTimeouts(tool string) timeouts {
	own, server := s.Tools[tool].Timeouts, s.timeouts()
	return timeouts{
		timeout{own.FirstByte, "tools." + tool + ".timeouts.first_byte"}.orElse(server.first),
		timeout{own.Idle, "tools." + tool + ".timeouts.idle"}.orElse(server.idle),
	}
}

// startTimeout bounds the handshake with a new server. It is at least two minutes,
// because a launcher such as npx may first have to download the server.
func (s *Server) startTimeout() timeout {
	t := s.timeouts().first
	t.after = max(t.after, 2*time.Minute)
	return t
}
