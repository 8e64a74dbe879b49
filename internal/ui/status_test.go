package ui

import (
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
)

func busy() (weir.Status, time.Time) {
	now := time.Date(2027, 1, 2, 14, 5, 0, 0, time.UTC)
	return weir.Status{
		Dependencies: []weir.DependencyStatus{
			{
				Name: "anthropic/claude-opus", Circuit: "open", Reason: "an outage to end", RetryAt: now.Add(12 * time.Second),
				Figures: weir.Figures{Counts: weir.Counts{Calls: 310, FailedCalls: 2, Errors: 16, Retries: 14, Trips: 1, OpenSeconds: 41, WaitedSeconds: 95}}, LastUsed: now.Add(-3 * time.Second),
			},
			{
				Name: "openai/gpt-4o", Circuit: "closed", Figures: weir.Figures{Counts: weir.Counts{Calls: 1204, WaitedSeconds: 4.2}}, InFlight: 6, LastUsed: now,
				Limits: []weir.LimitStatus{
					{Text: "500 requests/min", Used: 0.3, Unit: "requests", Source: "announced", Limit: 500, Remaining: 350, PerSeconds: 60},
					{Text: "30k input tokens/min", Used: 1, Unit: "input_tokens", Source: "configured", Limit: 30000, Remaining: -4, PerSeconds: 60},
				},
			},
		},
		Waiting: []weir.Waiting{{
			Agent: "审阅\x1b", Dependency: "anthropic/claude-opus", Reason: "an outage to end", Calls: 2,
			Since: now.Add(-40 * time.Second), Until: now.Add(12 * time.Second),
		}},
		Holds: []weir.Hold{{Pattern: "groq"}},
	}, now
}

func TestStatusShowsCircuitsLimitsHoldsAndWaiters(t *testing.T) {
	const want = `DEPENDENCY             CIRCUIT  CALLS  FAILED  ERRORS  RETRIES  TRIPS  IN FLIGHT  LATENCY  WAITED  TIME OPEN  LAST USED
anthropic/claude-opus  open       310       2      16       14      1          0        -   1m35s        41s     3s ago
openai/gpt-4o          closed    1204       0       0        0      0          6        -    4.2s          -     0s ago

PAUSED                 WAITING FOR          UNTIL
anthropic/claude-opus  an outage to end     14:05:12 (in 12s)
groq                   a hold to be lifted  weir reset

DEPENDENCY     LIMIT                 USED        LEFT  SOURCE
openai/gpt-4o  500 requests/min      ███░░░░░░░   350  announced
               30k input tokens/min  ██████████     0  configured

AGENT     CALLS  ON                     WAITING FOR       SO FAR  UNTIL
审阅\x1b      2  anthropic/claude-opus  an outage to end     40s  14:05:12 (in 12s)
`
	if got := (Screen{}).Status(busy()); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestSpentQuotaShowsItsResetAndNotTheNextCanary(t *testing.T) {
	st, now := busy()
	st.Dependencies[0].ResetAt = now.Add(240 * time.Hour)
	if got := (Screen{}).Status(st, now); !strings.Contains(got, "Jan 12 14:05 (in 10d)") {
		t.Error(got)
	}
}

func TestNarrowScreenDropsTheLeastUsefulFigures(t *testing.T) {
	header, _, _ := strings.Cut(Screen{Width: 60}.Status(busy()), "\n")
	if got := strings.Join(strings.Fields(header), " "); got != "DEPENDENCY CIRCUIT CALLS FAILED ERRORS" {
		t.Error(got)
	}
}

func TestColourDoesNotMoveTheColumns(t *testing.T) {
	coloured := Screen{Colour: true}.Status(busy())
	bare := strings.NewReplacer("\x1b[0m", "", "\x1b[2m", "", "\x1b[31m", "", "\x1b[32m", "", "\x1b[33m", "").Replace(coloured)
	if bare == coloured || bare != (Screen{}).Status(busy()) {
		t.Error(coloured)
	}
}

func TestAccountsOfOneModelAreToldApart(t *testing.T) {
	got := uniqueNames([]weir.DependencyStatus{{Name: "a", Account: "1f"}, {Name: "a", Account: "9c"}, {Name: "b", Account: "1f"}})
	if strings.Join(got, ",") != "a (1f),a (9c),b" {
		t.Error(got)
	}
}
