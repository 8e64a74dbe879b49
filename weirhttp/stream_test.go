package weirhttp_test

import (
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testkit/dialecttest"
	"github.com/weir/weir/weirhttp"
	"github.com/weir/weir/weirtest"
)

const (
	chatOpen   = `data: {"choices":[{"delta":{"role":"assistant"}}]}` + "\n\n"
	chatText   = `data: {"choices":[{"delta":{"content":"a"}}]}` + "\n\n"
	chatFinish = `data: {"choices":[{"delta":{},"finish_reason":"stop"}]}` + "\n\n"
	chatEnd    = chatFinish + "data: [DONE]\n\n"
)

// format is a streamed request, and the marks of its answer.
type format struct{ name, url, body, final, failure, ping string }

var formats = []format{
	{"chat", chatURL, askStreamed, "[DONE]", `data: {"error":{`, ": keep-alive\n\n"},
	{"responses", responsesURL, `{"model":"m","stream":true,"input":"hi"}`, "event: response.completed", "event: error\n", "event: keepalive\n"},
	{"messages", messagesURL, askStreamed, "event: message_stop", "event: error\n", "event: ping\n"},
	{"gemini", geminiURL, `{"contents":[{"role":"user","parts":[{"text":"hi"}]}]}`, "finishReason", `{"error":{`, "data: {}\r\n\r\n"},
}

func (f format) isOneAnswer(body string) bool {
	return strings.Count(body, f.final) == 1 && !strings.Contains(body, f.failure)
}

// eachBreak runs test for each format and each way to break it at a point.
func eachBreak(t *testing.T, at weirtest.Point, test func(*testing.T, format, *weirtest.Provider)) {
	for _, f := range formats {
		for name, effect := range map[string]weirtest.Effect{
			"error": weirtest.ErrorEvent(at), "cut": weirtest.Cut(at), "closed": weirtest.CloseEarly(at), "stalled": weirtest.Stall(at, 0),
		} {
			simulate(t, f.name+"/"+name, func(t *testing.T) { test(t, f, provider(t, weirtest.Fault{Effect: effect, Count: 1})) })
		}
	}
}

func TestBreakBeforeContentIsRetriedUnseen(t *testing.T) {
	eachBreak(t, weirtest.BeforeContent, func(t *testing.T, f format, p *weirtest.Provider) {
		r := newRig(t, p, with(weirhttp.Upstream{Timeouts: weirhttp.Timeouts{Idle: time.Minute}}))
		got := r.post(f.url, "", f.body)
		if r.expect(got, 200, "weir-attempts: 2"); !f.isOneAnswer(got.body) || strings.Count(got.body, "event: message_start") > 1 {
			t.Error(got.body)
		}
	})
}

func TestBreakAfterContentEndsInAnErrorAndIsCounted(t *testing.T) {
	eachBreak(t, weirtest.AfterContent, func(t *testing.T, f format, p *weirtest.Provider) {
		r := newRig(t, p, weirhttp.Options{}).throughGateway("api")
		got := r.post(f.url, "", f.body)
		r.expect(got, 200, "weir-attempts: 1")
		if !strings.Contains(got.body, `"error"`) || strings.Contains(got.body, f.final) {
			t.Error(got.body)
		}
		if failed, inFlight := r.totals(); failed != 1 || inFlight != 0 || p.Stats().Calls != 1 {
			t.Errorf("%d failed, %d in flight, %d sent", failed, inFlight, p.Stats().Calls)
		}
	})
}

func TestBreakInTheSameReadAsContentIsStillAfterIt(t *testing.T) {
	for name, end := range map[string]string{"closed": "", "error": `data: {"error":{"code":503}}` + "\n\n"} {
		simulate(t, name, func(t *testing.T) {
			r := newRig(t, play(respond(200, "content-type: text/event-stream", chatText+end)), weirhttp.Options{})
			got := r.post(chatURL, "", askStreamed)
			if r.expect(got, 200, "weir-attempts: 1"); !strings.HasPrefix(got.body, chatText+`data: {"error"`) {
				t.Error(got.body)
			}
		})
	}
}

func TestBreakIsWordedSoThatOpencodeAsksAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, play(respond(200, "content-type: text/event-stream", chatText)), weirhttp.Options{})
		if got := r.post(chatURL, "", askStreamed); !strings.Contains(got.body, "Try again later") {
			t.Error(got.body)
		}
	})
}

func TestWholeRescuesABreakAfterContent(t *testing.T) {
	eachBreak(t, weirtest.AfterContent, func(t *testing.T, f format, p *weirtest.Provider) {
		r := newRig(t, p, with(weirhttp.Upstream{Stream: weirhttp.Whole}))
		got := r.post(f.url, "", f.body)
		if r.expect(got, 200, ""); !f.isOneAnswer(got.body) || p.Stats().Calls != 2 {
			t.Error(got.body)
		}
	})
}

