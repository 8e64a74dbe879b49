// Package simulator runs a swarm against a modelled provider on the pure policy
// alone. A case is decided by its seed, and hours of one take milliseconds, so
// the pacer can be judged on thousands.
package simulator

import (
	"container/heap"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir/weir/internal/allowance"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/queue"
	"github.com/weir/weir/internal/policy/record"
)

// Case is one swarm and one provider.
type Case struct {
	Seed uint64
	// Agents each make Calls calls, one after another.
	Agents, Calls int
	// A served call takes between half and one and a half times Latency, and
	// any call up to RoundTrip more.
	Latency, RoundTrip time.Duration
	Provider           Provider
	// OnServed, if set, is told of each call as it ends in success.
	OnServed func(Served)
}

// Served is a call that has succeeded, as its process saw it.
type Served struct {
	// At is when it ended. It spent Latency on its last attempt, and Waited before that.
	At, Waited, Latency time.Duration
	Usage               policy.Usage
	// Limits is those then in force.
	Limits []policy.Limit
}

// Result is what came of a Case.
type Result struct {
	Served, Refused, Failed int
	// Blind is those of the refused that left before any reply had come, which
	// nothing short of delaying every first burst could have spared.
	Blind int
	// Took is how long the work took, and Shortest the least in which any
	// scheduler could have done it.
	Took, Shortest time.Duration
	// Slowest is the longest that one call took.
	Slowest time.Duration
	// ServedAt is when each served call was let in.
	ServedAt []time.Duration
}

// Used is the share of the allowance that was used.
func (r *Result) Used() float64 { return r.Shortest.Seconds() / r.Took.Seconds() }

// RefusedPer100 is the throttles for each 100 calls served.
func (r *Result) RefusedPer100() float64 { return 100 * float64(r.Refused) / float64(r.Served) }

// epoch is the clock at the start of a run.
const epoch = policy.Instant(1e18)

// swarm is a Case under way. All its agents are in one process, first come
// first served.
type swarm struct {
	Case
	rand     *rand.Rand
	policy   policy.Policy
	record   record.Record
	provider *provider
	result   Result

	now      time.Duration
	events   events
	wake     time.Duration // when the queue is next looked at
	queue    []*call
	inFlight uint32
}

type call struct {
	policy.Call
	work        []request     // this call's and its agent's later ones
	began, left time.Duration // the call, and its last attempt
}

// Run simulates c under the default policy for a model API, with no bound on waiting.
func Run(c Case) Result {
	s := &swarm{Case: c, rand: rand.New(rand.NewPCG(c.Seed, 0)), policy: policy.ForModels()}
	s.provider = newProvider(&c.Provider, s.rand)
	work := make(allowance.Work, c.Agents)
	for agent := range work {
		requests := make([]request, c.Calls)
		for i := range requests {
			requests[i] = s.provider.newRequest(s.between(c.Latency/2, c.Latency*3/2))
			work[agent] = append(work[agent], allowance.Call{Cost: requests[i].cost, Latency: requests[i].latency + c.RoundTrip*3/4})
		}
		s.after(s.between(0, 20*time.Millisecond), func() { s.begin(requests) })
	}
	s.result.Shortest = allowance.Shortest(work, s.provider.limits()...)

	for len(s.events) > 0 {
		e := heap.Pop(&s.events).(event)
		s.now = e.at
		e.do()
		s.serve()
	}
	return s.result
}

func (s *swarm) between(lo, hi time.Duration) time.Duration {
	return lo + time.Duration(s.rand.Float64()*float64(hi-lo))
}

func (s *swarm) clock() policy.Instant { return epoch.Add(s.now) }

func (s *swarm) entry() *queue.Entry {
	me := &queue.Entry{Process: 1, InFlight: s.inFlight, Waiting: uint32(len(s.queue))}
	s.record.Publish(me, s.clock())
	return me
}

// begin starts the first of an agent's remaining calls.
func (s *swarm) begin(work []request) {
	if len(work) > 0 {
		c := policy.Call{ID: s.rand.Uint64() | 1, Size: work[0].size, Repeatable: true}
		s.queue = append(s.queue, &call{Call: c, work: work, began: s.now})
	}
}

func (s *swarm) serve() {
	for len(s.queue) > 0 {
		c := s.queue[0]
		ticket, v := s.record.Admit(&s.policy, &c.Call, s.entry(), s.clock())
		if v.Reason != policy.Admitted {
			if at := s.now + v.Wait; s.wake <= s.now || at < s.wake {
				s.wake = at
				s.after(v.Wait, func() {})
			}
			return
		}
		s.queue = s.queue[1:]
		s.inFlight++
		s.send(c, ticket)
	}
}

func (s *swarm) send(c *call, ticket policy.Ticket) {
	oneWay := func() time.Duration { return s.between(s.RoundTrip/4, s.RoundTrip/2) }
	blind := !s.record.Answered
	c.left = s.now
	s.after(oneWay(), func() {
		res := s.provider.receive(&c.work[0], s.now)
		if res.Outcome != policy.OK {
			s.result.Refused++
			if blind {
				s.result.Blind++
			}
			s.after(oneWay(), func() { s.settle(c, &ticket, &res) })
			return
		}
		s.result.ServedAt = append(s.result.ServedAt, s.now)
		s.after(c.work[0].latency, func() {
			s.provider.finish(&res, c.work[0].latency)
			s.after(oneWay(), func() { s.settle(c, &ticket, &res) })
		})
	})
}

func (s *swarm) settle(c *call, ticket *policy.Ticket, res *policy.Result) {
	s.inFlight--
	s.record.Settle(&s.policy, &c.Call, ticket, res, s.entry(), s.rand.Float64(), s.clock())
	if res.Outcome == policy.OK {
		s.result.Served++
		if s.OnServed != nil {
			s.OnServed(Served{s.now, c.left - c.began, s.now - c.left, res.Usage, s.record.View(s.clock()).Limits})
		}
	} else if backoff, again := c.Retry(&s.policy, res, s.rand.Float64()); again {
		s.after(backoff, func() { s.queue = slices.Insert(s.queue, 0, c) })
		return
	} else {
		s.result.Failed++
	}
	s.result.Took, s.result.Slowest = s.now, max(s.result.Slowest, s.now-c.began)
	s.begin(c.work[1:])
}

func (s *swarm) after(d time.Duration, do func()) { heap.Push(&s.events, event{s.now + d, do}) }

type event struct {
	at time.Duration
	do func()
}

// events implements [heap.Interface].
type events []event

func (e events) Len() int           { return len(e) }
func (e events) Less(i, j int) bool { return e[i].at < e[j].at }
func (e events) Swap(i, j int)      { e[i], e[j] = e[j], e[i] }
func (e *events) Push(x any)        { *e = append(*e, x.(event)) }

func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}
