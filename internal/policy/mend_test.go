package policy

import (
	"bytes"
	"math"
	"testing"
	"time"
)

func TestNoDamagedWordOfARecordIsFatal(t *testing.T) {
	sound := newBench()
	sound.learn(Reading{Limit: 100, Remaining: 90, Window: time.Minute})
	for range 6 {
		sound.admit(Size{Text: 100})
	}
	for range 3 {
		sound.settle(0, Result{Outcome: Throttled})
	}
	words := [][]byte{make([]byte, 8), {0, 0, 0, 0, 0, 0, 0, 0x80}, {0, 0, 0, 0, 0, 0, 0xe0, 0x7f}, bytes.Repeat([]byte{0xff}, 8), bytes.Repeat([]byte{9}, 8)}
	for at := 0; at < len(sound.Bytes()); at += 8 {
		for _, word := range words {
			stored := bytes.Clone(sound.Bytes())
			copy(stored[at:], word)
			b := newBench()
			b.SetBytes(stored)
			for o := range Outcome(Outcomes) {
				v := b.View(b.now)
				for _, l := range v.Limits {
					if sum := l.Limit + l.Remaining; math.IsNaN(sum) || math.IsInf(sum, 0) || l.Unit >= units || v.Cause >= Outcomes {
						t.Fatalf("with %x at %d: limit %+v", word, at, l)
					}
				}
				b.pass(10 * time.Second)
				if f, _ := b.admit(Size{Text: 100}); f != nil {
					b.settle(0, Result{Outcome: o})
				}
			}
		}
	}
}
