package watch

import (
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/words"
)

const (
	// streakWord is the word of a cell that holds its streak.
	streakWord state.Word = 7
	// streakWindow is how far back a declined attempt counts as new. Samples are a minute
	// apart, so it may be up to a minute longer.
	streakWindow = time.Minute
	// streakForAlarm is the age at which a streak raises an alarm, if it has a new declined
	// attempt. That came at least three minutes after the first.
	streakForAlarm = 3*time.Minute + streakWindow + time.Minute
)

// A streak is a time in which a model that used to answer has declined calls and answered
// none. It is stored, rather than read from history, because calls may be hours apart.
//
// Zero means that there is none. Otherwise the high half is the Unix second at which it
// began, and the low half is how many attempts had succeeded by then.
type streak uint64

// updateStreak begins or ends the streak of c, whose totals are all and whose totals for
// streakWindow are latest. It returns the streak's age, which is zero if there is none.
func updateStreak(c state.Cell, all, latest *Totals, now policy.Instant) time.Duration {
	from, served := streak(c.Word(streakWord)), uint32(all.served())
	if from != 0 && uint32(from) == served {
		return max(TimeOf(now).Sub(time.Unix(int64(from>>32), 0)), time.Second)
	}
	var to streak
	if c.Label().Model != "" && served > 0 && latest[state.Declined] > 0 && latest.served() == 0 {
		to = streak(TimeOf(now).Unix())<<32 | streak(served)
	}
	if to != from {
		c.SwapWord(streakWord, uint64(from), uint64(to)) // If this fails, another process has done it.
	}
	return 0
}

// measureDeclined is 1 for as long as a streak lasts, so that only an answer clears the alarm.
func measureDeclined(f *evidence, _ float64) (float64, string) {
	switch {
	case f.declinedFor == 0:
		return 0, ""
	case f.declinedFor < streakForAlarm, f.latest[state.Declined] == 0:
		return 1, ""
	}
	return 1, "it has not answered for " + words.Duration(f.declinedFor.Truncate(time.Minute)) + ", and may have been withdrawn or forbidden"
}
