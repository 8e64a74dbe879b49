package weirhttp_test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/weirhttp"
)

func data(lines ...string) string { return "data: " + strings.Join(lines, "\n\ndata: ") + "\n\n" }

func chatChunk(delta, reason string) string {
	return `{"choices":[{"index":0,"delta":` + delta + `,"finish_reason":` + cmp.Or(reason, "null") + "}]}"
}

func chatAnswer(content, reason string) string {
	return `{"choices":[{"message":{"role":"assistant","content":"` + content + `"},"finish_reason":"` + reason + `"}]}`
}

func document(body string) http.HandlerFunc {
	return respond(200, "content-type: application/json", body)
}

var goodStream = data(chatChunk(`{"content":"Whole."}`, ""), chatChunk("{}", `"stop"`), "[DONE]")

// backupIs makes a tiered rig's backup a server of this API that plays s.
func backupIs(api weirhttp.API, s *script) func(_, _ *weirhttp.Upstream, _ hosts) {
	return func(_, backup *weirhttp.Upstream, h hosts) { backup.API, h["backup.test"] = api, s }
}

func primaryIs(s *script) func(_, _ *weirhttp.Upstream, _ hosts) {
	return func(_, _ *weirhttp.Upstream, h hosts) { h["api.test"] = s }
}

func TestFailureUnderA200IsRetriedUnseen(t *testing.T) {
	for name, c := range map[string]struct {
		url, body string
		bad       http.HandlerFunc
	}{
		"an empty stream that says why":   {chatURL, askStreamed, events(data(chatChunk("{}", `"network_error"`), "[DONE]"))},
		"an empty stream, ending unknown": {chatURL, askStreamed, events(data(chatChunk(`{"role":"assistant"}`, `"gremlins"`), "[DONE]"))},
		"nothing but the end":             {chatURL, askStreamed, events(data("[DONE]"))},
		"null choices":                    {chatURL, ask, document(`{"id":"x","choices":null,"usage":{"completion_tokens":3}}`)},
		"no choices":                      {chatURL, ask, document(`{"choices":[]}`)},
		"half, and a known failure":       {chatURL, ask, document(chatAnswer("Half", "network_error"))},
		"a page":                          {chatURL, ask, respond(200, "content-type: text/html", "<html>Log in</html>")},
		"an empty message":                {messagesURL, ask, document(`{"type":"message","content":[],"stop_reason":null}`)},
		"a malformed call":                {geminiURL, `{"contents":[]}`, events(data(`{"candidates":[{"finishReason":"MALFORMED_FUNCTION_CALL"}]}`))},
	} {
		simulate(t, name, func(t *testing.T) {
			p := provider(t)
			again := func(w http.ResponseWriter, r *http.Request) {
				r.Body = io.NopCloser(strings.NewReader(c.body))
				p.ServeHTTP(w, r)
			}
			r := newRig(t, play(c.bad, again), weirhttp.Options{})
			got := r.post(c.url, "", c.body)
			r.expect(got, 200, "weir-attempts: 2")
			r.contains("the answer", got.body, "simulated")
			if failed, _ := r.totals(); failed != 1 {
				t.Errorf("%d failures were counted", failed)
			}
		})
	}
}

func TestDoubtfulAnswerPassesUnchangedAndIsNotCached(t *testing.T) {
	for name, c := range map[string][2]string{
		"unknown ending":   {ask, chatAnswer("Half", "gremlins")},
		"no ending":        {ask, chatAnswer("Half", "")},
		"another shape":    {ask, `{"data":{"choices":[{"message":{"content":"Hello"}}]}}`},
		"streamed":         {askStreamed, data(chatChunk(`{"content":"Half"}`, ""), chatChunk("{}", `"gremlins"`), "[DONE]")},
		"streamed failure": {askStreamed, data(chatChunk(`{"content":"Half"}`, ""), chatChunk("{}", `"network_error"`), "[DONE]")},
	} {
		simulate(t, name, func(t *testing.T) {
			first := document(c[1])
			if c[0] == askStreamed {
				first = events(c[1])
			}
			r := newTiered(t, "cache", primaryIs(play(first, respond(503, ""))))
			if got := r.post(chatURL, "", c[0]); got.body != c[1] || got.header.Get("Weir-Attempts") != "1" {
				t.Errorf("got %v and %s", got.header, got.body)
			}
			synctest.Wait()
			r.expect(r.post(chatURL, "", c[0]), 503, "")
		})
	}
}

func TestMessagesStreamIsWholeAtItsStopReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const stream = "event: content_block_delta\ndata: {}\n\nevent: message_delta\ndata: {\"delta\":{\"stop_reason\":\"end_turn\"}}\n\n"
		r := newRig(t, play(events(stream)), weirhttp.Options{})
		got := r.post(messagesURL, "", askStreamed)
		if failed, _ := r.totals(); got.body != stream || failed != 0 {
			t.Errorf("%d failures, and %s", failed, got.body)
		}
	})
}

