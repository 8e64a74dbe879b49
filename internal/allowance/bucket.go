package allowance

import "time"

// A Bucket is a token bucket: it refills continuously up to its capacity.
// Charges that do not fit put it in debt, by at most its capacity.
type Bucket struct {
	rate     float64 // a second
	capacity float64
	level    float64
	at       time.Duration // when level was true
}

// NewBucket returns a bucket that gains rate a second, holds at most capacity
// and starts at level.
func NewBucket(rate, capacity, level float64) *Bucket {
	return &Bucket{rate: rate, capacity: capacity, level: min(level, capacity)}
}

func (b *Bucket) levelAt(now time.Duration) float64 {
	return min(b.capacity, b.level+b.rate*(now-b.at).Seconds())
}

// Size implements [Limit].
func (b *Bucket) Size() float64 { return b.capacity }

// Resize implements [Limit]. The size must be positive.
func (b *Bucket) Resize(now time.Duration, size float64) {
	b.level, b.at = min(b.levelAt(now), size), now
	b.rate *= size / b.capacity
	b.capacity = size
}

// Remaining implements [Limit].
func (b *Bucket) Remaining(now time.Duration) float64 { return max(b.levelAt(now), 0) }

// Wait implements [Limit].
func (b *Bucket) Wait(now time.Duration, n float64) time.Duration {
	missing := n - b.levelAt(now)
	switch {
	case missing <= slack:
		return 0
	case n > b.capacity:
		return Never
	}
	return seconds(missing / b.rate)
}

// UntilFull implements [Limit].
func (b *Bucket) UntilFull(now time.Duration) time.Duration { return b.Wait(now, b.capacity) }

// Charge implements [Limit].
func (b *Bucket) Charge(now time.Duration, n float64) {
	b.level, b.at = max(b.levelAt(now)-n, -b.capacity), now
}

// Shortest implements [Limit].
func (b *Bucket) Shortest(w Work) time.Duration {
	return w.finish(seconds((w.cost() - b.level) / b.rate))
}
