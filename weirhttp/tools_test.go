package weirhttp_test

import (
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/allowance"
	"github.com/weir/weir/weirhttp"
)

const (
	graphQL  = "http://gh.test/graphql"
	query    = `{"query":"{ viewer { login } }"}`
	mutation = `{"query":"mutation { addStar { id } }"}`
)

func gitHub(t *testing.T, h http.Handler, tiers ...string) *rig {
	time.Sleep(30 * 365 * 24 * time.Hour) // In 2000, where the clock starts, a Unix time is too small to pass for one.
	o := with(weirhttp.Upstream{Name: "github", URL: "http://gh.test"})
	o.Fallbacks = weirhttp.Fallbacks{"github": tiers}
	return newRig(t, h, o)
}

// usedUp answers with GitHub's headers for an empty allowance that resets in so long.
func usedUp(status int, reset time.Duration, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		respond(status, fmt.Sprintf("x-ratelimit-limit: 5000 | x-ratelimit-remaining: 0 | x-ratelimit-reset: %d | x-ratelimit-resource: core",
			time.Now().Add(reset).Unix()), body)(w, r)
	}
}

func TestOnlyA403ThatIsALimitIsWaitedOut(t *testing.T) {
	simulate(t, "secondary limit", func(t *testing.T) {
		r := gitHub(t, play(respond(403, "retry-after: 7 | x-ratelimit-remaining: 4000", `{"message":"You have exceeded a secondary rate limit."}`), ok))
		r.expect(r.post("http://gh.test/repos/o/r/issues", "", "{}"), 200, "weir-attempts: 2 | weir-waited: 7000")
	})
	simulate(t, "no permission, with the last of the allowance", func(t *testing.T) {
		r := gitHub(t, play(usedUp(403, time.Second, `{"message":"Resource not accessible by integration"}`)))
		r.expect(r.get("http://gh.test/user", ""), 403, "weir-attempts: 1")
		if failed, _ := r.totals(); failed != 0 {
			t.Errorf("%d failures were counted", failed)
		}
	})
}

func TestGraphQLQueriesAreReadsAndMutationsWrites(t *testing.T) {
	const limited = `"errors":[{"type":"RATE_LIMITED","message":"API rate limit exceeded"}]`
	for _, c := range []struct {
		name, body string
		first      http.HandlerFunc
		status     int
		attempts   string
	}{
		{"a failed query", query, respond(502, ""), 200, "2"},
		{"a failed mutation", mutation, respond(502, ""), 502, "1"},
		{"a refused mutation", mutation, usedUp(200, 5*time.Second, `{"data":null,`+limited+`}`), 200, "2"},
		{"a mutation limited halfway", mutation, respond(200, "", `{"data":{"a":1},`+limited+`}`), 200, "1"},
		{"a bad query", query, respond(200, "", `{"errors":[{"type":"NOT_FOUND"}]}`), 200, "1"},
	} {
		simulate(t, c.name, func(t *testing.T) {
			r := gitHub(t, play(c.first, ok))
			r.expect(r.post(graphQL, "", c.body), c.status, "weir-source: github/graphql | weir-attempts: "+c.attempts)
		})
	}
}

func TestCacheAnswersForGitHubOnceItsAllowanceIsGone(t *testing.T) {
	simulate(t, "query", func(t *testing.T) {
		r := gitHub(t, play(usedUp(200, time.Hour, `{"data":{}}`)), "cache")
		r.expect(r.post(graphQL, "user-agent: go-github/v93", query), 200, "x-ratelimit-remaining: 0 | x-ratelimit-reset: ")
		synctest.Wait()
		r.expect(r.post(graphQL, "", query), 200, "weir-degraded: stale")
		r.expect(r.post(graphQL, "", `{"query":"{ other }"}`), 429, "")
		r.expect(r.post(graphQL, "", mutation), 429, "")
	})
}

func TestGoGitHubIsToldOnlyOfAResetThatWeirWouldNotWaitFor(t *testing.T) {
	for _, c := range []struct {
		agent string
		reset time.Duration
		told  bool
	}{{"go-github/v93", 10 * time.Second, false}, {"go-github/v93", time.Hour, true}, {"curl", 10 * time.Second, true}} {
		simulate(t, fmt.Sprint(c.agent, c.reset), func(t *testing.T) {
			got := gitHub(t, play(usedUp(200, c.reset, "[]"))).get("http://gh.test/user", "user-agent: "+c.agent)
			if told := got.header.Get("X-Ratelimit-Reset") != ""; told != c.told {
				t.Errorf("told: %v", told)
			}
		})
	}
}