func TestTiersHalfAnswerIsNeverFinished(t *testing.T) {
	for _, reason := range []string{`"network_error"`, `"gremlins"`, "null"} {
		simulate(t, reason, func(t *testing.T) {
			half := then(events(data(chatChunk(`{"content":"Half"}`, ""))), pause(time.Second, data(chatChunk("{}", reason), "[DONE]")))
			r := newTiered(t, "backup/spare", backupIs(weirhttp.OpenAI, play(half)))
			r.down()
			if got := r.post(messagesURL, "", askStreamed); !strings.Contains(got.body, "event: error") || strings.Contains(got.body, "end_turn") {
				t.Error(got.body)
			}
		})
	}
}

// pause writes text after a silence.
func pause(d time.Duration, text string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-time.After(d):
			_, _ = io.WriteString(w, text)
			w.(http.Flusher).Flush()
		case <-r.Context().Done():
		}
	}
}

func TestTierIsNotCommittedToUntilTheCallerHasContent(t *testing.T) {
	for name, ending := range map[string]string{
		"503": `{"error":{"code":503,"message":"overloaded"}}`, "malformed call": `{"candidates":[{"finishReason":"MALFORMED_FUNCTION_CALL"}]}`,
		"unknown": `{"candidates":[{"finishReason":"OTHER"}]}`,
	} {
		simulate(t, name, func(t *testing.T) {
			thinks := then(events(data(`{"candidates":[{"content":{"parts":[{"thought":true,"text":"Hmm."}]}}]}`)), pause(20*time.Second, data(ending)))
			answers := events(data(`{"candidates":[{"content":{"parts":[{"text":"Whole."}]},"finishReason":"STOP"}]}`))
			r := newTiered(t, "backup/first backup/second", backupIs(weirhttp.Gemini, play(thinks, answers)))
			r.down()
			got := r.post(chatURL, "", askStreamed)
			r.expect(got, 200, "weir-source: backup/second")
			if _, inFlight := r.totals(); says(got) != "Whole." || inFlight != 0 {
				t.Errorf("%d in flight, and %s", inFlight, got.body)
			}
		})
	}
}

func TestNearlyCompatibleTierIsAccepted(t *testing.T) {
	call := func(fields string) string { return chatChunk(`{"tool_calls":[{"index":0,`+fields+"}]}", "") }
	for name, c := range map[string]struct {
		body   string
		answer http.HandlerFunc
		want   string
	}{
		"JSON for a stream": {askStreamed, document(chatAnswer("Whole.", "stop")), "event: message_stop"},
		"a stream for JSON": {ask, events(goodStream), `"stop_reason":"end_turn"`},
		"a late name": {askStreamed, events(data(call(`"id":"c1"`), call(`"function":{"arguments":"{\"a\""}`),
			call(`"function":{"name":"ls","arguments":":1}"}`), chatChunk("{}", `"tool_calls"`), "[DONE]")), `"id":"c1","name":"ls"`},
		"unused fields": {ask, document(`{"choices":[{"finish_reason":"","message":{"content":"4","audio":{"id":"","data":""},` +
			`"function_call":{"name":"","arguments":""},"tool_calls":[{"id":"","function":{"name":"","arguments":""}}]}}]}`), `"text":"4"`},
		"usage in place of a reason": {askStreamed, events(data(chatChunk(`{"content":"4"}`, ""), `{"choices":[],"usage":{"completion_tokens":1}}`, "[DONE]")), "end_turn"},
		"a new filter":               {ask, document(chatAnswer("", "MODEL_ARMOR")), `"stop_reason":"refusal"`},
	} {
		simulate(t, name, func(t *testing.T) {
			r := newTiered(t, "backup/spare", backupIs(weirhttp.OpenAI, play(c.answer)))
			r.down()
			got := r.post(messagesURL, "", c.body)
			r.expect(got, 200, "weir-source: backup/spare")
			r.contains("the answer", got.body, c.want)
		})
	}
}

func refusal(status int, message string) http.HandlerFunc {
	return respond(status, "content-type: application/json", fmt.Sprintf(`{"error":{"message":%q}}`, message))
}

func TestLastingRefusalMovesOnAtOnce(t *testing.T) {
	for message, status := range map[string]int{
		"You're out of extra usage. Add more at claude.ai/settings/usage.":                  400,
		"Your quota for this billing cycle is used up":                                      403,
		"Insufficient balance or no resource package. Please recharge.":                     429,
		"contract_spend_limit_reached":                                                      429,
		"Usage limit reached for 5 hour. Your limit will reset at 2026-08-19 18:00:00":      429,
		"The input (40000 tokens) is longer than the model's context length (32768 tokens)": 400,
		"The model m does not exist":                                                        404,
		"Retired":                                                                           410,
		"Not available in your region":                                                      403,
		"No available channel for this group":                                               400,
		"No instances are currently available":                                              400,
		"Access denied. The text of a model's name is case-sensitive":                       403,
		"out of juice": 418,
	} {
		simulate(t, message, func(t *testing.T) {
			s := play(refusal(status, message))
			r := newTiered(t, "backup/spare", primaryIs(s), func(primary, _ *weirhttp.Upstream, _ hosts) {
				primary.Errors.Spent = []*regexp.Regexp{regexp.MustCompile("out of juice")}
			})
			got := r.post(chatURL, "", ask)
			r.expect(got, 200, "weir-source: backup/spare | weir-waited: 0")
			r.contains("the reason", reasons(got), message)
		})
	}
}

