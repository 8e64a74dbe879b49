package limit

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/testkit/dialecttest"
)

var now = time.Date(2026, 8, 19, 14, 0, 0, 0, time.UTC) // 1787148000

// describe gives each limit as "unit remaining/limit window reset±grain".
func describe(header string) string {
	var lines []string
	for _, r := range Read(dialecttest.Header(header), now) {
		line := fmt.Sprintf("%v %g/%g %v %v±%v", r.Unit, r.Remaining, r.Limit, r.Window, r.Reset, r.Grain)
		if r.Stepped {
			line += " stepped"
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return strings.Join(lines, "; ")
}

// triple writes the three headers of a limit. The pattern has a * for their names.
func triple(pattern, limit, remaining, reset string) string {
	name := func(part string) string { return strings.Replace(pattern, "*", part, 1) + ": " }
	return name("limit") + limit + "\n" + name("remaining") + remaining + "\n" + name("reset") + reset + "\n"
}

func TestAnnouncedLimits(t *testing.T) {
	const in6s = "2026-08-19T14:00:06Z"
	inAndOut := triple("anthropic-ratelimit-input-tokens-*", "900", "800", in6s) +
		triple("anthropic-ratelimit-output-tokens-*", "100", "100", "2026-08-19T13:59:59Z")
	const readInAndOut = "input_tokens 800/900 1m0s 6s±1s; output_tokens 100/100 1m0s 0s±1s"
	const unified = "anthropic-ratelimit-unified-"

	for name, c := range map[string]struct{ header, want string }{
		"OpenAI": {
			triple("x-ratelimit-*-requests", "5000", "4999", "12ms") + triple("x-ratelimit-*-tokens", "900", "900", "0s"),
			"requests 4999/5000 1m0s 12ms±1ms; tokens 900/900 1m0s 0s±1ms",
		},
		"a project's tighter tokens": {
			triple("x-ratelimit-*-tokens", "900", "800", "1s") + triple("x-ratelimit-*-project-tokens", "90", "80", "2s"),
			"tokens 80/90 1m0s 2s±1ms",
		},
		"Groq's requests are per day": {
			triple("x-ratelimit-*-requests", "1000", "999", "1m26.4s"), "requests 999/1000 24h0m0s 1m26.4s±1ms",
		},
		"Groq by its own header": {
			triple("x-ratelimit-*-requests", "1000", "1000", "0s") + "x-groq-region: a", "requests 1000/1000 24h0m0s 0s±1ms",
		},
		"Azure": {
			triple("x-ratelimit-*-requests", "50", "49", "1") + "x-ratelimit-renewalperiod-requests: 10", "requests 49/50 10s 1s±1s",
		},
		"Azure's -1 is unknown": {triple("x-ratelimit-*-tokens", "-1", "-1", "0"), ""},
		"older Azure":           {"x-ratelimit-remaining-requests: 9", "requests 9/0 0s 0s±0s"},
		"Mistral": {
			"x-ratelimit-limit-req-minute: 100 | x-ratelimit-remaining-req-minute: 99 | x-ratelimit-tokens-query-cost: 32",
			"requests 99/100 1m0s 0s±0s",
		},
		"Cerebras": {
			triple("x-ratelimit-*-requests-day", "100", "9", "3600.5") + triple("x-ratelimit-*-tokens-minute", "600", "5", "11.382867097854614"),
			"requests 9/100 24h0m0s 1h0m0.5s±1ms; tokens 5/600 1m0s 11.382867s±1ms",
		},
		"Anthropic's tokens as a sum":   {inAndOut + triple("anthropic-ratelimit-tokens-*", "1000", "900", in6s), readInAndOut},
		"Anthropic's tokens as a copy":  {inAndOut + triple("anthropic-ratelimit-tokens-*", "900", "800", in6s), readInAndOut},
		"Anthropic's priority capacity": {inAndOut + triple("anthropic-priority-input-tokens-*", "5", "0", in6s), readInAndOut},
		"a workspace's tokens": {
			inAndOut + triple("anthropic-ratelimit-tokens-*", "500", "400", in6s), readInAndOut + "; tokens 400/500 1m0s 6s±1s",
		},
		"a server whose clock is wrong": {
			triple("anthropic-ratelimit-requests-*", "50", "0", "2026-08-19T09:00:30Z") + "date: Wed, 19 Aug 2026 09:00:00 GMT",
			"requests 0/50 1m0s 30s±1s",
		},
		"a subscription": {
			unified + "5h-utilization: 0.25 | " + unified + "5h-reset: 1787151600 | " +
				unified + "7d-utilization: 0.5 | " + unified + "7d_oi-utilization: 1.02",
			"share 0.75/1 5h0m0s 1h0m0s±1s stepped; share 0/1 168h0m0s 0s±0s stepped",
		},
		"a subscription with overage": {unified + "5h-utilization: 1 | " + unified + "overage-status: allowed", ""},
		"OpenRouter":                  {triple("x-ratelimit-*", "20", "0", "1787148020000"), "requests 0/20 0s 20s±1s stepped"},
		"GitHub": {
			triple("x-ratelimit-*", "5000", "12", "1787149800") + "x-ratelimit-resource: core", "requests 12/5000 1h0m0s 30m0s±1s stepped",
		},
		"Brave": {
			triple("x-ratelimit-*", "1, 15000", "0, 14990", "1, 7200") + "x-ratelimit-policy: 1;w=1, 15000;w=2592000",
			"requests 0/1 1s 1s±1s stepped; requests 14990/15000 720h0m0s 2h0m0s±1s stepped",
		},
		"Brave's 0 is unlimited": {
			triple("x-ratelimit-*", "50, 0", "49, 0", "1, 7200") + "x-ratelimit-policy: 50;w=1, 0;w=2592000", "requests 49/50 1s 1s±1s stepped",
		},
		"IETF": {
			`ratelimit-policy: "day";q=900;w=86400, "burst";q=100;w=60 | ratelimit: "burst";r=50;t=30 | ratelimit: "day";r=7;t=60`,
			"requests 50/100 1m0s 30s±1s stepped; requests 7/900 24h0m0s 1m0s±1s stepped",
		},
		"IETF's other units": {
			`ratelimit-policy: "c";q=8;qu="concurrent-requests", "b";q=99;qu="content-bytes" | ratelimit: "b";r=0;t=5, "c";r=1`,
			"in_flight 8/8 0s 0s±0s",
		},
		"IETF, malformed":       {`ratelimit: "a";r=-1;t=5, "b";r=x, ;;`, ""},
		"IETF's earlier drafts": {"ratelimit: limit=100, remaining=50, reset=5 | ratelimit-policy: 100;w=60", "requests 50/100 1m0s 5s±1s stepped"},
		"IETF's first drafts":   {triple("ratelimit-*", "10", "3", "2"), "requests 3/10 0s 2s±1s stepped"},
	} {
		if got := describe(c.header); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func FuzzReadingsMakeSense(f *testing.F) {
	f.Add(triple("x-ratelimit-*-requests", "5", "9", "1e9") + triple("x-ratelimit-*", "NaN, 1", "Inf, 1", ","))
	f.Add(`ratelimit: "a";r=1;t=2 | anthropic-ratelimit-unified-utilization: 1 | anthropic-ratelimit-unified-5h-utilization: 9`)
	f.Fuzz(func(t *testing.T, header string) {
		for _, r := range Read(dialecttest.Header(header), now) {
			if !(r.Remaining >= 0 && (r.Limit == 0 || r.Remaining <= r.Limit)) || min(r.Window, r.Reset) < 0 {
				t.Errorf("got %+v", r)
			}
		}
	})
}
