package mcp

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/weir/weir/e2e/harness"
)

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("got %q, want it to hold %q", text, part)
		}
	}
}

func TestServerKilledMidCallLosesNoReadAndRepeatsNoWrite(t *testing.T) {
	for _, revision := range revisions {
		t.Run(revision, func(t *testing.T) {
			var calls atomic.Int32
			var doomed atomic.Bool
			server := serverFor(t, func(w http.ResponseWriter, r *http.Request) {
				if calls.Add(1); doomed.Swap(false) {
					_ = serversProcess(r).Kill() // If it lives, the counts will say so.
				}
				fmt.Fprint(w, "done")
			})
			a := connect(t, revision, harness.Env(t), append([]string{"--"}, server...)...)
			for range 5 {
				for _, want := range []struct {
					tool, text string
					calls      int32
				}{{"search", "done", 2}, {"send", "Outcome unknown", 1}} {
					doomed.Store(true)
					text, _ := a.call(want.tool, nil)
					wantText(t, text, want.text)
					if got := calls.Swap(0); got != want.calls {
						t.Fatalf("%s was carried out %d times, want %d", want.tool, got, want.calls)
					}
				}
				text, _ := a.call("send", nil)
				wantText(t, text, "done")
				calls.Store(0)
			}
		})
	}
}

func TestDeadToolDegradesTierByTierAndLeavesItsSiblings(t *testing.T) {
	var firstDown, spareDown atomic.Bool
	service := func(down *atomic.Bool) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if down.Load() && (r.URL.Path == "/weather" || down == &spareDown) {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			arguments, _ := io.ReadAll(r.Body)
			fmt.Fprint(w, r.URL.Path, " of ", string(arguments))
		}
	}
	first, spare := serverFor(t, service(&firstDown)), serverFor(t, service(&spareDown))
	file := filepath.Join(t.TempDir(), "weir.yaml")
	if err := os.WriteFile(file, fmt.Appendf(nil, `
upstreams:
  tools: {api: mcp, command: ['%s'], retry: {base: 1ms}}
  spare: {api: mcp, command: ['%s'], retry: {base: 1ms}}
fallbacks:
  tools/weather: [{tool: spare/search, args: {city: query}}, cache]
`, strings.Join(first, "', '"), strings.Join(spare, "', '")), 0o600); err != nil {
		t.Fatal(err)
	}
	env, oslo := harness.Env(t, "WEIR_CONFIG="+file), map[string]string{"city": "Oslo"}

	earlier := connect(t, revisions[0], env, "tools")
	text, _ := earlier.call("weather", oslo)
	wantText(t, text, `/weather of {"city":"Oslo"}`)
	earlier.Close()

	a := connect(t, revisions[1], env, "tools")
	firstDown.Store(true)
	text, _ = a.call("weather", oslo)
	wantText(t, text, "Degraded", "spare/search", `/search of {"query":"Oslo"}`)
	spareDown.Store(true)
	text, _ = a.call("weather", oslo)
	wantText(t, text, "Degraded", "from the cache", `/weather of {"city":"Oslo"}`)
	text, _ = a.call("weather", map[string]string{"city": "Bergen"})
	wantText(t, text, "tools/weather is unavailable until")
	if text, ok := a.call("search", oslo); !ok || strings.Contains(text, "weir") {
		t.Errorf("a sibling answered %q", text)
	}
}