func TestCallersOwnFaultEndsWhereItIs(t *testing.T) {
	for message, status := range map[string]int{
		"Insufficient balance":                                          401,
		"messages: roles must alternate":                                400,
		"thinking.budget_tokens exceeds max_tokens":                     400,
		"No tool output found for function call c1":                     400,
		"The prompt has prohibited words":                               403,
		"输入包含敏感信息":                                                      403,
		"Your input was flagged by moderation":                          403,
		"The security token included in the request is expired":         403,
		"Invalid 'tools[0].name': string too long. Expected at most 64": 400,
	} {
		simulate(t, message, func(t *testing.T) {
			r := newTiered(t, "backup/spare", primaryIs(play(refusal(status, message))))
			r.expect(r.post(chatURL, "", ask), status, "weir-attempts: 1")
		})
	}
}

func TestSlowFailureMovesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := play(func(http.ResponseWriter, *http.Request) {
			time.Sleep(2 * time.Minute)
			panic(http.ErrAbortHandler)
		})
		r := newTiered(t, "backup/spare", primaryIs(s))
		r.expect(r.post(chatURL, "", ask), 200, "weir-source: backup/spare | weir-attempts: 2")
	})
}

func TestRequestThatOnlyItsPrimaryCanServeGoesToNoTier(t *testing.T) {
	for name, c := range map[string][2]string{
		"a thread":       {messagesURL, `{"thread":{"type":"continue","previous_message_id":"msg_0"},` + ask[1:]},
		"a continuation": {geminiURL, `{"continuationToken":"t","contents":[{"parts":[{"text":"hi"}]}]}`},
		"unknown state":  {chatURL, `{"memory":{"store_id":"s1"},` + ask[1:]},
		"a warm-up":      {messagesURL, strings.Replace(ask, "99", "0", 1)},
	} {
		simulate(t, name, func(t *testing.T) {
			r := newTiered(t, "backup/spare")
			r.down()
			if r.expect(r.post(c[0], "", c[1]), 503, ""); r.backup.Stats().Calls != 0 {
				t.Error("the tier was called")
			}
		})
	}
}

func TestEveryAgentGetsTheProvidersSignalToStop(t *testing.T) {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	reset := strconv.FormatInt(start.Add(72*time.Hour).Unix(), 10)
	for name, c := range map[string]struct {
		url, header          string
		refusal              http.HandlerFunc
		wantHeader, wantBody string
	}{
		"Claude Code": {
			messagesURL, "user-agent: claude-cli/2 | authorization: Bearer sk-ant-oat01-made-up",
			respond(429, "anthropic-ratelimit-unified-status: rejected | x-should-retry: false | anthropic-ratelimit-unified-reset: "+reset, `{"error":{"type":"rate_limit_error"}}`),
			"anthropic-ratelimit-unified-status: rejected | x-should-retry: false | anthropic-ratelimit-unified-reset: " + reset, "rate_limit_error",
		},
		"Codex": {
			responsesURL, "user-agent: codex_exec/1 | chatgpt-account-id: a",
			respond(429, "", `{"error":{"type":"usage_limit_reached","resets_at":`+reset+"}}"), "", `"resets_at":` + reset,
		},
		"no credit": {chatURL, callersKey, respond(429, "", `{"error":{"type":"insufficient_quota"}}`), "", `"type":"insufficient_quota"`},
	} {
		simulate(t, name, func(t *testing.T) {
			time.Sleep(time.Until(start)) // The simulated clock begins before Unix times were long enough to recognise.
			s := play(c.refusal)
			r := newRig(t, s, weirhttp.Options{})
			// A second Transport stands for another process, which has not seen the refusal.
			other, err := weirhttp.New(r.weir, weirhttp.Options{Base: serve(t, s), Upstreams: []weirhttp.Upstream{{Name: "api", URL: "http://api.test", API: weirhttp.OpenAI}}})
			if err != nil {
				t.Fatal(err)
			}
			for _, r.entry = range []http.RoundTripper{r.transport, r.transport, r.transport, r.transport, other} {
				got := r.post(c.url, c.header, ask)
				r.expect(got, 429, c.wantHeader)
				r.contains("the refusal", got.body, c.wantBody)
			}
			if s.count() > 3 {
				t.Errorf("%d calls reached the provider", s.count())
			}
		})
	}
}

func TestModelThatHasGoneRaisesAnAlarm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTiered(t, "backup/spare", primaryIs(play(ok, refusal(404, "The model m does not exist"))))
		for range 20 {
			r.expect(r.post(chatURL, "", ask), 200, "")
			time.Sleep(10 * time.Second)
		}
		if alarms := fmt.Sprint(r.weir.Status().Alarms); !strings.Contains(alarms, "api/m") {
			t.Errorf("the alarms are %s", alarms)
		}
	})
}
