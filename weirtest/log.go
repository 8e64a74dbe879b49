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
	Faulted   Result = "faulted"   // struck by a fault, other than a stall
	Abandoned Result = "abandoned" // the client left before the end
	Invalid   Result = "invalid"   // unreadable, or refused under [Config.Strict]: answered 400
	Aside     Result = "aside"     // not a call: a count of tokens, a list of models
)

// Stats are a provider's totals.
type Stats struct {
	Calls int // that arrived, whatever became of them

	Served, Refused, Faulted, Abandoned int // calls, by their [Result]

	InFlight, PeakInFlight int // admitted calls under way: now, and at most

	Usage Usage // of the calls served
}

// An Entry is one request in a provider's log.
type Entry struct {
	Request *Request
	At      time.Duration // of its arrival, on the provider's clock
	Ended   time.Duration
	Latency time.Duration // drawn or scripted for its answer
	Result  Result
	Status  int // zero if none was sent
	Usage   Usage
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

// Shortest is a lower bound on the time in which any scheduler could have had
// the same calls served, under the limits as they now stand and with no faults.
// Divided by the time really taken, it is the share of the allowance used.
//
// Calls to which agent gives the same name are taken to run one after another.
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
		for _, m := range p.meters[model] {
			bound = max(bound, m.model().Shortest(work(agents, m.Unit)))
		}
	}
	return bound
}

// work prices each agent's calls in a unit. What is charged as an agent's last
// call ends need delay nobody, so it is left out.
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

// note logs a request that is not a call.
func (p *Provider) note(req *Request, result Result, status int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conclude(p.record(req, p.now()), result, status)
}

func (p *Provider) record(req *Request, now time.Duration) *Entry {
	e := &Entry{Request: req, At: now, Result: Pending}
	p.log = append(p.log, e)
	return e
}

func (p *Provider) conclude(e *Entry, result Result, status int) {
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
	case Pending, Invalid, Aside:
	}
}
