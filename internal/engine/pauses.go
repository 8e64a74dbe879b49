package engine

import (
	"sync"
	"time"
)

const (
	// longestThought is the longest time between an agent's calls that is part of
	// its work. After that, it is taken to have been away.
	longestThought = 2 * time.Minute
	// maxPauses bounds the agents, and each one's calls at once, that are timed.
	maxPauses = 1024
)

// pauses times how long agents think between their calls to one dependency.
type pauses struct {
	mu    sync.Mutex
	began map[string][]time.Time // by agent, one for each call that it makes at once
}

func (p *pauses) begin(agent string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.began == nil || len(p.began) > maxPauses {
		p.began = map[string][]time.Time{}
	}
	if began := p.began[agent]; len(began) < maxPauses {
		p.began[agent] = append(began, time.Now())
	}
}

// end returns the length of the agent's latest pause, if it is in one.
func (p *pauses) end(agent string) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	began := p.began[agent]
	if len(began) == 0 {
		return 0
	}
	last := len(began) - 1
	pause := time.Since(began[last])
	if pause > longestThought {
		pause, last = 0, 0
	}
	p.began[agent] = began[:last]
	return pause
}
