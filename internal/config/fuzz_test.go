package config

import (
	"bytes"
	"testing"
)

func FuzzValuesAreWrittenAsTheyWereRead(f *testing.F) {
	for _, seed := range []string{"500/min", "30,000 per minute", "0.5/s", "10/5s", "5M/day", "1h30m", "2 minutes", "1d", "off", "0", "30%", "1e400"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		survives(t, rates(), text)
		survives(t, bound(), text)
		survives(t, delay(), text)
		survives(t, timeout(), text)
		survives(t, window(), text)
		survives(t, threshold(), text)
		survives(t, attempts(), text)
		survives(t, tokens(), text)
	})
}

func survives[T comparable](t *testing.T, f syntax[T], text string) {
	t.Helper()
	value, err := f.parse(text)
	if err != nil {
		return
	}
	if again, err := f.parse(f.format(value)); again != value || err != nil {
		t.Errorf("%q is %v, and written as %q it is %v: %v", text, value, f.format(value), again, err)
	}
}

func FuzzAcceptedFileIsUsableAndLoadsAgain(f *testing.F) {
	for _, seed := range []string{everyKey, zeroAndOff, servers, "fallbacks: {openai: [ollama/m, cache]}\nalarms: {error_rate: 5%}"} {
		f.Add([]byte(seed))
	}
	f.Setenv("MY_KEY", "secret")
	f.Fuzz(func(t *testing.T, file []byte) {
		c, err := parseText("weir.yaml", file)
		if err != nil {
			return
		}
		for _, u := range c.Upstreams() {
			if err := u.Validate(); err != nil {
				t.Errorf("%s was accepted: %v", u.Name, err)
			}
		}
		if err := c.Alarms.Validate(); err != nil {
			t.Errorf("the alarms were accepted: %v", err)
		}
		var printed bytes.Buffer
		if err := c.WriteYAML(&printed, func(string) string { return "" }); err != nil {
			t.Fatal(err)
		}
		if _, err := parseText("printed.yaml", printed.Bytes()); err != nil {
			t.Errorf("%v in:\n%s", err, &printed)
		}
	})
}
