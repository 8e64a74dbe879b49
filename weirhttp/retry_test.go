package weirhttp_test

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/weirhttp"
)

func waited(r reply) time.Duration {
	d, _ := time.ParseDuration(r.header.Get("Weir-Waited") + "ms")
	return d
}

func TestBrokenGenerationIsRetriedUnseen(t *testing.T) {
	for name, broken := range map[string]http.HandlerFunc{
		"reset":            drop,
		"cut":              then(respond(200, "", answer[:9], ""), drop),
		"closed early":     respond(200, "", answer[:9]),
		"only keep-alives": respond(200, "", "\n", "\n"),
		"silent":           hang,
		"stalled":          then(respond(200, "", answer[:9], ""), hang),
		"error in a 200":   respond(200, "", `{"error":{"code":429}}`),
		"a stalled error":  then(respond(503, "", "{", ""), hang),
	} {
		simulate(t, name, func(t *testing.T) {
			r := newRig(t, play(broken, ok), weirhttp.Options{})
			got := r.post(chatURL, "", ask)
			if r.expect(got, 200, "weir-attempts: 2"); got.body != answer {
				t.Errorf("got %q", got.body)
			}
		})
	}
}

func TestOutOfAttemptsTheCallerGetsTheLastReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const header = "x-ratelimit-remaining-requests: 70 | x-request-id: last"
		r := newRig(t, play(respond(502, "", "first"), respond(500, header, "last")), weirhttp.Options{})
		got := r.post(chatURL, "", ask)
		if r.expect(got, 500, header+" | weir-attempts: 5 | weir-error:"); got.body != "last" {
			t.Errorf("got %q", got.body)
		}
	})
}

func TestClientsRetriesAddToWeirsAndDoNotMultiply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, play(respond(500, "")), weirhttp.Options{})
		for _, attempts := range []string{"5", "1", "1"} {
			r.expect(r.post(chatURL, "", ask), 500, "weir-attempts: "+attempts)
		}
		r.expect(r.post(chatURL, "", ask+" "), 500, "weir-attempts: 5")
		time.Sleep(10 * time.Minute)
		r.expect(r.post(chatURL, "", ask), 500, "weir-attempts: 5")
	})
}

func TestWhatCannotHelpIsNotRetried(t *testing.T) {
	for name, c := range map[string]struct {
		status       int
		header, body string
	}{
		"a bad request":     {400, "", "corrupt history"},
		"spent credit":      {429, "", `{"error":{"type":"insufficient_quota"}}`},
		"too large":         {429, "", `{"error":{"message":"Request too large: Limit 10, Requested 20"}}`},
		"told not to retry": {500, "x-should-retry: false", ""},
	} {
		simulate(t, name, func(t *testing.T) {
			r := newRig(t, play(respond(c.status, c.header, c.body)), weirhttp.Options{})
			got := r.post(chatURL, "", ask)
			if r.expect(got, c.status, "weir-attempts: 1 | weir-waited: 0 | weir-error:"); got.body != c.body {
				t.Errorf("got %q", got.body)
			}
		})
	}
}

func TestOnlyWhatIsSafeIsSentTwice(t *testing.T) {
	for _, c := range []struct {
		name, method, url, header string
		first                     http.HandlerFunc
		status, sends             int
	}{
		{"a write whose reply is lost", "POST", toolURL, "", drop, 502, 1},
		{"a write that fails", "PATCH", toolURL, "", respond(500, ""), 500, 1},
		{"a batch", "POST", "http://api.test/v1/batches", "", drop, 502, 1},
		{"a write that is throttled", "POST", toolURL, "", respond(429, "retry-after: 1"), 200, 2},
		{"a write with a key", "POST", toolURL, "idempotency-key: 1", drop, 200, 2},
		{"an idempotent method", "PUT", toolURL, "", drop, 200, 2},
	} {
		simulate(t, c.name, func(t *testing.T) {
			s := play(ok, c.first, ok)
			r := newRig(t, s, weirhttp.Options{})
			r.get(c.url, "") // net/http has ideas of its own about a connection that it reuses
			got := r.send(r.request(t.Context(), c.method, c.url, c.header, "{}"))
			r.expect(got, c.status, "weir-attempts: "+strconv.Itoa(c.sends))
			if s.count()-1 != c.sends || c.status == 502 && !strings.Contains(got.body, "may have been carried out") {
				t.Errorf("%d sends; got %s", s.count()-1, got.body)
			}
		})
	}
}

func TestWriteThatNeverConnectedIsSentAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := serve(t, play(respond(200, "connection: close")))
		dial, dials := base.DialContext, 0
		base.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			if dials++; dials == 2 {
				return nil, errors.New("no route")
			}
			return dial(ctx, network, address)
		}
		r := newRig(t, nil, weirhttp.Options{Base: base})
		r.get(toolURL, "")
		r.expect(r.post(toolURL, "", "{}"), 200, "weir-attempts: 2")
	})
}

func TestUpstreamThatNeverAnsweredFailsWithTheCause(t *testing.T) {
	// No client trusts this server's certificate.
	server := httptest.NewUnstartedServer(ok)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	u := weirhttp.Upstream{Name: "api", URL: server.URL, API: weirhttp.OpenAI}
	u.Policy.Retry.Base = 1
	r := newRig(t, nil, with(u))
	got := r.post(server.URL+"/v1/chat/completions?key=hunter2", "", ask)
	r.expect(got, 502, "weir-error: unreachable")
	if !strings.Contains(got.body, "certificate") || strings.Contains(got.body, "hunter2") {
		t.Error(got.body)
	}
}

func TestRefusalQuotesTheProviderButNoCredential(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const message = `{"error":{"message":"Busy, hunter2! See https://u:pw@h/x?token=abc and sk-0123456789"}}`
		r := newRig(t, play(respond(429, "retry-after: 171", message)), with(weirhttp.Upstream{Policy: weir.Policy{MaxWait: 2 * time.Minute}}))
		got := r.post(chatURL, "authorization: Bearer hunter2", ask)
		if r.expect(got, 429, "weir-error: wait_exceeded | weir-attempts: 1"); !strings.Contains(got.body, "Busy") {
			t.Error(got.body)
		}
		if after, _ := strconv.Atoi(got.header.Get("Retry-After")); after < 171 {
			t.Errorf("told to come back in %d s", after)
		}
		for _, secret := range []string{"hunter2", "pw@", "abc", "0123456789"} {
			if strings.Contains(got.body, secret) {
				t.Errorf("%s is in %s", secret, got.body)
			}
		}
	})
}

func TestThrottleIsScopedToItsAccountAndModel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, play(respond(429, "retry-after: 3600"), ok), weirhttp.Options{})
		r.post(messagesURL, "x-api-key: a", ask)
		r.expect(r.post(messagesURL, "x-api-key: a", ask), 429, "weir-attempts: 0")
		r.expect(r.post(messagesURL, "x-api-key: b", ask), 200, "weir-waited: 0")
		r.expect(r.post(messagesURL, "x-api-key: a", `{"model":"other"}`), 200, "weir-waited: 0")
		r.expect(r.post(messagesURL+"/count_tokens", "x-api-key: a", ask), 200, "weir-waited: 0 | weir-source: api")
	})
}

func TestModelsOwnPolicyApplies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, play(respond(500, "")), with(weirhttp.Upstream{
			Policy: weir.Policy{Retry: weir.Retry{Attempts: 3}},
			Models: map[string]weir.Policy{"m": {Retry: weir.Retry{Attempts: 2}}},
		}))
		r.expect(r.post(chatURL, "", ask), 500, "weir-attempts: 2")
		r.expect(r.post(chatURL, "", `{"model":"other"}`), 500, "weir-attempts: 3")
	})
}

