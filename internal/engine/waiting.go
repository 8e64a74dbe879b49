package engine

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
)

// postEvery is how often a process with calls waiting tells the others who they are.
const postEvery = state.NoteLife / 4

// Wait is a call that is waiting.
type Wait struct {
	Agent, Dependency string
	Reason            policy.Reason
	// Since is when the call would have begun to wait, had its waits been one.
	Since time.Time
	// Until is the earliest that the wait can end. Zero means unknown.
	Until time.Time
}

// Waiting is the calls of one agent that wait for one thing.
type Waiting struct {
	Agent      string    `json:"agent"`
	Dependency string    `json:"dependency"`
	Reason     string    `json:"reason"`
	Calls      int       `json:"calls"`
	Since      time.Time `json:"since"`
	Until      time.Time `json:"until,omitzero"`
}

type pending struct {
	dep *Dependency
	Wait
}

// now describes the wait as it stands.
func (p *pending) now() Wait {
	w := p.Wait
	if w.Reason == policy.Admitted {
		p.dep.mu.Lock()
		defer p.dep.mu.Unlock()
		w.Reason, w.Until = p.dep.blocked.Reason, p.dep.blocked.until()
	}
	return w
}

// waits keeps track of a process's waiting calls, and posts them to the store.
type waits struct {
	store state.Store

	mu     sync.Mutex
	all    map[*pending]struct{}
	timer  *time.Timer // runs post; nil while there is nothing to post
	clock  awakeClock
	closed bool
}

func (ws *waits) add(p *pending) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.all == nil {
		ws.all = map[*pending]struct{}{}
	}
	ws.all[p] = struct{}{}
	if ws.timer == nil && !ws.closed {
		ws.timer = time.AfterFunc(postEvery/4, ws.post)
	}
}

func (ws *waits) remove(p *pending) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	delete(ws.all, p)
}

// Waits returns this process's calls that are waiting, longest first.
func (e *Engine) Waits() []Wait { return e.waits.list() }

func (ws *waits) list() []Wait {
	ws.mu.Lock()
	all := slices.Collect(maps.Keys(ws.all))
	ws.mu.Unlock()
	list := make([]Wait, len(all))
	for i, p := range all {
		list[i] = p.now()
	}
	slices.SortFunc(list, func(a, b Wait) int { return a.Since.Compare(b.Since) })
	return list
}

func (ws *waits) post() {
	ws.awake()
	groups := group(ws.list())
	ws.store.Post(encodeNote(groups))

	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.clock.at(time.Now())
	if ws.closed || len(groups) == 0 && len(ws.all) == 0 {
		ws.timer = nil
	} else {
		ws.timer.Reset(postEvery)
	}
}

func (ws *waits) close() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.closed = true
	if ws.timer != nil {
		ws.timer.Stop()
		ws.store.Post(nil)
	}
}

func group(list []Wait) (groups []Waiting) {
	index := map[Wait]int{}
	for _, w := range list {
		key := Wait{Agent: w.Agent, Dependency: w.Dependency, Reason: w.Reason}
		if _, ok := index[key]; !ok {
			index[key] = len(groups)
			agent := strings.ToValidUTF8(w.Agent[:min(len(w.Agent), state.MaxName)], "")
			groups = append(groups, Waiting{agent, w.Dependency, w.Reason.String(), 0, w.Since.Round(time.Millisecond), w.Until.Round(time.Second)})
		}
		groups[index[key]].Calls++
	}
	return groups
}

// encodeNote returns as many of groups as fit in a note, a line each.
func encodeNote(groups []Waiting) (note []byte) {
	for _, g := range groups {
		line, err := json.Marshal(g)
		if err != nil || len(note)+len(line)+1 > state.MaxNote {
			break
		}
		note = append(append(note, line...), '\n')
	}
	return note
}

// waiting returns who waits in all processes, longest first.
func (e *Engine) waiting() []Waiting {
	all := []Waiting{}
	for _, note := range e.store.Notes() {
		for line := range strings.Lines(string(note)) {
			var w Waiting
			if json.Unmarshal([]byte(line), &w) == nil {
				all = append(all, w)
			}
		}
	}
	slices.SortFunc(all, func(a, b Waiting) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Agent, b.Agent)) })
	return all
}
