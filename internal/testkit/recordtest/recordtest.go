// Package recordtest drives a record as one process would, on a clock that the
// test moves by hand.
package recordtest

import (
	"slices"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/queue"
	"github.com/weir/weir/internal/policy/record"
)

// Process is a record, and one process that uses it.
type Process struct {
	record.Record
	Policy   policy.Policy
	Now      policy.Instant
	InFlight []*Attempt
	calls    uint64
}

// Attempt is one that has been admitted.
type Attempt struct {
	Call   policy.Call
	Ticket policy.Ticket
}

// New returns a process with an unused record, and the policy of a model API.
func New() *Process { return &Process{Policy: policy.ForModels(), Now: 1e18} }

// Clone returns a copy of p that shares no memory with it.
func (p *Process) Clone() *Process {
	c := *p
	c.Queue, c.InFlight = slices.Clone(p.Queue), slices.Clone(p.InFlight)
	return &c
}

// Fork returns another process, with a copy of p's record and nothing in flight.
func (p *Process) Fork() *Process {
	c := p.Clone()
	c.InFlight = nil
	return c
}

// Pass moves the clock.
func (p *Process) Pass(d time.Duration) { p.Now = p.Now.Add(d) }

// Heartbeat publishes the process's entry, and returns it.
func (p *Process) Heartbeat() *queue.Entry {
	me := &queue.Entry{Process: 1, InFlight: uint32(len(p.InFlight))}
	p.Publish(me, p.Now)
	return me
}

// Send asks for a new call of size s to leave. The attempt is nil if it may not.
func (p *Process) Send(s policy.Size) (*Attempt, policy.Verdict) {
	p.calls++
	a := &Attempt{Call: policy.Call{ID: p.calls, Size: s}}
	var v policy.Verdict
	if a.Ticket, v = p.Admit(&p.Policy, &a.Call, p.Heartbeat(), p.Now); v.Reason != policy.Admitted {
		return nil, v
	}
	p.InFlight = append(p.InFlight, a)
	p.Heartbeat()
	return a, v
}

// Reply ends the attempt at index i of InFlight with res.
func (p *Process) Reply(i int, res policy.Result) {
	a := p.InFlight[i]
	p.InFlight = slices.Delete(p.InFlight, i, i+1)
	p.Settle(&p.Policy, &a.Call, &a.Ticket, &res, p.Heartbeat(), 0.5, p.Now)
}

// Learn makes one call whose reply announces limits.
func (p *Process) Learn(limits ...policy.LimitHeaders) {
	p.Send(policy.Size{})
	p.Reply(len(p.InFlight)-1, policy.Result{Status: 200, Limits: limits})
}

// Drain sends calls of size s until one must wait, and returns how many left.
func (p *Process) Drain(s policy.Size) (n int, v policy.Verdict) {
	for ; n < 100_000; n++ {
		if _, v = p.Send(s); v.Reason != policy.Admitted {
			break
		}
	}
	return n, v
}
