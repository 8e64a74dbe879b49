package watch

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
)

// A duty is a job that processes with the same settings take in turn, through a
// ledger named after those settings.

// leaseWord holds the time until which a duty is taken.
const leaseWord state.Word = 0

// longestLease bounds a lease, in case the clock has been set back since it was taken.
const longestLease = 10 * time.Minute

// lease takes duty for a time, unless it is taken. It returns the lease's word.
func lease(duty state.Ledger, now policy.Instant, d time.Duration) (word uint64, ok bool) {
	old, word := duty.Word(leaseWord), uint64(now.Add(d))
	return word, !held(old, now) && duty.SwapWord(leaseWord, old, word)
}

func held(word uint64, now policy.Instant) bool {
	left := policy.Instant(word).Sub(now)
	return 0 < left && left <= longestLease
}

// digest stands for settings, which may hold secrets.
func digest(settings ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%#v", settings))
	return fmt.Sprintf("%x", sum[:8])
}