func TestFinishedStreamIsDeliveredDespiteItsFlaws(t *testing.T) {
	for name, c := range map[string]struct {
		stream, extra string
		end           http.HandlerFunc
	}{
		"no [DONE]":           {chatText + chatFinish, "", then()},
		"reset before [DONE]": {chatText + chatFinish, "data: [DO", drop},
		"no last blank line":  {chatText + "data: [DONE]", "", then()},
		"a malformed chunk":   {chatText + "data: {\"error\n\n" + chatEnd, "", then()},
		"never closed":        {chatText + chatEnd, "", hang},
	} {
		simulate(t, name, func(t *testing.T) {
			r, start := newRig(t, play(then(events(c.stream, c.extra), c.end)), weirhttp.Options{}), time.Now()
			got := r.post(chatURL, "", askStreamed)
			r.expect(got, 200, "weir-attempts: 1")
			if failed, _ := r.totals(); got.body != c.stream || failed != 0 || time.Since(start) > time.Second {
				t.Errorf("got %q after %v; %d failed", got.body, time.Since(start), failed)
			}
		})
	}
}

func TestAzuresErrorAfterItsNullFailureIsTheOneRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := play(events(
			`data: {"type":"response.failed","response":{"error":null}}`+"\n\n",
			`data: {"type":"error","error":{"code":"rate_limit_exceeded","message":"Please retry after 20 seconds."}}`+"\n\n",
		), events(`data: {"type":"response.completed"}`+"\n\n"))
		r := newRig(t, s, weirhttp.Options{})
		got := r.post(responsesURL, "", askStreamed)
		if r.expect(got, 200, "weir-attempts: 2"); waited(got) < 20*time.Second {
			t.Errorf("waited %v", waited(got))
		}
	})
}

func TestCallersFaultInsideAStreamPassesAsItCame(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const stream = chatOpen + `data: {"error":{"code":"content_filter"}}` + "\n\ndata: [DONE]\n\n"
		r := newRig(t, play(events(stream)), weirhttp.Options{})
		got := r.post(chatURL, "", askStreamed)
		if r.expect(got, 200, "weir-attempts: 1"); got.body != stream {
			t.Error(got.body)
		}
	})
}

func TestStreamThatNeverHasContentIsAnHTTPError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, play(events(chatOpen)), weirhttp.Options{})
		r.expect(r.post(chatURL, "", askStreamed), 502, "weir-error: upstream_failed | weir-attempts: 5")
	})
}

func TestOllamasOwnStreamIsGuarded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const header, line = "content-type: application/x-ndjson", `{"message":{"content":"a"},"done":false}` + "\n"
		r := newRig(t, play(respond(200, header, `{"error":"busy"}`), respond(200, header, line, "{")), weirhttp.Options{})
		got := r.post("http://api.test/api/chat", "", ask)
		if r.expect(got, 200, "weir-attempts: 2"); !strings.HasPrefix(got.body, line+`{"error":"weir`) {
			t.Error(got.body)
		}
	})
}

func TestEndlessEventIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, play(then(events(chatText, strings.Repeat("x", 33<<20)), hang)), weirhttp.Options{})
		got := r.post(chatURL, "", askStreamed)
		if !strings.HasPrefix(got.body, chatText+`data: {"error"`) || !strings.Contains(got.body, "32 MiB") {
			t.Errorf("got %.200q", got.body)
		}
	})
}

func TestNoEventIsDelayedEvenIfCompressed(t *testing.T) {
	for _, coding := range append(codings, "identity") {
		simulate(t, coding, func(t *testing.T) {
			r := newRig(t, play(then(respond(200, "content-encoding: "+coding), func(w http.ResponseWriter, _ *http.Request) {
				out, flush := io.Writer(w), func() error { return nil }
				if coding != "identity" {
					c := newCompressor(coding, w)
					out, flush = c, c.Flush
				}
				for range 3 {
					_, _ = io.WriteString(out, chatText)
					_ = flush()
					w.(http.Flusher).Flush()
					time.Sleep(time.Second)
				}
			})), weirhttp.Options{}).throughGateway("api")
			start := time.Now()
			resp, err := r.entry.RoundTrip(r.request(t.Context(), "POST", chatURL, "", askStreamed))
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()
			event := make([]byte, len(chatText))
			for i := range 3 {
				if _, err := io.ReadFull(resp.Body, event); string(event) != chatText || time.Since(start) != time.Duration(i)*time.Second {
					t.Fatalf("got %q and %v after %v", event, err, time.Since(start))
				}
			}
			if rest, _ := io.ReadAll(resp.Body); !strings.Contains(string(rest), `{"error"`) || resp.Header.Get("Content-Encoding") != "" {
				t.Errorf("ended in %q", rest)
			}
		})
	}
}

func TestUsageIsSettledAsItPasses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const usage = `data: {"choices":[],"usage":{"prompt_tokens":20,"completion_tokens":5000}}` + "\n\n"
		limits := weir.Limits{Tokens: weir.Rate{N: 6000, Per: time.Hour}}
		r := newRig(t, play(events(chatText, chatFinish, usage)), with(weirhttp.Upstream{Policy: weir.Policy{Limits: limits}}))
		r.post(chatURL, "", askStreamed)
		if got := r.weir.Status().Dependencies[0].Limits; len(got) != 1 || got[0].Remaining != 6000-5020 {
			t.Errorf("got %+v", got)
		}
	})
}

