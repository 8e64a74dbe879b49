package recent

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/weir/weir/internal/policy"
)

func TestABusyLogHoldsTheLastMinuteAndSeldomMoves(t *testing.T) {
	var (
		l     Log
		sent  []policy.Instant
		moves int
	)
	random, now := rand.New(rand.NewPCG(1, 2)), policy.Instant(time.Hour)
	const minutes = 10
	for end := now.Add(minutes * time.Minute); now < end; now = now.Add(time.Duration(random.Int64N(int64(100 * time.Millisecond)))) {
		first := l.slots[0].from
		l.Add(Amount{1, 1}, now)
		if sent = append(sent, now); l.slots[0].from != first {
			moves++
		}
		least, most := countSince(sent, now.Add(-Span)), countSince(sent, now.Add(-Span-slotTime-travel))
		if held := l.Held(Span, now)[Requests]; held < least || held > most {
			t.Fatalf("it holds %v, want from %v to %v", held, least, most)
		}
	}
	if moves > 10*minutes {
		t.Errorf("its slots moved %d times in %d minutes", moves, minutes)
	}
}

func countSince(times []policy.Instant, since policy.Instant) (n float64) {
	for i := len(times) - 1; i >= 0 && times[i] > since; i-- {
		n++
	}
	return n
}
