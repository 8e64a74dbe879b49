package record_test

import (
	"bytes"
	"math"
	"testing"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/testkit/recordtest"
)

func TestNoDamagedWordOfARecordIsFatal(t *testing.T) {
	sound := recordtest.New()
	sound.Learn(policy.LimitHeaders{Limit: 100, Remaining: 90, Window: time.Minute})
	for range 6 {
		sound.Send(policy.Size{Text: 100})
	}
	for range 3 {
		sound.Reply(0, policy.Result{Outcome: policy.Throttled})
	}
	words := [][]byte{make([]byte, 8), {0, 0, 0, 0, 0, 0, 0, 0x80}, {0, 0, 0, 0, 0, 0, 0xe0, 0x7f}, bytes.Repeat([]byte{0xff}, 8), bytes.Repeat([]byte{9}, 8)}
	for at := range sound.Append(nil) {
		for _, word := range words {
			stored := bytes.Clone(sound.Append(nil))
			copy(stored[at:], word)
			b := recordtest.New()
			b.Decode(stored)
			for o := range policy.Outcome(policy.Outcomes) {
				v := b.View(b.Now)
				for _, l := range v.Limits {
					if sum := l.Limit + l.Remaining; math.IsNaN(sum) || math.IsInf(sum, 0) || l.Unit >= policy.Units || v.Cause >= policy.Outcomes {
						t.Fatalf("with %x at %d: limit %+v", word, at, l)
					}
				}
				b.Pass(10 * time.Second)
				if f, _ := b.Send(policy.Size{Text: 100}); f != nil {
					b.Reply(0, policy.Result{Outcome: o})
				}
			}
		}
	}
}
