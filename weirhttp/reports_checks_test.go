package weirhttp_test

import (
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/weirhttp"
)

// This file holds the checks that the tests of reported replies apply, one for each outcome that can be right.

// movesOn checks that the primary's reply sends the call to the tier at once.
func movesOn(reply http.HandlerFunc) func(*testing.T) {
	return func(t *testing.T) {
		r := newTiered(t, "backup/spare", primaryIs(play(reply)))
		r.expect(r.post(chatURL, "", ask), 200, "weir-source: backup/spare | weir-attempts: 2 | weir-waited: 0")
	}
}

// reachesTheTier checks that the tier answers, with or without retries of the primary.
func reachesTheTier(reply http.HandlerFunc) func(*testing.T) {
	return func(t *testing.T) {
		r := newTiered(t, "backup/spare", primaryIs(play(reply)))
		r.expect(r.post(chatURL, "", ask), 200, "weir-source: backup/spare")
	}
}

// isReturned checks that the caller gets the primary's reply, though there is a tier.
func isReturned(status int, body string) func(*testing.T) {
	return func(t *testing.T) {
		r := newTiered(t, "backup/spare", primaryIs(play(respond(status, "", body))))
		got := r.post(chatURL, "", ask)
		if r.expect(got, status, "weir-attempts: 1"); got.body != body {
			t.Errorf("got %s", got.body)
		}
	}
}

// blames checks a 400 that objects to a parameter. It is returned if the request has that member.
// Otherwise the fault is the server's, and the tier answers, even if a tool's schema has the name.
func blames(body, member string) func(*testing.T) {
	return func(t *testing.T) {
		r := newTiered(t, "backup/spare", primaryIs(play(respond(400, "", body))))
		name, _, _ := strings.Cut(member, ":")
		tool := `"tools":[{"type":"function","function":{"name":"ask","parameters":{"type":"object","properties":{` + name + `:{"type":"string"}}}}}]`
		r.expect(r.post(chatURL, "", "{"+member+","+ask[1:]), 400, "weir-attempts: 1")
		r.expect(r.post(chatURL, "", "{"+tool+","+ask[1:]), 200, "weir-source: backup/spare")
	}
}

// isRetried checks that the caller sees only the answer that follows the reply.
func isRetried(reply http.HandlerFunc) func(*testing.T) {
	return func(t *testing.T) {
		r := newRig(t, play(reply, events(goodStream)), weirhttp.Options{})
		if got := r.post(chatURL, "", askStreamed); got.body != goodStream {
			t.Errorf("got %d %s", got.status, got.body)
		}
	}
}

// isMended checks that a request with these members is answered by a tier
// that gives reply to whatever matches the pattern.
func isMended(url, members, pattern string, reply http.HandlerFunc) func(*testing.T) {
	return isMendedIf(url, members, regexp.MustCompile(pattern).MatchString, reply)
}

func isMendedIf(url, members string, refuses func(string) bool, reply http.HandlerFunc) func(*testing.T) {
	return func(t *testing.T) {
		r := newTiered(t, "backup/spare", refusing(weirhttp.OpenAI, refuses, reply))
		r.down()
		r.expect(r.post(url, "", `{"model":"m",`+members+"}"), 200, "weir-source: backup/spare")
	}
}

// isTranslated checks what a caller of Messages reads from a tier's reply.
func isTranslated(reply http.HandlerFunc, want string) func(*testing.T) {
	return func(t *testing.T) {
		if got := readAsMessages(t, reply); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// isNotFinished checks that a tier's half answer with this ending is an error or a cap.
func isNotFinished(ending string) func(*testing.T) {
	return func(t *testing.T) {
		// The pause lets the caller have the content. Without it, the answer is dropped unseen.
		pause := func(http.ResponseWriter, *http.Request) { time.Sleep(time.Second) }
		end := func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, data(chatChunk("{}", `"`+ending+`"`), "[DONE]"))
		}
		got := readAsMessages(t, then(events(data(chatChunk(`{"content":"Some."}`, ""))), pause, end))
		if got != "Some. error" && got != "Some. max_tokens" {
			t.Errorf("got %q", got)
		}
	}
}

// readAsMessages streams a Chat Completions tier's reply to a caller of Messages, and
// returns the text and the tool calls, then a space and the stop reason or "error".
func readAsMessages(t *testing.T, reply http.HandlerFunc) string {
	r := newTiered(t, "backup/spare", backupIs(weirhttp.OpenAI, play(reply)))
	r.down()
	var read strings.Builder
	for line := range strings.Lines(r.post(messagesURL, "", askStreamed).body) {
		event := gjson.Parse(strings.TrimPrefix(line, "data: "))
		read.WriteString(event.Get("content_block.name").Str + event.Get("delta.text").Str + event.Get("delta.partial_json").Str)
		if reason := event.Get("delta.stop_reason").Str; reason != "" {
			read.WriteString(" " + reason)
		} else if event.Get("type").Str == "error" {
			read.WriteString(" error")
		}
	}
	return read.String()
}

// callChunk returns a chunk with one fragment of a tool call.
func callChunk(call string) string { return chatChunk(`{"tool_calls":[`+call+`]}`, "") }

// calls returns a stream of these fragments of tool calls, which ends properly.
func calls(fragments ...string) http.HandlerFunc {
	var chunks []string
	for _, fragment := range fragments {
		chunks = append(chunks, callChunk(fragment))
	}
	return events(data(append(chunks, chatChunk("{}", `"tool_calls"`), "[DONE]")...))
}

// isRetriedAsMessages is isRetried for an error event in a stream of Messages.
func isRetriedAsMessages(event string) func(*testing.T) {
	return func(t *testing.T) {
		good := "event: message_delta\n" + data(`{"type":"message_delta","delta":{"stop_reason":"end_turn"}}`)
		r := newRig(t, play(events("event: error\n"+data(event)), events(good)), weirhttp.Options{})
		if got := r.post(messagesURL, "", askStreamed); got.body != good {
			t.Errorf("got %d %s", got.status, got.body)
		}
	}
}

// passesUnchanged checks that the caller gets the primary's stream as it came, in one attempt.
func passesUnchanged(stream string) func(*testing.T) {
	return func(t *testing.T) {
		r := newRig(t, play(events(stream)), weirhttp.Options{})
		got := r.post(chatURL, "", askStreamed)
		if r.expect(got, 200, "weir-attempts: 1"); got.body != stream {
			t.Errorf("got %s", got.body)
		}
	}
}

// bedrockRefusal is a 400 as Amazon Bedrock writes it.
func bedrockRefusal(message string) http.HandlerFunc {
	return respond(400, "x-amzn-errortype: ValidationException", `{"message":"`+message+`"}`)
}
