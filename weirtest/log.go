package weirtest

import (
	"time"

	"github.com/weir/weir/internal/allowance"
)

// A Result is what became of a request.
type Result string

// The results of a request.
const (
	Pending   Result = "pending"   // still being answered
	Served    Result = "served"    // answered in full
	Refused   Result = "refused"   // over a limit
	Faulted   Result = "faulted"   // affected by a fault, other than a stall
	Abandoned Result = "abandoned" // the client left before the end
	Invalid   Result = "invalid"   // unreadable, or refused under [Config.Strict]: answered 400
	Forbidden Result = "forbidden" // not signed as [Config.AWSSecret] requires: answered 403
	Aside     Result = "aside"     // not a call: a count of tokens, a list of models
)

// Stats are a provider's totals.
type Stats struct {
	Calls int // calls that arrived, whatever became of them

	Served    int // calls that were answered in full
	Refused   int // calls that were over a limit
	Faulted   int // calls that a fault other than a stall affected
	Abandoned int // calls whose client left before the end

	InFlight     int // admitted calls that have not ended yet
	PeakInFlight int // the most that InFlight has been

	Usage Usage // the tokens of the calls that were served
}

// An Entry is one request in a provider's log.
type Entry struct {
	Request *Request      // what the client sent
	At      time.Duration // when it arrived, on the provider's clock
	Ended   time.Duration // when it ended, on the same clock; zero while Pending
	Latency time.Duration // how long its answer was meant to take
	Result  Result        // what became of it
	Status  int           // the reply's HTTP status; zero if none was sent
	Usage   Usage         // its tokens
}

// Stats returns the totals so far.
func (p *Provider) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stats
}

// Log returns every request so far, in order of arrival. The provider keeps all
// of them in memory, bodies included.
func (p *Provider) Log() []Entry {
	p.mu.Lock()
	defer p.mu.Unlock()
	log := make([]Entry, len(p.log))
	for i, e := range p.log {
		log[i] = *e
	}
	return log
}

// Shortest returns a lower bound on the time that any client would have needed
// for the calls that were served, under the current limits and with no faults.
// Divide it by the time really taken to get the share of the allowance that was
// used.
//
// Calls to which agent gives the same name are assumed to run one after another.
func (p *Provider) Shortest(agent func(*Request) string) time.Duration {
	everyone := map[string][]Entry{}
	byModel := map[string]map[string][]Entry{}
	for _, e := range p.Log() {
		if e.Result != Served {
			continue
		}
		name, model := agent(e.Request), e.Request.Model
		if byModel[model] == nil {
			byModel[model] = map[string][]Entry{}
		}
		everyone[name] = append(everyone[name], e)
		byModel[model][name] = append(byModel[model][name], e)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	bound := allowance.Shortest(work(everyone, Requests))
	for model, agents := range byModel {
		for _, m := range p.limiters[model] {
			bound = max(bound, m.model().Shortest(work(agents, m.Unit)))
		}
	}
	return bound
}

// work lists each agent's calls with their cost in a unit. What is charged when
// an agent's last call ends need not delay any call, so it is left out.
func work(agents map[string][]Entry, unit Unit) (w allowance.Work) {
	for _, entries := range agents {
		calls := make([]allowance.Call, len(entries))
		for i := range entries {
			cost, end := unit.cost(&entries[i])
			if i < len(entries)-1 {
				cost += end
			}
			calls[i] = allowance.Call{Cost: float64(cost), Latency: entries[i].Latency}
		}
		w = append(w, calls)
	}
	return w
}

// logNonCall logs a request that is not a call.
func (p *Provider) logNonCall(req *Request, result Result, status int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.finishEntry(p.record(req, p.now()), result, status)
}

func (p *Provider) record(req *Request, now time.Duration) *Entry {
	e := &Entry{Request: req, At: now, Result: Pending}
	p.log = append(p.log, e)
	return e
}

func (p *Provider) finishEntry(e *Entry, result Result, status int) {
	e.Result, e.Status, e.Ended = result, status, p.now()
	switch result {
	case Served:
		p.stats.Served++
		p.stats.Usage.Input += e.Usage.Input
		p.stats.Usage.Cached += e.Usage.Cached
		p.stats.Usage.Output += e.Usage.Output
	case Refused:
		p.stats.Refused++
	case Faulted:
		p.stats.Faulted++
	case Abandoned:
		p.stats.Abandoned++
	case Pending, Invalid, Forbidden, Aside:
	}
}
