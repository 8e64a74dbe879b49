package engine

import "time"

// Overslept is later than any timer runs in a process that was not stopped. A
// timeout that is so late starts again, since a reply may be waiting to be read.
const Overslept = time.Second

// longestLapse is the longest that a running process with calls waiting goes
// without posting them, even to a store that has frozen.
const longestLapse = 3 * time.Second

// awakeClock measures waits. It leaves out the time for which the process was
// stopped or its machine asleep, so that waking does not end every wait at once.
// It must be read regularly for as long as any call waits.
type awakeClock struct {
	read  time.Time
	total time.Duration
}

func (c *awakeClock) at(now time.Time) time.Duration {
	if lapse := now.Sub(c.read); lapse <= longestLapse {
		c.total += lapse
	}
	c.read = now
	return c.total
}

// awake reads the clock by which waits are measured.
func (ws *waits) awake() time.Duration {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return ws.clock.at(time.Now())
}
