package bucket

import (
	"math"
	"slices"

	"github.com/weir/weir/internal/policy"
)

// Signature returns a number that stands for the announced limits' units and sizes, or
// zero if there are none.
func (s *Set) Signature() (sum uint64) {
	for _, b := range s.All() {
		if !b.Configured && b.Drains() {
			sum += (math.Float64bits(b.Limit) ^ uint64(b.Window)) * (2*uint64(b.Unit) + 1)
		}
	}
	return sum
}

// Leak returns the largest share of an announced limit that seems to go to others.
func (s *Set) Leak() (share float64) {
	for _, b := range s.All() {
		if !b.Configured && b.Rate > 0 {
			share = max(share, b.Leak/b.Rate)
		}
	}
	return share
}

// TakeAnnounced removes the buckets of announced limits, and returns them as of now.
func (s *Set) TakeAnnounced(now policy.Instant) (announced Set) {
	s.n = len(slices.DeleteFunc(s.All(), func(b Bucket) bool {
		if !b.Configured && b.Drains() {
			b.Advance(now)
			announced.Add(b)
		}
		return !b.Configured
	}))
	return announced
}

// Adopt takes over the buckets of another dependency that has the same limits. Where s
// has one already, the lower level stands.
func (s *Set) Adopt(other *Set, now policy.Instant) {
	for _, b := range other.All() {
		if own := s.Find(b.ID()); own != nil {
			own.Advance(now)
			own.Level = min(own.Level, b.Level)
			continue
		}
		// What seemed to leak went to the other members.
		b.At, b.Seen, b.HeadersSeq, b.Leak, b.Margin = now, now, 0, 0, 0
		s.Add(b)
	}
}
