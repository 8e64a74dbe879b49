// Package launch points a program at a gateway: it knows how each client finds
// its provider, and what to change at launch so that its calls pass through
// weir and it outwaits an outage.
//
// One rule governs every profile: a call ends up where it would have gone
// without weir. Where that place is in doubt, the call is left alone and the
// user is told, since a wrong guess would hand a credential to a stranger.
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
	// AgentWait is how long a coding agent's calls wait unless the user says.
	// Its work is lost if it gives up, and it has nothing else to do.
	AgentWait = 30 * time.Minute

	// raisedTimeout stands in for a client's own timeouts. The gateway has
	// bounds of its own, and unlike the client can tell a wait from a stall.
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
	// Patience is how long the program will wait for a reply's headers. Zero
	// means that it is not known.
	Patience time.Duration
	// Shared says that some calls already go to another gateway, and stay so.
	Shared bool
	// Notes tells the user of calls that will not pass through weir, and why.
	Notes []string

	launcher   []string // the words that start the client, such as npx and its package
	args       arguments
	env        *environment
	dir        string
	piped      bool
	configured []weirhttp.Upstream
	detours    []detour
	steps      []func(gateway.Address) error // the changes that wait for the gateway's address
	scratch    []string                      // files and folders to remove once the program has ended
	passed     []string                      // the variables of PassOn
	hook       string                        // the command that shows notices, if there is one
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

// PassOn gives a variable to any weir that the program starts.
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

// ExpectsCalls reports whether it would be news to the user that the program
// never called the gateway.
func (p *Plan) ExpectsCalls() bool {
	return !p.Shared && (len(p.Upstreams) > 0 || len(p.Notes) == 0)
}

// Close removes the files that were made for the program.
func (p *Plan) Close() {
	for _, name := range p.scratch {
		os.RemoveAll(name)
	}
}

// raiseTimeouts lifts each of the client's timeouts that the user has not
// chosen, and lowers Patience to any that they have.
func (p *Plan) raiseTimeouts(client profile) {
	p.shortenPatience(client.patience)
	for _, name := range client.timeouts {
		if ms, err := strconv.ParseInt(p.env.get(name), 10, 32); err == nil {
			p.shortenPatience(time.Duration(ms) * time.Millisecond)
			continue
		}
		p.env.set(name, strconv.FormatInt(raisedTimeout.Milliseconds(), 10))
	}
}

func (p *Plan) shortenPatience(d time.Duration) {
	if d > 0 && (p.Patience == 0 || d < p.Patience) {
		p.Patience = d
	}
}

// standAsideForProxy reports whether the client has a proxy of its own, from
// the named source, and if so leaves its calls to that.
func (p *Plan) standAsideForProxy(whose, source string, lookup func(string) string) bool {
	name := p.env.privateProxy(lookup)
	if name != "" {
		p.standAside(whose, "%s is set in %s; export the same value and weir will use that proxy", name, source)
	}
	return name != ""
}

// standAside records why some of the program's calls are left as they are.
func (p *Plan) standAside(whose, format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf("calls to %s will not pass through weir: %s", whose, fmt.Sprintf(format, args...)))
}
