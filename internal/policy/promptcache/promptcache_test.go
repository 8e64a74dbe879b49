package promptcache

import (
	"math"
	"testing"
	"time"

	"github.com/weir/weir/internal/policy"
)

// nextTurn is the reuse of a turn that adds a fiftieth to a conversation of 100,000 tokens.
func nextTurn(age time.Duration) *policy.Reuse {
	return &policy.Reuse{Longest: policy.PrefixUse{Size: 392_000, Share: 0.98, Age: age}}
}

var (
	hit  = policy.Usage{Input: 100_000, Cached: 98_000, Free: 98_000}
	miss = policy.Usage{Input: 100_000}
)

func TestCallIsEstimatedByWhatIsNotCached(t *testing.T) {
	var h Habits
	if free := h.FreeShare(nextTurn(time.Second)); free != 0 {
		t.Errorf("before any hit, %v is expected to be free", free)
	}
	h.Learn(nextTurn(time.Second), hit)
	for age, want := range map[time.Duration]float64{time.Second: 0.98, 4 * time.Minute: 0.98, 6 * time.Minute: 0} {
		if free := h.FreeShare(nextTurn(age)); math.Abs(free-want) > 1e-9 {
			t.Errorf("after %v, %v is expected to be free; want %v", age, free, want)
		}
	}
}

func TestLifeFollowsHitsAndMisses(t *testing.T) {
	for _, life := range []time.Duration{2 * time.Minute, time.Hour} {
		var h Habits
		for range 5 {
			for _, age := range []time.Duration{10 * time.Second, life * 9 / 10, life * 11 / 10} {
				if age < life {
					h.Learn(nextTurn(age), hit)
				} else {
					h.Learn(nextTurn(age), miss)
				}
			}
		}
		if got := h.Life(); got < life*3/4 || got > life*11/10 {
			t.Errorf("a life of %v is taken for %v", life, got)
		}
	}
}

func TestProviderWithNoCacheChangesNoOrder(t *testing.T) {
	var h Habits
	if _, expires := h.Expiry(nextTurn(time.Second)); expires == 0 {
		t.Error("an unknown provider is taken to have no cache")
	}
	for range 3 {
		h.Learn(nextTurn(time.Second), miss)
	}
	if _, expires := h.Expiry(nextTurn(time.Second)); expires != 0 {
		t.Errorf("after three misses, a prompt still expires in %v", expires)
	}
}

func TestPromptsTooShortToCacheSayNothingOfLongerOnes(t *testing.T) {
	var h Habits
	short := &policy.Reuse{Longest: policy.PrefixUse{Size: 8000, Share: 0.9, Age: time.Second}}
	h.Learn(nextTurn(time.Second), hit)
	for range 20 {
		h.Learn(short, policy.Usage{Input: 2200})
	}
	if h.FreeShare(short) != 0 || h.FreeShare(nextTurn(time.Second)) < 0.97 {
		t.Errorf("free: %v of a short prompt, %v of a long one", h.FreeShare(short), h.FreeShare(nextTurn(time.Second)))
	}
}

func TestOnlyTheFirstToGoOnFromAPromptKeepsItsConversation(t *testing.T) {
	var h History
	first := policy.Prompt{{Hash: 1, Size: 100}}
	h.Arrive(0, first, 10)
	for i, want := range []policy.Instant{10, 21} {
		next := policy.Prompt{first[0], {Hash: uint64(2 + i), Size: 200}}
		if began, _ := h.Arrive(0, next, policy.Instant(20+i)); began != want {
			t.Errorf("continuation %d began at %d, want %d", i, began, want)
		}
	}
}

func TestHistoryIsBounded(t *testing.T) {
	var h History
	for i := range 5 * generationSize {
		h.Accepted(0, policy.Prompt{{Hash: uint64(i), Size: 1}}, 1)
	}
	if n := len(h.recent) + len(h.old); n > 2*generationSize {
		t.Errorf("it holds %d prefixes", n)
	}
}
