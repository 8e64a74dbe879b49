package mcp

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/policy"
)

func classified(p Patterns, text, arguments string, effect Effect) policy.Result {
	return p.classify(&jsonrpc.Response{Result: []byte(errorResult(text))}, gjson.Parse(arguments), effect).Result
}

func TestRefusalsAreThrottlesEvenForAWrite(t *testing.T) {
	for _, text := range []string{
		"Rate limit exceeded", "Error: Rate limit exceeded", "rate limited", "429", "HTTP 429: slow down", "Too Many Requests",
		"Error: Brave API error: 429 Too Many Requests\n{\"type\":\"ErrorResponse\"}",
		"Error executing tool send_mail: rate limit reached, try later",
		"Tavily API error: Request failed with status code 429",
		"GitHub API rate limit exceeded for user ID 1.",
		"You have exceeded a secondary rate limit.",
		"{\n  \"ok\": false,\n  \"error\": \"ratelimited\"\n}",
		"ThrottlingException: Rate exceeded",
	} {
		equal(t, text, classified(Patterns{}, text, "{}", Write).Outcome, policy.Throttled)
	}
}

func TestThrottleAfterPartialWorkRepeatsOnlyARead(t *testing.T) {
	for _, text := range []string{
		"Created issue 12, but adding its labels failed: rate limit exceeded",
		"Sent 3 of 5: 429 Too Many Requests",
		"Pushed. Then rate limit exceeded",
		"Partial failure: rate limit exceeded after 40 rows",
	} {
		equal(t, text, classified(Patterns{}, text, "{}", ReadOnly).Outcome, policy.Throttled)
		equal(t, text, classified(Patterns{}, text, "{}", Write).Outcome, policy.Failed)
	}
}

func TestOutagesAreFailures(t *testing.T) {
	for _, text := range []string{
		"503 Service Unavailable", "Error: fetch failed", "connect ECONNREFUSED 127.0.0.1:5432", "Request failed with status code 502",
		"upstream timed out", "The weather service is down", "Internal Server Error", "dial tcp: lookup api: no such host",
	} {
		equal(t, text, classified(Patterns{}, text, `{"city":"Oslo"}`, ReadOnly).Outcome, policy.Failed)
	}
	equal(t, "a plan's end", classified(Patterns{}, "Monthly quota exceeded", "{}", ReadOnly).Outcome, policy.Spent)
}

func TestCallersOwnErrorsAreLeftAlone(t *testing.T) {
	for text, arguments := range map[string]string{
		"Issue 429 is locked":                                            "{}",
		"Unexpected token on line 503":                                   "{}",
		"count must be at most 500":                                      "{}",
		"Invalid arguments: rate_limit exceeded its maximum":             "{}",
		"ENOENT: no such file, open 'service unavailable.md'":            "{}",
		"2 tests did not pass\nconnection refused in TestDial":           "{}",
		"Command failed: curl: (7) Connection refused":                   "{}",
		"No results for Too Many Requests":                               `{"q":{"any":["too many requests"]}}`,
		"Nothing matches ECONNREFUSED":                                   `{"pattern":"ECONNREFUSED"}`,
		"fetch failed":                                                   `{"url":"https://gone.example/"}`,
		"Access denied: /tmp/bad gateway":                                `{"path":"../bad gateway"}`,
		"https://busy.example/a answered 429 Too Many Requests":          `{"url":"https://busy.example/a"}`,
		"Could not match:" + strings.Repeat(" x", 200) + " rate limited": "{}",
		"401 Unauthorized":                                               "{}",
	} {
		equal(t, text, classified(Patterns{}, text, arguments, ReadOnly).Outcome, policy.CallersFault)
	}
	success := &jsonrpc.Response{Result: []byte(textResult("429 Too Many Requests"))}
	equal(t, "a success", new(Patterns).classify(success, gjson.Result{}, ReadOnly).Outcome, policy.OK)
}

func TestProtocolErrorsAreReadByTheSameRules(t *testing.T) {
	for e, want := range map[*jsonrpc.Error]policy.Outcome{
		{Code: jsonrpc.CodeInvalidParams, Message: "service unavailable"}: policy.CallersFault,
		{Code: jsonrpc.CodeInternalError, Message: "city is required"}:    policy.CallersFault,
		{Code: jsonrpc.CodeInternalError, Message: "Internal error"}:      policy.Failed,
		{Code: -32000, Message: "Rate limit exceeded"}:                    policy.Throttled,
		{Code: 429, Message: "no"}:                                        policy.Throttled,
	} {
		equal(t, e.Message, new(Patterns).classify(&jsonrpc.Response{Error: e}, gjson.Result{}, Write).Outcome, want)
	}
}

func TestWaitIsReadFromTheText(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"Please try again in 1m30s.":  90 * time.Second,
		"Retry-After: 7":              7 * time.Second,
		"(retry after 2 seconds)":     2 * time.Second,
		`{"retryAfterMs":250}`:        250 * time.Millisecond,
		`{"retry_after_seconds":1.5}`: 1500 * time.Millisecond,
		"Please wait 5 seconds":       5 * time.Second,
		"wait 3 more turns":           0,
	} {
		equal(t, text, classified(Patterns{}, "Rate limit exceeded. "+text, "{}", ReadOnly).Hint, want)
	}
}

func TestServersOwnPatternsReplaceTheBuiltIn(t *testing.T) {
	p := Patterns{
		Throttled:   []*regexp.Regexp{regexp.MustCompile(`easy there`)},
		Unavailable: []*regexp.Regexp{},
		Ignore:      []*regexp.Regexp{regexp.MustCompile(`^quoted`)},
	}
	for text, want := range map[string]policy.Outcome{
		"Whoa,\neasy there": policy.Throttled, "quoted: easy there": policy.CallersFault,
		"rate limit exceeded": policy.CallersFault, "bad gateway": policy.CallersFault,
	} {
		equal(t, text, classified(p, text, "{}", Write).Outcome, want)
	}
}

func FuzzOnlyAnErrorCountsAgainstAServer(f *testing.F) {
	f.Add(errorResult("Rate limit exceeded, try again in 20s"), `{"q":["https://a.example/x"]}`)
	f.Add(`{"content":[{"type":"text","text":"status 503"}]}`, `{}`)
	f.Add(errorResult("status 503"), strings.Repeat("[", 1<<20))
	f.Fuzz(func(t *testing.T, result, arguments string) {
		reply := new(Patterns).classify(&jsonrpc.Response{Result: []byte(result)}, gjson.Parse(arguments), Write)
		if reply.Hint < 0 || reply.Hint > policy.Forever || reply.Outcome.IsError() && !gjson.Get(result, "isError").Bool() {
			t.Errorf("got %+v", reply)
		}
	})
}