func TestHangUpCancelsUpstreamAtOnceAndBlamesNobody(t *testing.T) {
	for name, c := range map[string]struct {
		body string
		step http.HandlerFunc
	}{
		"before headers": {ask, hang},
		"before content": {askStreamed, then(events(chatOpen), hang)},
		"mid-stream":     {askStreamed, then(events(chatText), hang)},
	} {
		simulate(t, name, func(t *testing.T) {
			ended := make(chan time.Time, 1)
			s := play(then(c.step, func(http.ResponseWriter, *http.Request) { ended <- time.Now() }))
			r := newRig(t, s, weirhttp.Options{}).throughGateway("api")
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			got := r.send(r.request(ctx, "POST", chatURL, "", c.body))
			if deadline, _ := ctx.Deadline(); got.err == nil || !(<-ended).Equal(deadline) {
				t.Errorf("got %+v", got)
			}
			time.Sleep(time.Minute)
			if failed, inFlight := r.totals(); failed != 0 || inFlight != 0 || s.count() != 1 {
				t.Errorf("%d failed, %d in flight, %d sent", failed, inFlight, s.count())
			}
		})
	}
}

func TestGitHubsLimitsGoByResource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const spent = "x-ratelimit-resource: graphql | x-ratelimit-limit: 5000 | x-ratelimit-remaining: 0 | x-ratelimit-reset: "
		limited := func(reset string) http.HandlerFunc {
			return respond(200, spent+reset, `{"errors":[{"type":"RATE_LIMITED"}]}`)
		}
		r := newRig(t, play(limited("3"), ok, limited("1800"), ok), with(weirhttp.Upstream{Name: "github", URL: "http://gh.test"}))
		r.expect(r.post("http://gh.test/graphql", "", "{}"), 200, "weir-attempts: 2")
		r.post("http://gh.test/graphql", "", "{}")
		r.expect(r.post("http://gh.test/graphql", "", "{}"), 429, "weir-attempts: 0")
		r.expect(r.get("http://gh.test/user", ""), 200, "weir-source: github | weir-waited: 0")
	})
}

func TestGenerationThatChangesStateIsSentAgainOnlyAfterAThrottle(t *testing.T) {
	for _, c := range []struct {
		url, member string
		attempts    string
	}{
		{responsesURL, `"conversation":"conv_1"`, "2"},
		{responsesURL, `"conversation":{"id":"conv_1"},"background":false`, "2"},
		{responsesURL, `"tools":[{"type":"function"},{"type":"mcp"}]`, "2"},
		{responsesURL, `"tools":[{"type":"code_interpreter","container":"cntr_1"}]`, "2"},
		{responsesURL, `"tools":[{"type":"shell","environment":{"container_id":"cntr_1"}}]`, "2"},
		{messagesURL, `"mcp_servers":[{"name":"a"}]`, "2"},
		{messagesURL, `"container":"c"`, "2"},
		{messagesURL, `"container":{"id":"c"}`, "2"},
		{geminiURL, `"tools":[{"mcpServers":[{"name":"a"}]}]`, "2"},

		{responsesURL, `"conversation":null,"previous_response_id":"resp_1"`, "3"},
		{responsesURL, `"tools":[{"type":"function","name":"mcp"},{"type":"code_interpreter","container":{"type":"auto"}}]`, "3"},
		{messagesURL, `"mcp_servers":[],"container":{"skills":[]}`, "3"},
		{geminiURL, `"tools":[{"functionDeclarations":[{"name":"mcpServers"}]}]`, "3"},
	} {
		simulate(t, c.member, func(t *testing.T) {
			r := newRig(t, play(respond(429, ""), respond(500, ""), ok), weirhttp.Options{})
			if got := r.post(c.url, "", `{"model":"m",`+c.member+`}`).header.Get("Weir-Attempts"); got != c.attempts {
				t.Errorf("it was sent %s times, want %s", got, c.attempts)
			}
		})
	}
}
