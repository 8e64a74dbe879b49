package circuit

import (
	"testing"
	"time"

	"github.com/weir/weir/internal/policy"
)

// Two processes count successes in their own copies, and merge them after each one. The
// result must be what one shared copy would hold, whatever the window.
func TestMergedSuccessesLastForTheWindow(t *testing.T) {
	for _, window := range []time.Duration{2 * time.Second, time.Minute, time.Hour} {
		var merged, shared Counts
		now := policy.Instant(1)
		for range 200 {
			now = now.Add(window / 50)
			base := merged
			for range 2 {
				mine := base
				mine.Add(now, window, 1, 0)
				merged.MergeGood(&base, &mine, 0)
				shared.Add(now, window, 1, 0)
			}
			got, _ := merged.within(now, window)
			if want, _ := shared.within(now, window); got != want {
				t.Fatalf("with a window of %v, %d successes count, want %d", window, got, want)
			}
		}
	}
}
