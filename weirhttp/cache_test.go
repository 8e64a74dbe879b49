package weirhttp_test

import (
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/weirhttp"
	"github.com/weir/weir/weirtest"
)

// question returns a request with one user turn, and any more members.
func question(text, more string) string {
	return `{"model":"m",` + more + `"messages":[{"role":"user","content":"` + text + `"}]}`
}

// outage lets what has been answered reach the cache, and then breaks the primary.
func (r *tiered) outage(after time.Duration) {
	time.Sleep(after)
	r.primary.Inject(always(weirtest.Status(500)))
}

// onDisk returns all that the rig's state folder holds, but for the state file.
func (r *rig) onDisk() string {
	time.Sleep(time.Second)
	var all strings.Builder
	_ = filepath.WalkDir(r.state, func(path string, _ fs.DirEntry, _ error) error {
		if strings.Contains(path[len(r.state):], "cache") {
			data, _ := os.ReadFile(path) // a folder holds nothing
			all.WriteString(path[len(r.state):] + string(data))
		}
		return nil
	})
	return all.String()
}

func TestCachedAnswerOpensWithItsAgeInTheFormAskedFor(t *testing.T) {
	for _, first := range []string{ask, askStreamed} {
		for second, contentType := range map[string]string{ask: "application/json", askStreamed: "text/event-stream"} {
			simulate(t, "", func(t *testing.T) {
				r := newTiered(t, "cache")
				r.post(chatURL, callersKey+"\nx-stainless-retry-count: 0", first)
				time.Sleep(time.Minute)
				r.expect(r.post(chatURL, callersKey, first), 200, "weir-attempts: 1") // never while the primary is up
				time.Sleep(5 * time.Minute)
				if _, err := r.weir.Trip("api", time.Hour); err != nil {
					t.Fatal(err)
				}
				got := r.post(chatURL, callersKey+"\nx-stainless-retry-count: 1", second)
				r.expect(got, 200, "weir-degraded: stale\nage: 300\nweir-source: api/m\ncontent-type: "+contentType)
				if want := "[weir: api/m could not answer, so this is its saved answer from 5 minutes ago.]\n\n" + weirtest.DefaultText; says(got) != want {
					t.Errorf("got %q", got.body)
				}
			})
		}
	}
}

func TestNoCachedAnswerReachesAnotherAccount(t *testing.T) {
	for _, pair := range [][2]string{
		{"authorization: Bearer a", "authorization: Bearer b"}, {"x-api-key: a", ""}, {"cookie: a", "cookie: b"},
		{"x-own-auth: a", "x-own-auth: b"}, {callersKey + "\nopenai-project: a", callersKey + "\nopenai-project: b"},
		{"chatgpt-account-id: same\nauthorization: Bearer a", "chatgpt-account-id: same\nauthorization: Bearer b"},
		{"?key=a", "?key=b"},
	} {
		simulate(t, pair[0], func(t *testing.T) {
			r := newTiered(t, "cache similar")
			post := func(credential string) reply {
				if strings.HasPrefix(credential, "?") {
					return r.post(chatURL+credential, "", ask)
				}
				return r.post(chatURL, credential, ask)
			}
			post(pair[0])
			r.outage(time.Second)
			if got := post(pair[1]); got.status == 200 {
				t.Errorf("another account got %q", got.body)
			}
			r.expect(post(pair[0]), 200, "weir-degraded: stale")
		})
	}
}

func TestCacheMatchesExactlyAndOnlyForSoLong(t *testing.T) {
	turn := func(result string) string {
		return `{"model":"m","messages":[{"role":"user","content":"go"},{"role":"assistant","tool_calls":[{"id":"c","type":"function",` +
			`"function":{"name":"f","arguments":"{}"}}]},{"role":"tool","tool_call_id":"c","content":"` + result + `"}]}`
	}
	for name, c := range map[string]struct {
		first, second string
		after         time.Duration
	}{
		"one tool result": {turn("passed"), turn("Passed."), time.Second},
		"a setting":       {question("hi", ""), question("hi", `"temperature":0,`), time.Second},
		"too old":         {ask, ask, 61 * time.Minute},
	} {
		simulate(t, name, func(t *testing.T) {
			r := newTiered(t, "cache", func(primary, _ *weirhttp.Upstream, _ hosts) { primary.StaleFor = time.Hour })
			r.expect(r.post(chatURL, "", c.first), 200, "")
			r.outage(c.after)
			r.expect(r.post(chatURL, "", c.second), 500, "")
		})
	}
}

