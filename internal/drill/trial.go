package drill

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/weirtest"
)

// A Trial is one run of a swarm through a scenario. It has a provider and a
// state to itself.
type Trial struct {
	Name     string
	Scenario Scenario
	Load     Load

	// Weirs is how many `weir run` processes the agents share, up to one each.
	// Zero means that they do without.
	Weirs int
	// State is the folder or Redis URL that those processes share. Empty means a
	// scratch folder.
	State string
	// Delay is how long after the others' start its agents begin. Its clock starts when they do.
	Delay time.Duration
	// Via, if set, routes the calls through some other gateway instead.
	Via func(providerURL string, d weirtest.Dialect) Endpoint
}

// tick is how often [Run] reports progress.
const tick = 100 * time.Millisecond

// Run plays the trials side by side, with program as the weir binary. No call is
// made until every process is up, so that starting them is no part of any
// figure. Watch, if not nil, is given the progress from time to time.
func Run(ctx context.Context, program string, trials []Trial, watch func([]Progress)) ([]Result, error) {
	group, running := errgroup.WithContext(ctx)
	swarms := make([]*swarm, len(trials))
	for i, t := range trials {
		s, err := newSwarm(t)
		if err != nil {
			return nil, err
		}
		defer s.close()
		if err := s.startAgents(running, program); err != nil {
			return nil, cmp.Or(ctx.Err(), err)
		}
		swarms[i] = s
	}

	for _, s := range swarms {
		s.began = time.Now().Add(s.Delay)
		for i := range s.jobs {
			group.Go(func() error { return s.runAgent(running, i) })
		}
	}
	var watcher sync.WaitGroup
	if watch != nil {
		watcher.Go(func() {
			for more := true; more; {
				more = sleep(running, tick)
				watch(each(swarms, (*swarm).progress))
			}
		})
	}
	err := group.Wait()
	watcher.Wait()
	if err := cmp.Or(ctx.Err(), err); err != nil {
		return nil, err
	}
	return each(swarms, (*swarm).result), nil
}

func each[T any](swarms []*swarm, read func(*swarm) T) []T {
	values := make([]T, len(swarms))
	for i, s := range swarms {
		values[i] = read(s)
	}
	return values
}

// A swarm is a trial under way.
type swarm struct {
	Trial
	sandbox   *sandbox
	jobs      []job
	processes []*process // one for each job
	began     time.Time

	mu    sync.Mutex
	tally tally
}

func newSwarm(t Trial) (*swarm, error) {
	jobs := t.Scenario.plan(t.Load)
	box, err := newSandbox(t.Scenario, t.Scenario.swarmProvider(jobs), t.State)
	if err != nil {
		return nil, err
	}
	t.Weirs = min(t.Weirs, t.Load.Agents)
	return &swarm{Trial: t, sandbox: box, jobs: jobs}, nil
}

// startAgents starts the agent processes and sends each its job. The first Weirs
// agents run under `weir run`, and the others are spread evenly over those
// agents' gateways. An agent with high priority has a gateway to itself.
func (s *swarm) startAgents(ctx context.Context, program string) error {
	shared := len(s.jobs) - s.Load.Agents // the index of the first gateway that is shared
	for i := range s.jobs {
		cmd := exec.CommandContext(ctx, program, "drill", AgentCommand)
		if s.Weirs > 0 && i < shared+s.Weirs {
			cmd = exec.CommandContext(ctx, program, append([]string{"run", "--"}, cmd.Args...)...)
		}
		cmd.Env = s.sandbox.env()
		p, err := start(cmd)
		if err != nil {
			return err
		}
		s.processes = append(s.processes, p)
	}

	for i, p := range s.processes {
		var urls baseURLs
		if err := p.receive(&urls); err != nil {
			return err
		}
		j := &s.jobs[i]
		switch {
		case s.Via != nil:
			j.Endpoint = s.Via(s.sandbox.URL(), j.Dialect)
		case s.Weirs == 0 || i < shared+s.Weirs:
			j.Endpoint = urls.endpoint(j.Dialect)
		default:
			j.Endpoint = s.jobs[i-s.Weirs].Endpoint
		}
		if err := p.send(j); err != nil {
			return err
		}
	}
	return nil
}

// runAgent tells agent i to begin when its swarm does, and adds each of its calls to the tally.
func (s *swarm) runAgent(ctx context.Context, i int) error {
	p, j := s.processes[i], s.jobs[i]
	if !sleep(ctx, time.Until(s.began)) {
		return ctx.Err()
	}
	if err := p.send(struct{}{}); err != nil {
		return err
	}
	for range j.Calls {
		var call callReport
		if err := p.receive(&call); err != nil {
			return err
		}
		s.mu.Lock()
		s.tally.add(j.Name, call, time.Since(s.began))
		s.mu.Unlock()
	}
	return nil
}

func (s *swarm) close() {
	var wg sync.WaitGroup
	for _, p := range s.processes {
		wg.Go(p.stop)
	}
	wg.Wait()
	s.sandbox.close()
}

// A process is a running [Agent], perhaps under `weir run`.
type process struct {
	cmd    *exec.Cmd
	in     io.WriteCloser
	out    *json.Decoder
	stderr bytes.Buffer // readable once stop has returned
	stop   func()
}

// stopTimeout is how long a process may take to end after it is told to.
const stopTimeout = 5 * time.Second

func start(cmd *exec.Cmd) (*process, error) {
	p := &process{cmd: cmd}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if p.in, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	p.out, cmd.Stderr = json.NewDecoder(out), &p.stderr
	cmd.Cancel, cmd.WaitDelay = p.in.Close, stopTimeout
	p.stop = sync.OnceFunc(func() {
		p.in.Close()
		defer time.AfterFunc(stopTimeout, func() { _ = cmd.Process.Kill() }).Stop()
		_ = cmd.Wait() // the figures come from what the agent reported, not from its status
	})
	return p, cmd.Start()
}

func (p *process) send(message any) error { return p.withStderr(json.NewEncoder(p.in).Encode(message)) }

func (p *process) receive(message any) error { return p.withStderr(p.out.Decode(message)) }

// withStderr stops the process if err is not nil, and adds its standard error to
// err.
func (p *process) withStderr(err error) error {
	if err == nil {
		return nil
	}
	p.stop()
	return fmt.Errorf("an agent ended early (%w): %s", err, strings.TrimSpace(p.stderr.String()))
}
