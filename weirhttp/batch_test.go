package weirhttp

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// timedSink is a sink that notes when each byte was flushed.
type timedSink struct {
	sink
	text    strings.Builder
	left    []time.Time
	flushes int
}

func (w *timedSink) write(events []byte) error { _, err := w.text.Write(events); return err }

func (w *timedSink) flush() {
	for w.flushes++; len(w.left) < w.text.Len(); {
		w.left = append(w.left, time.Now())
	}
}

// writeEvents writes 200 events through a batcher, gap apart. It returns the longest that
// any waited, and how many flushes they took.
func writeEvents(t *testing.T, gap func() time.Duration, size func() int) (longest time.Duration, flushes int) {
	synctest.Test(t, func(t *testing.T) {
		var (
			w    timedSink
			want strings.Builder
			came = map[int]time.Time{} // by the place of each event's last byte
		)
		b := newBatcher(&w)
		for i := range 200 {
			time.Sleep(gap())
			event := fmt.Sprintf("%*d\n", size(), i)
			want.WriteString(event)
			came[want.Len()-1] = time.Now()
			if err := b.write([]byte(event)); err != nil {
				t.Fatal(err)
			}
			b.flush()
		}
		time.Sleep(time.Minute)
		if b.close(); w.text.String() != want.String() || len(w.left) != want.Len() {
			t.Fatalf("of %d bytes, %d were written and %d flushed, or their order changed", want.Len(), w.text.Len(), len(w.left))
		}
		for at, when := range came {
			longest = max(longest, w.left[at].Sub(when))
		}
		flushes = w.flushes
	})
	return longest, flushes
}

func TestOnlyAFloodIsBatched(t *testing.T) {
	every := func(d time.Duration) func() time.Duration { return func() time.Duration { return d } }
	small := func() int { return 100 }
	if waited, _ := writeEvents(t, every(floodGap), small); waited != 0 {
		t.Errorf("in a trickle, an event waited %v", waited)
	}
	if _, flushes := writeEvents(t, every(10*time.Microsecond), small); flushes > 6 {
		t.Errorf("a flood of 2 ms took %d flushes", flushes)
	}
}

func TestNoEventWaitsLongerThanABatchOrChangesPlace(t *testing.T) {
	for seed := range uint64(10) {
		r := rand.New(rand.NewPCG(seed, 0))
		gap := func() time.Duration { return time.Duration(r.ExpFloat64() * float64(floodGap) / 2) }
		size := func() int { return 1 << r.IntN(18) >> r.IntN(6) }
		if waited, _ := writeEvents(t, gap, size); waited > batchFor {
			t.Errorf("seed %d: an event waited %v", seed, waited)
		}
	}
}