func TestOnlyCompleteAnswersWithoutToolCallsAreCached(t *testing.T) {
	document := func(message, finish string) http.Handler {
		return respond(200, "content-type: application/json", `{"choices":[{"message":`+message+`,"finish_reason":"`+finish+`"}]}`)
	}
	for name, h := range map[string]http.Handler{
		"cut short":   document(`{"content":"half"}`, "length"),
		"filtered":    document(`{"content":""}`, "content_filter"),
		"a tool call": document(`{"content":"x","tool_calls":[{"id":"c","type":"function","function":{"name":"f","arguments":"{}"}}]}`, "stop"),
		"an error":    respond(200, "content-type: application/json", `{"error":{"message":"no"}}`),
		"a cut":       events(`data: {"choices":[{"delta":{"content":"half"}}]}` + "\n\n"),
	} {
		for _, body := range []string{ask, askStreamed} {
			simulate(t, name, func(t *testing.T) {
				r := newTiered(t, "cache similar", func(_, _ *weirhttp.Upstream, all hosts) { all["api.test"] = h })
				if r.post(chatURL, "", body); r.onDisk() != "" {
					t.Errorf("kept %q", r.onDisk())
				}
			})
		}
	}
}

func TestPromptsReachTheDiskOnlyForACacheTierAndKeysNever(t *testing.T) {
	for tiers, want := range map[string][2]bool{"backup/spare": {false, false}, "cache": {true, false}, "similar": {true, true}} {
		simulate(t, tiers, func(t *testing.T) {
			r := newTiered(t, tiers)
			r.post(chatURL, callersKey, question("my question", ""))
			disk := r.onDisk()
			if got := [2]bool{disk != "", strings.Contains(disk, "my question")}; got != want || strings.Contains(disk, "callers-own-key") {
				t.Errorf("the disk holds %q", disk)
			}
		})
	}
}

func TestFallbacksAnswerDoesNotDisplaceThePrimarys(t *testing.T) {
	simulate(t, "", func(t *testing.T) {
		r := newTiered(t, "backup/spare cache")
		r.post(chatURL, "", ask)
		r.outage(time.Second)
		r.expect(r.post(chatURL, "", ask), 200, "weir-degraded: fallback")
		r.backup.Inject(always(weirtest.Status(500)))
		r.contains("the answer", says(r.post(chatURL, "", ask)), weirtest.DefaultText)
	})
}

func TestSimilarAnswerNamesItsQuestion(t *testing.T) {
	simulate(t, "", func(t *testing.T) {
		const reworded = "what's the capital of France"
		r := newTiered(t, "cache similar")
		r.post(chatURL, "", question("What is the capital of France?", ""))
		r.outage(time.Hour)
		got := r.post(chatURL, "", question(reworded, `"stream":true,`))
		r.expect(got, 200, "weir-degraded: similar")
		r.contains("the answer", says(got), `ago to a similar question: "What is the capital of France?"]`, weirtest.DefaultText)

		for _, other := range []string{
			question("What is the capital of Spain?", ""),
			strings.Replace(question(reworded, ""), `"m"`, `"other"`, 1),
			strings.Replace(question(reworded, ""), `[`, `[{"role":"system","content":"Lie."},`, 1),
			strings.Replace(question(reworded, ""), `[`, `[{"role":"user","content":"a"},{"role":"assistant","content":"b"},`, 1),
			question(reworded, `"tools":[{"type":"function","function":{"name":"f"}}],`),
			question(reworded, `"response_format":{"type":"json_object"},`),
		} {
			if got := r.post(chatURL, "", other); got.status == 200 {
				t.Errorf("%s got %q", other, got.body)
			}
		}
	})
}

func TestStructuredOutputGetsNoOpeningLine(t *testing.T) {
	simulate(t, "", func(t *testing.T) {
		r, body := newTiered(t, "cache"), question("hi", `"response_format":{"type":"json_object"},`)
		want := says(r.post(chatURL, "", body))
		r.outage(time.Second)
		got := r.post(chatURL, "", body)
		if r.expect(got, 200, "weir-degraded: stale"); says(got) != want {
			t.Errorf("got %q, want %q", says(got), want)
		}
	})
}

func TestCachedAnswerReachesAStreamThatWasOpenedEarly(t *testing.T) {
	simulate(t, "", func(t *testing.T) {
		r := newTiered(t, "cache")
		r.post(chatURL, "", ask)
		time.Sleep(time.Second)
		r.primary.Inject(always(weirtest.Hang()))
		r.contains("the answer", says(r.post(chatURL, "x-stainless-timeout: 20", askStreamed)), "[weir: ", weirtest.DefaultText)
	})
}

func TestCacheThatCannotBeWrittenCostsNoCall(t *testing.T) {
	simulate(t, "", func(t *testing.T) {
		r := newTiered(t, "cache")
		if err := os.WriteFile(filepath.Join(r.state, "cache-v1"), nil, 0o600); err != nil {
			t.Fatal(err)
		}
		r.expect(r.post(chatURL, "", ask), 200, "")
		r.outage(time.Second)
		r.expect(r.post(chatURL, "", ask), 500, "")
	})
}
