package timer

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestRunsOnceAtTheEarliestTimeAskedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, ran := time.Now(), make(chan time.Duration, 10)
		e := Earliest{Run: func() { ran <- time.Since(began) }}
		e.Within(9 * time.Second)
		e.Within(5 * time.Second)
		time.Sleep(4 * time.Second)
		e.Within(2 * time.Second) // A shorter wait, but a later time.
		time.Sleep(6 * time.Second)

		e.Within(time.Second)
		e.Stop()
		e.Within(3 * time.Second)
		time.Sleep(time.Minute)
		synctest.Wait()
		close(ran)

		var got []time.Duration
		for at := range ran {
			got = append(got, at)
		}
		if want := []time.Duration{5 * time.Second, 13 * time.Second}; !slices.Equal(got, want) {
			t.Errorf("it ran at %v, want %v", got, want)
		}
	})
}
