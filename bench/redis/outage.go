package main

import (
	"time"

	"github.com/weir/weir/bench/internal/harness"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/weirtest"
)

const goesOnWithin = 250 * time.Millisecond

// outage finds the longest that a call is held up as Redis goes and comes back.
// A cap on concurrency, close to the load, keeps gateways asking Redis for turns.
func (b *bench) outage() error {
	const latency = 20 * time.Millisecond
	b.row("REDIS IS\tCALLS\tLONGEST DELAY BEFORE\tDURING\tAFTER")
	for _, o := range []struct {
		name       string
		begin, end func(*redistest.Server)
	}{
		{"killed", (*redistest.Server).Kill, (*redistest.Server).Restart},
		{"frozen", (*redistest.Server).Freeze, (*redistest.Server).Thaw},
	} {
		err := harness.Run(func(s *harness.Scope) error {
			server := redistest.Start(s, redistest.Options{})
			provider := weirtest.Start(s, weirtest.Config{Latency: weirtest.Range{Min: latency, Max: latency}})
			swarm := startAgents(b.ctx, b.gateways(s, 4, server.URL(), provider, "limits: {concurrency: 8}"), 8, latency)
			phase := func() tally {
				s.Check(pause(b.ctx, 3*time.Second))
				return swarm.take()
			}
			before := phase()
			o.begin(server)
			during := phase()
			o.end(server)
			after := phase()

			delay := func(t tally) time.Duration { return (t.slowest - latency).Round(time.Millisecond) }
			b.row("%s\t%d\t%v\t%v\t%v", o.name, before.calls+during.calls+after.calls, delay(before), delay(during), delay(after))
			if longest := max(delay(during), delay(after)); longest > goesOnWithin {
				b.miss("with Redis %s a call was held up for %v, and the target is %v", o.name, longest, goesOnWithin)
			}
			return swarm.stop()
		})
		if err != nil {
			return err
		}
	}
	return nil
}
