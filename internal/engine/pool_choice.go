package engine

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/pool"
)

const (
	// A call that waits at a member compares it with the others after an eighth of its wait
	// so far, within these bounds.
	shortestComparison, longestComparison = 100 * time.Millisecond, 2 * time.Second
	// The calls in a long queue compare less often, so that together they do so once in
	// comparisonSpacing. That still moves them far faster than a member could take them.
	comparisonSpacing = 2 * time.Millisecond
)

// untilComparison returns how long a waiting call goes before it next asks betterElsewhere,
// when its queue holds so many calls.
func (r *run) untilComparison(queued int) time.Duration {
	if r.betterElsewhere == nil {
		return policy.Forever
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	interval := policy.Clamp((r.report.Waited+r.presentWait())/8, shortestComparison, longestComparison)
	if r.caller.Priority < policy.High {
		interval = max(interval, time.Duration(queued)*comparisonSpacing)
	}
	// Calls that look at the same moment would all see the same free member.
	return policy.Scale(interval, 0.5+rand.Float64())
}

// choose returns the member to try next, or none.
func (p *pooledCall) choose() int {
	next := p.next
	if p.next = none; p.failures >= p.members[0].run.dep.policy.Retry.Attempts && p.Pin == nil {
		p.giveUp() // Failures count against one bound, wherever they came.
	}
	if p.Pin != nil {
		return p.nextHolder()
	}
	if next != none && !p.members[next].finished {
		return next
	}
	choice := p.compare()
	if len(choice.Members) == 0 {
		return none
	}
	best := choice.Best()
	if best.Down && slices.ContainsFunc(p.members, memberState.findsFault) {
		p.giveUp() // A second opinion is not worth waiting out an outage for.
		return none
	}
	if wait, ok := choice.Elsewhere(); ok && p.elsewhere < 0 {
		p.elsewhere = wait
	}
	return best.Index
}

// nextHolder returns the member that is most likely to have what a pinned call needs, of
// those that have not denied it.
func (p *pooledCall) nextHolder() int {
	i := p.Pin.Member
	if i == AtHome {
		i = max(slices.IndexFunc(p.members, func(m memberState) bool { return m.id == p.home.Member && p.home.Branches == 0 }), 0)
	}
	if p.members[i].finished {
		i = slices.IndexFunc(p.members, func(m memberState) bool { return !m.finished && !m.LastResort })
	}
	if i == none {
		p.giveUp()
	} else if p.members[i].passed {
		return none
	}
	return i
}

// betterElsewhere reports whether the call should leave the member at which it is waiting.
func (p *pooledCall) betterElsewhere() bool {
	choice := p.compare()
	choice.Moved = p.members[p.at].run.hasMoved()
	better, ok := choice.Better(p.at)
	if ok {
		p.next = better.Index
	}
	return ok
}

// compare returns the members that the call could go to now, with their forecasts.
func (p *pooledCall) compare() *pool.Choice {
	choice := &pool.Choice{Members: make([]pool.Member, 0, len(p.members)), Throttled: p.throttled}
	choice.Conversation = pool.Conversation{Delay: p.home.Delay + time.Since(p.began), Branches: p.home.Branches, Sealed: p.Sealed}
	for i := range p.members {
		if m := &p.members[i]; !m.finished && !m.passed {
			choice.Members = append(choice.Members, p.weigh(i))
		}
	}
	return choice
}

// weigh says how the call would fare at the member at i, where it may also have to take
// turns at a group and at its upstream.
func (p *pooledCall) weigh(i int) pool.Member {
	m, first := &p.members[i], p.members[0].run
	weighed, d := pool.Member{Index: i, Home: m.id == p.home.Member, Failures: m.failures, LastResort: m.LastResort}, m.Expected
	if d == nil {
		weighed.Idle = policy.Forever
		return weighed
	}
	call := policy.Call{ID: cmp.Or(m.callID, 1), Size: p.members[0].Call.Size}
	if c := first.conversation; c.history != nil {
		c.cache = d.ownPromptCache()
		call.Reuse = c.reuse(d.engine.store.Now())
	}
	f := d.forecast(&call, first.caller)
	if group := d.sharedLimits(); group != nil {
		weighed.Group, f = group.cell.Key(), f.Behind(group.forecast(&call, first.caller))
	}
	if m.ExpectedUpstream != nil {
		f = f.Behind(m.ExpectedUpstream.forecast(&call, first.caller))
	}
	if m.run != nil {
		backoff := time.Until(m.run.resumes)
		f = f.Behind(pool.Forecast{Wait: backoff, First: backoff})
	}
	weighed.Forecast = f.Behind(d.rejections.forecast())
	return weighed
}

func (d *Dependency) forecast(c *policy.Call, who Caller) pool.Forecast {
	d.mu.Lock()
	defer d.mu.Unlock()
	rec, now := d.replica.Read()
	var busyFor time.Duration
	if d.inFlight > 0 {
		busyFor = now.Sub(d.busySince)
	}
	return rec.Forecast(d.policy, c, who.Priority, d.entry(), busyFor, now)
}

// ownPromptCache stands for the prompt cache of d as a member of a pool. Members at one URL
// are most often the keys of different organisations, which do not share one.
func (d *Dependency) ownPromptCache() uint64 { return d.promptCache ^ xxhash.Sum64String(d.id.Account) }

// rejections tracks a member that turns away calls which its equals would answer, as
// one does whose key is bad or that lacks the model. Such replies open no circuit, and a
// member that serves nothing is always free, so it would be the first choice of every call.
type rejections struct {
	mu     sync.Mutex
	inARow int
	until  time.Time // when it is next tried
}

const (
	// A member is avoided once it has rejected so many calls in a row, at first for a second
	// and then for twice as long each time.
	rejectionsToAvoid = 3
	longestAvoided    = time.Minute
)

func (r *rejections) add() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Now().Before(r.until) {
		return // The call was sent before the member was avoided.
	}
	if r.inARow++; r.inARow >= rejectionsToAvoid {
		r.until = time.Now().Add(min(time.Second<<min(r.inARow-rejectionsToAvoid, 16), longestAvoided))
	}
}

func (r *rejections) clear() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inARow, r.until = 0, time.Time{}
}

// forecast has a member that is being avoided down for as long as it could be.
func (r *rejections) forecast() pool.Forecast {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Now().Before(r.until) {
		return pool.Forecast{Down: true, Wait: longestAvoided, First: longestAvoided}
	}
	return pool.Forecast{}
}
