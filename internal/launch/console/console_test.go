package console

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/timer"
)

// waitingFor returns the waits of two calls that begin now and last for d.
func waitingFor(d time.Duration) func() []engine.Wait {
	w := engine.Wait{Dependency: "openai/gpt\x1b[2J", Reason: policy.Outage, Since: time.Now(), Until: time.Now().Add(d)}
	return func() []engine.Wait {
		if time.Now().Before(w.Until) {
			return []engine.Wait{w, w}
		}
		return nil
	}
}

func TestLongWaitIsExplainedAndRecalledNowAndThen(t *testing.T) {
	for wait, notices := range map[time.Duration]int{9 * time.Second: 0, time.Minute: 1, 12 * time.Minute: 3} {
		synctest.Test(t, func(t *testing.T) {
			var screen strings.Builder
			c := New(&screen, func() bool { return true })
			c.AgentStarted(waitingFor(wait), timer.StartTicks())
			time.Sleep(time.Hour)
			c.AgentEnded()
			text := screen.String()
			if strings.Count(text, "waiting for "+policy.Outage.String()) != notices || strings.Contains(text, "\x1b") {
				t.Errorf("a wait of %v gave %q, want %d harmless notices", wait, text, notices)
			}
			if wait == time.Minute && !strings.Contains(text, "(10s so far; next try in 50s)") {
				t.Errorf("the notice has the wrong times: %q", text)
			}
		})
	}
}

func TestFullScreenAgentIsNeverWrittenOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var screen strings.Builder
		c := New(&screen, func() bool { return false })
		fmt.Fprintln(c, "before")
		c.AgentStarted(waitingFor(time.Hour), timer.StartTicks())
		fmt.Fprintln(c, "during")
		fmt.Fprintln(c, strings.Repeat("x", maxHeld))
		time.Sleep(time.Hour)
		if got := screen.String(); got != "before\n" {
			t.Errorf("while the agent ran, the screen had %q", got)
		}
		c.AgentEnded()
		if got := screen.String(); !strings.HasPrefix(got, "before\nduring\nweir:") || !strings.HasSuffix(got, "and 1 more warning\n") {
			t.Errorf("afterwards it had %q", got)
		}
	})
}

func TestSummaryIsSilentUnlessCallsCostSomethingOrWeirHelped(t *testing.T) {
	for want, a := range map[string]engine.Activity{
		"":                    {Calls: 9, Errors: 1},
		"3 calls: cost $1.25": {Calls: 3, Cost: 1_250_000_000},
		"3 calls: cost about $1.25, 1 with no known price, 1 failed": {Calls: 3, Errors: 1, Cost: 1_250_000_000, EstimatedCost: 1, Unpriced: 1},
		"1 call: waited 2s": {Calls: 1, Waits: 1, Waited: 2 * time.Second},
		"9 calls: waited 1m30s, 4 retries, 1 trip, 2 failed": {Calls: 9, Errors: 2, Retries: 4, Trips: 1, Waits: 3, Waited: 90 * time.Second},
	} {
		if got := Summary(a); got != want {
			t.Errorf("%+v: got %q, want %q", a, got, want)
		}
	}
}

func TestWaitForAQuotaSaysWhenThatReturns(t *testing.T) {
	now := time.Now()
	w := engine.Wait{Dependency: "a", Reason: policy.Quota, Since: now.Add(-time.Minute), Until: now.Add(5 * time.Hour)}
	if got := notice(w, now); !strings.HasSuffix(got, "(1m so far; due back in 5h)") {
		t.Error(got)
	}
}
