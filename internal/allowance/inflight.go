package allowance

import "time"

// InFlight caps the calls under way at once. Room comes back through Release,
// not with time, so every wait that is not zero is Never.
type InFlight struct{ size, used float64 }

// NewInFlight returns a cap of size calls.
func NewInFlight(size float64) *InFlight { return &InFlight{size: size} }

// Release gives back the room of n calls that have ended.
func (c *InFlight) Release(n float64) { c.used -= n }

// Size implements [Limit].
func (c *InFlight) Size() float64 { return c.size }

// Resize implements [Limit].
func (c *InFlight) Resize(_ time.Duration, size float64) { c.size = size }

// Remaining implements [Limit].
func (c *InFlight) Remaining(time.Duration) float64 { return max(c.size-c.used, 0) }

// Wait implements [Limit].
func (c *InFlight) Wait(now time.Duration, n float64) time.Duration {
	if n <= c.Remaining(now) {
		return 0
	}
	return Never
}

// UntilFull implements [Limit].
func (c *InFlight) UntilFull(now time.Duration) time.Duration { return c.Wait(now, c.size) }

// Charge implements [Limit].
func (c *InFlight) Charge(_ time.Duration, n float64) { c.used += n }

// Shortest implements [Limit]. Each call holds one place, whatever its cost.
func (c *InFlight) Shortest(w Work) time.Duration {
	var busy time.Duration
	for _, agent := range w {
		busy += serial(agent)
	}
	return time.Duration(float64(busy) / c.size)
}
