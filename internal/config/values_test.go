package config

import (
	"testing"
	"time"

	"github.com/weir/weir"
)

func TestRatesAreReadAsPeopleTypeThem(t *testing.T) {
	for want, forms := range map[weir.Rate][]string{
		{N: 500, Per: time.Minute}:          {"500/min", "500 / minute", "500/m", "500 per minute", "500/Min", "500/60s", "0.5k/min"},
		{N: 30000, Per: time.Minute}:        {"30k/min", "30K/min", "30 k/min", "30,000/min", "30_000/min", "30 000/min"},
		{N: 1100, Per: time.Hour}:           {"1.1k/hour", "1100/h"},
		{N: 5_000_000, Per: 24 * time.Hour}: {"5M/day", "5m/d", "5,000,000/24h"},
		{N: 10, Per: 5 * time.Second}:       {"10/5s", "10 / 5 seconds"},
		{N: 1, Per: 2 * time.Second}:        {"0.5/s"},
	} {
		for _, form := range forms {
			if got, err := parseRate(form); got != want || err != nil {
				t.Errorf("%s = %v, %v; want %v", form, got, err, want)
			}
		}
	}
}

func TestDoubtfulRatesAreRefused(t *testing.T) {
	for _, form := range []string{
		"", "500", "500/", "/min", "500/mni", "0/min", "-5/min", "5/0s", "5/0", "5/60", "1,5/s", "30.000/min", "0,500/s",
		"5/month", "3B/day", "1e3/s", "NaN/s", "inf/s", "5kk/s", "k/s", "5/s/s", "1.2.3/s",
	} {
		if got, err := parseRate(form); err == nil {
			t.Errorf("%q was read as %v", form, got)
		}
	}
}

func TestDurationsAreReadAsPeopleTypeThem(t *testing.T) {
	for want, forms := range map[time.Duration][]string{
		0:                      {"0", "0s"},
		500 * time.Millisecond: {"500ms", "0.5s", ".5 sec"},
		90 * time.Second:       {"90s", " 90 S ", "1m30s", "1 min 30 sec", "1.5 minutes"},
		24 * time.Hour:         {"1d", "1 day", "24h"},
		weir.Forever:           {"off", "forever", "99999999999 days"},
	} {
		for _, form := range forms {
			var got Duration
			if err := got.Set(form); time.Duration(got) != want || err != nil {
				t.Errorf("%s = %v, %v; want %v", form, time.Duration(got), err, want)
			}
		}
	}
	for _, form := range []string{"", "30", "s", "-5s", "1m30", "5 parsecs", "1,5s", "1:30"} {
		if err := new(Duration).Set(form); err == nil {
			t.Errorf("%q was accepted", form)
		}
	}
}
