package drill

import (
	"cmp"
	"context"
	"os/exec"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/weirtest"
)

// A Trial is one swarm's way through a scenario. It has a provider and a state
// to itself.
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
		if err := s.assemble(running, program); err != nil {
			return nil, cmp.Or(ctx.Err(), err)
		}
		swarms[i] = s
	}

	for _, s := range swarms {
		s.began = time.Now()
		for i := range s.jobs {
			group.Go(func() error { return s.follow(i) })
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
	stage     *stage
	jobs      []job
	processes []*process // one for each job
	began     time.Time

	mu    sync.Mutex
	tally tally
}

func newSwarm(t Trial) (*swarm, error) {
	jobs := t.Scenario.plan(t.Load)
	st, err := newStage(t.Scenario, t.Scenario.swarmProvider(jobs), t.State)
	if err != nil {
		return nil, err
	}
	t.Weirs = min(t.Weirs, t.Load.Agents)
	return &swarm{Trial: t, stage: st, jobs: jobs}, nil
}

// assemble starts the agents and gives them their jobs. The first few run under
// `weir run`, and the others take turns to borrow those gateways. An agent with
// high priority has one to itself.
func (s *swarm) assemble(ctx context.Context, program string) error {
	shared := len(s.jobs) - s.Load.Agents // the index of the first gateway that is shared
	for i := range s.jobs {
		cmd := exec.CommandContext(ctx, program, "drill", AgentCommand)
		if s.Weirs > 0 && i < shared+s.Weirs {
			cmd = exec.CommandContext(ctx, program, append([]string{"run", "--"}, cmd.Args...)...)
		}
		cmd.Env = s.stage.env()
		p, err := start(cmd)
		if err != nil {
			return err
		}
		s.processes = append(s.processes, p)
	}

	for i, p := range s.processes {
		var g greeting
		if err := p.receive(&g); err != nil {
			return err
		}
		j := &s.jobs[i]
		switch {
		case s.Via != nil:
			j.Endpoint = s.Via(s.stage.URL(), j.Dialect)
		case s.Weirs == 0 || i < shared+s.Weirs:
			j.Endpoint = g.endpoint(j.Dialect)
		default:
			j.Endpoint = s.jobs[i-s.Weirs].Endpoint
		}
		if err := p.send(j); err != nil {
			return err
		}
	}
	return nil
}

// follow sets one agent off, and takes down the outcome of each of its calls.
func (s *swarm) follow(i int) error {
	p, j := s.processes[i], s.jobs[i]
	if err := p.send(struct{}{}); err != nil {
		return err
	}
	for range j.Calls {
		var o outcome
		if err := p.receive(&o); err != nil {
			return err
		}
		s.mu.Lock()
		s.tally.add(j.Name, o, time.Since(s.began))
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
	s.stage.close()
}