func TestLinksAndRedirectsLeadBackThroughTheGateway(t *testing.T) {
	const front = "http://gateway.test/~token/tool"
	for from, want := range map[string]string{
		"http://tool.test/v2/a%2Fb?page=2#top":        front + "/a%2Fb?page=2#top",
		"http://TOOL.test:80/v2/a?key=hunter2&page=2": front + "/a?page=2",
		"/v2/a":                      front + "/a",
		"?page=2":                    front + "/list?page=2",
		"/v22/a?key=hunter2":         "http://tool.test/v22/a",
		"http://cdn.test/v2/a?sig=1": "http://cdn.test/v2/a?sig=1",
		"https://tool.test/v2/a":     "https://tool.test/v2/a",
	} {
		simulate(t, from, func(t *testing.T) {
			const params = `; rel="next"; title="<http://tool.test/v2/>, \"x\""`
			r := newRig(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Location", from)
				w.Header().Set("Link", "<"+from+">"+params+", <"+from+">")
				w.WriteHeader(http.StatusMovedPermanently)
			}), with(weirhttp.Upstream{Name: "tool", URL: "http://tool.test/v2?key=hunter2"}))
			r.entry = serve(t, http.StripPrefix("/~token/tool", r.transport.Route("tool")))
			got := r.get(front+"/list", "").header
			if got.Get("Location") != want || got.Get("Link") != "<"+want+">"+params+", <"+want+">" {
				t.Errorf("got %s and %s, want %s", got.Get("Location"), got.Get("Link"), want)
			}
		})
	}
}

func TestAnnouncedToolLimitsAreFollowed(t *testing.T) {
	for name, announce := range map[string]func(remaining float64) string{
		"Brave": func(remaining float64) string {
			return fmt.Sprintf("x-ratelimit-limit: 1, 0 | x-ratelimit-policy: 1;w=1, 0;w=2592000 | x-ratelimit-remaining: %.0f, 0 | x-ratelimit-reset: 1, 1419704", remaining)
		},
		"IETF": func(remaining float64) string {
			return fmt.Sprintf(`ratelimit-policy: "burst";q=1;w=1 | ratelimit: "burst";r=%.0f;t=1`, remaining)
		},
	} {
		simulate(t, name, func(t *testing.T) {
			const calls = 10
			limit, start := allowance.NewSlidingWindow(1, time.Second), time.Now()
			s := play(func(w http.ResponseWriter, req *http.Request) {
				status := http.StatusOK
				if !allowance.Take(limit, time.Since(start), 1) {
					status = http.StatusTooManyRequests
				}
				respond(status, announce(limit.Remaining(time.Since(start))))(w, req)
			})
			r := newRig(t, s, weirhttp.Options{})
			for range calls {
				r.expect(r.get(toolURL, ""), 200, "")
			}
			if s.count() != calls || time.Since(start) > calls*1100*time.Millisecond {
				t.Errorf("%d calls took %d sends and %v", calls, s.count(), time.Since(start))
			}
		})
	}
}

func TestTavilysSearchIsAReadAndItsPlanLimitIsSpent(t *testing.T) {
	simulate(t, "search", func(t *testing.T) {
		const search = "http://api.tavily.com/search" // The rig takes every host to the script.
		s := play(respond(500, ""), ok, respond(432, "", `{"detail":{"error":"This request exceeds your plan's set usage limit."}}`))
		r := newRig(t, s, weirhttp.Options{})
		r.expect(r.post(search, "", "{}"), 200, "weir-attempts: 2")
		r.expect(r.post(search, "", "{}"), 432, "weir-attempts: 1")
		r.expect(r.post(search, "", "{}"), 429, "weir-attempts: 0")
	})
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestLargeTransfersTakeConstantMemory(t *testing.T) {
	const size, most = 128 << 20, 8 << 20
	for _, way := range []string{"library", "library, chunked", "gateway", "gateway, chunked"} {
		simulate(t, way, func(t *testing.T) {
			chunked := strings.HasSuffix(way, "chunked")
			r := newRig(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				n, _ := io.Copy(io.Discard, req.Body)
				if !chunked {
					w.Header().Set("Content-Length", fmt.Sprint(n))
				}
				_, _ = io.CopyN(w, zeros{}, n)
			}), with(weirhttp.Upstream{Name: "tool", URL: "http://tool.test"}))
			if strings.HasPrefix(way, "gateway") {
				r.throughGateway("tool")
			}
			req := r.request(t.Context(), "PUT", toolURL, "", "")
			if req.Body, req.ContentLength = io.NopCloser(io.LimitReader(zeros{}, size)), size; chunked {
				req.ContentLength = -1
			}

			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			resp, err := r.entry.RoundTrip(req)
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()
			n, err := io.Copy(io.Discard, resp.Body)
			runtime.ReadMemStats(&after)
			if allocated := after.TotalAlloc - before.TotalAlloc; n != size || err != nil || allocated > most {
				t.Errorf("moved %d bytes with error %v, and allocated %d", n, err, allocated)
			}
		})
	}
}