// replay is a transport that answers with a stream, in reads of random sizes.
type replay struct {
	stream string
	end    error
	most   int
	random *rand.Rand
}

func (r *replay) RoundTrip(*http.Request) (*http.Response, error) {
	body := *r
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, ContentLength: -1, Body: io.NopCloser(&body)}, nil
}

func (r *replay) Read(p []byte) (int, error) {
	if r.stream == "" {
		return 0, r.end
	}
	n := copy(p, r.stream[:min(len(r.stream), 1+r.random.IntN(r.most))])
	r.stream = r.stream[n:]
	return n, nil
}

// eachRecordedStream runs test on a rig whose circuit never opens.
func eachRecordedStream(t *testing.T, test func(*rig, dialecttest.Exchange, *replay)) {
	for _, e := range dialecttest.Recordings(t) {
		if !e.IsStream() {
			continue
		}
		simulate(t, e.Name, func(t *testing.T) {
			base := &replay{stream: e.Body, end: io.EOF, most: 4096, random: rand.New(rand.NewPCG(1, 2))}
			o := with(weirhttp.Upstream{Policy: weir.Policy{
				Retry: weir.Retry{Attempts: 1}, Breaker: weir.Breaker{Failures: weir.Off, Ratio: weir.Off},
			}})
			o.Base, e.URL = base, overHTTP(e.URL)
			test(newRig(t, nil, o), e, base)
		})
	}
}

func TestRecordedStreamsPassHoweverTheyAreSplit(t *testing.T) {
	eachRecordedStream(t, func(r *rig, e dialecttest.Exchange, base *replay) {
		for _, base.most = range []int{1, 7, 300, 1 << 20} {
			if got := r.post(e.URL, "", e.Request); got.body != e.Body || got.err != nil {
				r.Errorf("in reads of up to %d bytes: got %v and %.200q", base.most, got.err, got.body)
			}
		}
	})
}

func TestRecordedStreamsNeverLookCompleteWhenCut(t *testing.T) {
	final := regexp.MustCompile(`(?:"finish_reason": ?"|"finishReason"|"stop_reason":"|"type":"response.completed").*\}`)
	eachRecordedStream(t, func(r *rig, e dialecttest.Exchange, base *replay) {
		end := final.FindStringIndex(e.Body)[1]
		cuts := []int{0, end - 1}
		for _, at := range regexp.MustCompile(`\n\r?\n`).FindAllStringIndex(e.Body[:end], -1) {
			cuts = append(cuts, at[1], base.random.IntN(end))
		}
		for i, cut := range cuts {
			base.stream, base.end = e.Body[:cut], []error{io.EOF, io.EOF, io.ErrUnexpectedEOF}[i%3]
			got := r.post(e.URL, "", e.Request)
			if got.status == http.StatusBadGateway {
				continue
			}
			own := strings.Index(got.body, "weir: ")
			passed := got.body[:strings.LastIndexByte(got.body[:max(own, 0)], '\n')+1]
			passed = strings.TrimSuffix(passed, "event: error\n")
			wholeEvents := strings.HasSuffix(passed, "\n\n") || strings.HasSuffix(passed, "\r\n\r\n")
			if own < 0 || !wholeEvents || !strings.HasPrefix(e.Body, passed) {
				r.Fatalf("cut at %d, it ends in %q", cut, got.body[max(len(got.body)-400, 0):])
			}
		}
	})
}

func TestSilentStreamsOpenTheCircuitAndKeepRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pause := func(http.ResponseWriter, *http.Request) { time.Sleep(2 * time.Minute) }
		r := newRig(t, play(then(events(chatText), pause, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, chatEnd)
		})), weirhttp.Options{})
		var streams sync.WaitGroup
		for range 8 {
			time.Sleep(130 * time.Millisecond) // between the engine's heartbeats
			streams.Go(func() {
				if got := r.post(chatURL, "", askStreamed); !strings.HasSuffix(got.body, chatEnd) {
					t.Errorf("got %q", got.body)
				}
			})
		}
		time.Sleep(90 * time.Second)
		if d := r.weir.Status().Dependencies[0]; d.Trips == 0 {
			t.Errorf("the circuit is %s", d.Circuit)
		}
		streams.Wait()
	})
}

func TestHalfAToolCallIsNeverRestartedInTheSameStream(t *testing.T) {
	const half = `data: {"choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"id":"a","function":{"name":"run","arguments":"{\"cmd\":\"rm"}}]}}]}` + "\n\n"
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, play(then(events(half), drop), ok), weirhttp.Options{})
		got := r.post(chatURL, "", askStreamed)
		if r.expect(got, 200, "weir-attempts: 1"); !strings.HasPrefix(got.body, half+`data: {"error"`) || strings.Contains(got.body, "[DONE]") {
			t.Error(got.body)
		}
	})
}
