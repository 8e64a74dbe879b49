package config

import (
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
)

func TestAlarmsAreReadAndShownWithoutSecrets(t *testing.T) {
	c := parse(t, `alarms:
  open_for: 90s
  trips: off
  error_rate: 10%
  webhook: https://me:hush@hooks.example/services/hush/?t=hush
  command: [page-me, --token=hush, 7]
`)
	equal(t, "alarms", c.Alarms, weir.Alarms{
		OpenFor: 90 * time.Second, Trips: weir.Off, ErrorRate: 0.1,
		Webhook: "https://me:hush@hooks.example/services/hush/?t=hush", Command: []string{"page-me", "--token=hush", "7"},
	})
	shown := parse(t, written(t, c)).Alarms
	equal(t, "as shown", shown, weir.Alarms{
		OpenFor: 90 * time.Second, Trips: weir.Off, ErrorRate: 0.1, FallbackRate: 0.25,
		Webhook: "https://hooks.example/REDACTED", Command: []string{"page-me", "REDACTED"},
	})
}

func TestMistakesInAlarmsAreNamed(t *testing.T) {
	for setting, want := range map[string]string{
		"open_for: 0":                 "or off for no alarm",
		"open_fro: 3m":                "did you mean open_for?",
		"trips: 0":                    "a count of 1 or more",
		"fallback_rate: 30":           "like 0.5 or 50%",
		"webhook: hooks.example/hush": "is not a URL",
		"command: []":                 "needs a program",
		"command: {run: x}":           "needs a program",
		"command: page-me hush":       "write it as a list",
		"command: [./page-me]":        "full path",
	} {
		got := problems(t, "alarms:\n  "+setting)
		if !strings.HasPrefix(got, "weir.yaml:2: alarms.") || !strings.Contains(got, want) || strings.Contains(got, "hush") {
			t.Errorf("%s: got %q, want %q", setting, got, want)
		}
	}
}
