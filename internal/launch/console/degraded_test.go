package console

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/weirhttp"
)

func TestEveryDegradedAnswerIsCountedAndEachKindToldNowAndThen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c DegradedCounts
		d := weirhttp.Degradation{Kind: weirhttp.Fallback, Asked: "a/x", Source: "b/y", Reasons: []string{"a/x: down"}}
		const want = "a/x could not answer, so b/y did. (a/x: down)"
		got := []string{c.Add(d), c.Add(d)}
		time.Sleep(remindAfter)
		if got = append(got, c.Add(d)); !slices.Equal(got, []string{want, "", want}) {
			t.Errorf("notices: %q", got)
		}
		if c.Add(weirhttp.Degradation{Kind: weirhttp.Stale, Asked: "a/x"}) == "" {
			t.Error("a change of tier went untold")
		}
		if got := c.Summary(); !slices.Equal(got, []string{"3 answers from b/y in place of a/x", "1 answer from the cache in place of a/x"}) {
			t.Errorf("summary: %q", got)
		}
	})
}
