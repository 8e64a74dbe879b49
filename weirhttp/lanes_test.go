package weirhttp_test

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/weir/weir/weirhttp"
)

// One caller's refusal must not stop calls that the provider would have served.
func TestRefusalHoldsOnlyTheCallsThatShareItsLimit(t *testing.T) {
	type call struct{ method, url, header, body string }
	const (
		api      = "http://api.test/v1/"
		noCredit = `{"error":{"type":"insufficient_quota","code":"project_spend_limit_exceeded"}}`
		form     = "--b\r\nContent-Disposition: form-data; name=\"model\"\r\n\r\nwhisper\r\n--b--\r\n"
	)
	throttle := respond(429, "retry-after: 500", "")
	chat, images := call{"POST", chatURL, callersKey, ask}, call{"POST", api + "images/generations", callersKey, `{"prompt":"a cat"}`}
	for name, c := range map[string]struct {
		refusal        http.HandlerFunc
		refused, other call
		source         string
	}{
		"one large request": {
			respond(402, "", `{"error":{"code":402,"message":"This request requires more credits, or fewer max_tokens. You requested up to 64000 tokens, but can only afford 900."}}`),
			chat, chat, "api/m",
		},
		"DashScope's throttle": {
			respond(429, "retry-after: 500", `{"error":{"code":"insufficient_quota","message":"Allocated quota exceeded, please increase your quota limit."}}`),
			chat, call{"POST", chatURL, callersKey, strings.Replace(ask, `"m"`, `"n"`, 1)}, "api/m",
		},
		"a project": {
			respond(429, "", noCredit), call{"POST", chatURL, callersKey + " | openai-project: a", ask}, call{"POST", chatURL, callersKey + " | openai-project: b", ask}, "api/m",
		},
		"a user's profile": {
			respond(429, "", noCredit), call{"POST", messagesURL, callersKey + " | anthropic-user-profile-id: a", ask}, call{"POST", messagesURL, callersKey, ask}, "api/m",
		},
		"fast mode":     {throttle, call{"POST", messagesURL, callersKey, `{"speed":"fast",` + ask[1:]}, call{"POST", messagesURL, callersKey, ask}, "api/m (fast)"},
		"moderations":   {throttle, images, call{"POST", api + "moderations", callersKey, `{"input":"hi"}`}, "api/images"},
		"batch polls":   {throttle, images, call{"GET", api + "batches/b", callersKey, ""}, "api/images"},
		"transcription": {throttle, call{"POST", api + "audio/transcriptions", callersKey + " | content-type: multipart/form-data; boundary=b", form}, images, "api/whisper"},
		"interactions": {
			throttle, call{"POST", "http://api.test/v1beta/interactions", callersKey, `{"model":"g","input":"hi"}`},
			call{"POST", "http://api.test/v1beta/interactions", callersKey, `{"model":"h","input":"hi"}`}, "api/g",
		},
	} {
		simulate(t, name, func(t *testing.T) {
			r := newRig(t, play(c.refusal, ok), weirhttp.Options{})
			send := func(c call) reply { return r.send(r.request(t.Context(), c.method, c.url, c.header, c.body)) }
			if got := send(c.refused); got.status < 400 || got.header.Get("Weir-Source") != c.source {
				t.Errorf("got %d from %s", got.status, got.header.Get("Weir-Source"))
			}
			r.expect(send(c.other), 200, "weir-waited: 0")
		})
	}
}

func TestMediaAndInteractionsAreRetriedAndCounted(t *testing.T) {
	const usage = `"usage":{"input_tokens":3,"output_tokens":7,"total_input_tokens":3,"total_output_tokens":7}`
	for name, c := range map[string]struct {
		url, body string
		answer    http.HandlerFunc
		output    uint64
	}{
		"image":       {"/v1/images/generations", `{"model":"i"}`, respond(200, "content-type: application/json", `{"data":[],`+usage+"}"), 7},
		"speech":      {"/v1/audio/speech", `{"model":"s"}`, respond(200, "content-type: audio/mpeg", "ID3", "sound"), 0},
		"interaction": {"/v1beta/interactions", `{"model":"g"}`, respond(200, "content-type: application/json", `{"status":"completed",`+usage+"}"), 7},
		"streamed interaction": {"/v1beta/interactions", `{"model":"g","stream":true}`, events(
			"event: step.delta\ndata: {}\n\n", "event: interaction.completed\ndata: {\"interaction\":{"+usage+"}}\n\n", "event: done\ndata: [DONE]\n\n"), 7},
	} {
		simulate(t, name, func(t *testing.T) {
			r := newRig(t, play(respond(500, ""), c.answer), weirhttp.Options{})
			got := r.post("http://api.test"+c.url, "", c.body)
			r.expect(got, 200, "weir-attempts: 2")
			synctest.Wait()
			if d := r.weir.Status().Dependencies[0]; d.OutputTokens != c.output || strings.Contains(got.body, "error") {
				t.Errorf("counted %+v for %s", d, got.body)
			}
		})
	}
}
