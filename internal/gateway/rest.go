package gateway

import (
	"runtime/debug"
	"time"
)

// restAfter is how long a gateway goes without a call before it gives memory back.
// An agent at work calls more often, and so seldom pays to get it again.
const restAfter = 10 * time.Second

// newRest returns the timer that callEnded sets.
func (g *Gateway) newRest() *time.Timer {
	return time.AfterFunc(restAfter, func() {
		if g.underWay.Load() == 0 {
			debug.FreeOSMemory()
		}
	})
}

func (g *Gateway) callEnded() {
	if g.underWay.Add(-1) == 0 {
		g.rest.Reset(restAfter)
	}
}
