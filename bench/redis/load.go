package main

import (
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/bench/internal/harness"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/weirtest"
)

// The targets: the traffic for a call with 64 gateways, and how many agents half a core of
// Redis carries, going by 256 that have a gateway each.
const (
	mostBytes   = 50_000
	leastAgents = 2500
)

// leastShare is how much of the calls that it could make a swarm must make, for its row to count.
const leastShare = 0.8

// startGap is the least time between the gateways' first calls, on average. They stand for many
// machines, and all starting at once on this one would starve Redis until they gave up on it.
const startGap = 25 * time.Millisecond

// A workload is a swarm on one dependency, whose provider announces its limit.
type workload struct {
	name             string
	gateways, agents int
	latency          time.Duration // of a call, on average
	limit            weirtest.Limit
}

func workloads() []workload {
	spare, reached := weirtest.Limit{N: 100_000}, weirtest.Limit{N: 1200, Used: 1200 - 32}
	const quick, slow = 400 * time.Millisecond, 4 * time.Second
	return []workload{
		{"healthy, 4 s calls", 16, 16, slow, spare},
		{"healthy, 4 s calls", 64, 64, slow, spare},
		{"healthy, 4 s calls", 256, 256, slow, spare},
		{"healthy, 4 s calls", 4, 256, slow, spare},
		{"healthy, 0.4 s calls", 16, 32, quick, spare},
		{"at a limit, 0.4 s calls", 4, 32, quick, reached},
		{"at a limit, 0.4 s calls", 16, 32, quick, reached},
		{"at a limit, 0.4 s calls", 64, 64, quick, reached},
		{"at a limit, 0.4 s calls", 256, 256, quick, reached},
	}
}

// usage is what Redis says that it has done. Its commands include those inside
// scripts, and its processor time includes its own housekeeping.
type usage struct{ commands, cpuSeconds, bytes float64 }

func (b *bench) usage(s *harness.Scope, client *redis.Client) usage {
	info := client.InfoMap(b.ctx, "stats", "cpu")
	s.Check(info.Err())
	item := func(section, name string) float64 {
		n, err := strconv.ParseFloat(info.Item(section, name), 64)
		s.Check(err)
		return n
	}
	return usage{
		commands:   item("Stats", "total_commands_processed"),
		cpuSeconds: item("CPU", "used_cpu_sys") + item("CPU", "used_cpu_user"),
		bytes:      item("Stats", "total_net_input_bytes") + item("Stats", "total_net_output_bytes"),
	}
}

// load measures what each workload costs Redis. The last column is how many
// agents, in swarms of that shape, would keep one of its cores half busy.
func (b *bench) load() error {
	b.row("WORKLOAD\tGATEWAYS\tAGENTS\tCALLS/S\tCOMMANDS/S\tCOMMANDS/CALL\tCPU µS/COMMAND\tCPU µS/CALL\tKB/CALL\tAGENTS PER HALF CORE")
	for _, w := range workloads() {
		if b.only != 0 && w.gateways != b.only {
			continue
		}
		err := harness.Run(func(s *harness.Scope) error {
			server := redistest.Start(s, redistest.Options{})
			provider := weirtest.Start(s, weirtest.Config{
				Latency: weirtest.Range{Min: w.latency / 2, Max: w.latency * 3 / 2},
				Limits:  []weirtest.Limit{w.limit}, Hint: weirtest.RetryAfter,
			})
			client := server.Client()
			stagger := max(w.latency, time.Duration(w.gateways)*startGap)
			swarm := startAgents(b.ctx, b.gateways(s, w.gateways, server.URL(), provider, ""), w.agents, stagger)
			s.Check(pause(b.ctx, 2*time.Second+stagger))
			// A limit has been filling while the gateways started.
			for swarm.take().calls > w.limit.N/60*5/4 {
				s.Check(pause(b.ctx, time.Second))
			}

			before, began := b.usage(s, client), time.Now()
			swarm.take()
			s.Check(pause(b.ctx, b.span))
			after, calls, seconds := b.usage(s, client), float64(swarm.take().calls), time.Since(began).Seconds()

			commands, cpu := after.commands-before.commands, after.cpuSeconds-before.cpuSeconds
			b.row("%s\t%d\t%d\t%.1f\t%.0f\t%.1f\t%.0f\t%.0f\t%.0f\t%.0f", w.name, w.gateways, w.agents,
				calls/seconds, commands/seconds, commands/calls, 1e6*cpu/commands, 1e6*cpu/calls,
				(after.bytes-before.bytes)/calls/1000, float64(w.agents)*seconds/2/cpu)
			// A swarm that has stalled costs Redis little, and must not pass for one that is cheap.
			if possible := min(float64(w.limit.N)/60, float64(w.agents)/w.latency.Seconds()); calls/seconds < leastShare*possible {
				b.miss("%s: %d gateways made %.1f calls a second of a possible %.0f, so the row does not count", w.name, w.gateways, calls/seconds, possible)
			}
			if size := (after.bytes - before.bytes) / calls; w.gateways == 64 && size > mostBytes {
				b.miss("%s: a call took %.0f KB with 64 gateways, and the target is %d", w.name, size/1000, mostBytes/1000)
			}
			if carried := float64(w.agents) * seconds / 2 / cpu; w.gateways == 256 && carried < leastAgents {
				b.miss("%s: half a core carries %.0f agents, and the target is %d", w.name, carried, leastAgents)
			}
			return swarm.stop()
		})
		if err != nil {
			return err
		}
	}
	return nil
}
