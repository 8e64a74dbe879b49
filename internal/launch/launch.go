// Package launch points a program at a gateway. It knows how each client finds
// its provider, and which arguments and variables to change so that the client's
// calls pass through weir and its timeouts do not cut a long wait short.
//
// NewPlan recognises the client (profile.go) and reads its settings (one file
// for each client). Plan.Apply then returns the command to run.
//
// One rule governs every client: a call ends up where it would have gone without
// weir. If that destination is in doubt, the call bypasses weir and the user is
// told, since a wrong guess would send a credential to the wrong server.
package launch

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir/internal/gateway"
	"github.com/weir/weir/weirhttp"
)

const (
	// AgentWait is the default for how long a coding agent's calls may wait. It is
	// long because an agent that gives up loses its work, and has nothing else to do
	// meanwhile.
	AgentWait = 30 * time.Minute

	// raisedTimeout replaces a client's own timeouts. The gateway has its own, and
	// unlike the client it can tell a queued call from a stalled one.
	raisedTimeout = 24 * time.Hour
)

// Command is a program as the user asked for it.
type Command struct {
	// Args holds the program's name, then its arguments.
	Args []string
	// Env is its environment, in the form of os.Environ.
	Env []string
	// Dir is its working folder, as an absolute path.
	Dir string
	// Piped says that its standard input is not a terminal.
	Piped bool
}

// Plan is what a program needs from a gateway, and how it will be pointed at
// one. It is not safe for concurrent use.
type Plan struct {
	// Name is what the program is usually called, however it was started.
	Name string
	// Known says that the program is a coding agent with a profile.
	Known bool
	// Headless says that a known agent will print lines, not draw a screen.
	Headless bool
	// Upstreams lists the places that the program's calls must reach.
	Upstreams []Upstream
	// ClientTimeout is how long the program will wait for a reply's headers. Zero
	// means that it is not known.
	ClientTimeout time.Duration
	// Shared says that some of the program's base URLs already point at another weir
	// gateway, and are left as they are.
	Shared bool
	// Notes tells the user of calls that will not pass through weir, and why.
	Notes []string

	launcher     []string // the words that start the client, such as npx and its package
	args         arguments
	env          *environment
	dir          string
	piped        bool
	configured   []weirhttp.Upstream
	headerRoutes []headerRoute
	steps        []func(gateway.Address) error // the changes that wait for the gateway's address
	scratch      []string                      // files and folders to remove once the program has ended
	passed       []string                      // the variables of PassOn
	hook         string                        // the command that shows notices, if there is one
}

// NewPlan works out how to route c, given the upstreams that weir has been
// configured with. It reads the client's settings and changes nothing.
func NewPlan(c Command, configured []weirhttp.Upstream) *Plan {
	client, start := recognise(c.Args)
	p := &Plan{
		Name:       client.command,
		Known:      client.pkg != "",
		launcher:   c.Args[:start],
		args:       slices.Clone(c.Args[start:]),
		env:        newEnvironment(c.Env),
		dir:        c.Dir,
		piped:      c.Piped,
		configured: configured,
	}
	p.Headless = p.args.has(client.headless...)
	client.route(p)
	if len(p.Upstreams) > 0 {
		p.raiseTimeouts(client)
		p.env.exemptLoopbackFromProxy()
	}
	return p
}

// PassOn sets a variable for the program, so that any weir process that the
// program starts inherits it.
func (p *Plan) PassOn(name, value string) {
	if p.env.vars[canonical(name)] != value {
		p.env.set(name, value)
	}
	p.passed = append(p.passed, name)
}

// Apply returns the arguments and environment that send the program's calls to
// g. Call it once, and Close when the program has ended.
func (p *Plan) Apply(g gateway.Address) (args, env []string, err error) {
	for _, step := range p.steps {
		if err := step(g); err != nil {
			return nil, nil, err
		}
	}
	return slices.Concat(p.launcher, p.args), p.env.export(g), nil
}

// Outer returns the address of the gateway of the weir run that this process
// is inside of, or "".
func (p *Plan) Outer() string {
	if len(p.env.outer) == 0 {
		return ""
	}
	return p.env.outer[0]
}

// ExpectsCalls reports whether the user should be warned if the program never
// calls the gateway. There is no need if its calls go to another gateway, or if
// Notes has already said that they all bypass weir.
func (p *Plan) ExpectsCalls() bool {
	return !p.Shared && (len(p.Upstreams) > 0 || len(p.Notes) == 0)
}

// Close removes the files that were made for the program.
func (p *Plan) Close() {
	for _, name := range p.scratch {
		os.RemoveAll(name)
	}
}

// raiseTimeouts raises each of the client's timeouts that the user has not set.
// A timeout that the user has set is kept, and ClientTimeout is lowered to it.
func (p *Plan) raiseTimeouts(client profile) {
	p.lowerClientTimeout(client.clientTimeout)
	for _, name := range client.timeouts {
		if ms, err := strconv.ParseInt(p.env.get(name), 10, 32); err == nil {
			p.lowerClientTimeout(time.Duration(ms) * time.Millisecond)
			continue
		}
		p.env.set(name, strconv.FormatInt(raisedTimeout.Milliseconds(), 10))
	}
}

func (p *Plan) lowerClientTimeout(d time.Duration) {
	if d > 0 && (p.ClientTimeout == 0 || d < p.ClientTimeout) {
		p.ClientTimeout = d
	}
}

// bypassForProxy reports whether the client's own settings, called source in the
// note, name a proxy that the gateway would not use. If so, its calls bypass
// weir.
func (p *Plan) bypassForProxy(whose, source string, lookup func(string) string) bool {
	name := p.env.privateProxy(lookup)
	if name != "" {
		p.bypass(whose, "%s is set in %s; export the same value and weir will use that proxy", name, source)
	}
	return name != ""
}

// bypass notes that the program's calls to a provider will not pass through
// weir, and why.
func (p *Plan) bypass(whose, format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf("calls to %s will not pass through weir: %s", whose, fmt.Sprintf(format, args...)))
}
