package weirhttp_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/weirhttp"
	"github.com/weir/weir/weirtest"
)

// responseIn returns the response object of a Responses answer, streamed or not.
func responseIn(got reply) gjson.Result {
	if _, last, streamed := strings.Cut(got.body, "event: response.completed\ndata: "); streamed {
		return gjson.Get(last, "response")
	}
	return gjson.Parse(got.body)
}

func TestConversationGoesOnFromAFallbacksAnswerByItsID(t *testing.T) {
	for _, api := range []weirhttp.API{weirhttp.Anthropic, weirhttp.OpenAI} {
		for _, stream := range []bool{false, true} {
			simulate(t, fmt.Sprint(api, " stream=", stream), func(t *testing.T) {
				primary := play(respond(404, ""))
				r := newTiered(t, "backup/gpt-5-codex", func(_, backup *weirhttp.Upstream, h hosts) { backup.API, h["api.test"] = api, primary })
				ask := func(key, members string) reply {
					return r.post(responsesURL, key, fmt.Sprintf(`{"model":"m","stream":%t,%s}`, stream, members))
				}
				first := responseIn(ask(callersKey, `"input":"one"`))
				second := ask(callersKey, `"input":"two","previous_response_id":`+first.Get("id").Raw)
				r.expect(second, 200, "weir-degraded: fallback")

				primary.steps = []http.HandlerFunc{r.primary.ServeHTTP}
				time.Sleep(time.Hour)
				byID := `"input":"three","previous_response_id":` + responseIn(second).Get("id").Raw
				byItem := `"input":[{"type":"item_reference","id":` + first.Get("output.0.id").Raw + `},{"role":"user","content":"four"}]`
				for members, want := range map[string][]string{byID: {"one", backupText, "two", backupText, "three"}, byItem: {backupText, "four"}} {
					r.expect(ask(callersKey, members), 200, "weir-source: api/m")
					sent := gjson.Parse(primary.sent[primary.count()-1])
					var said []string
					for _, item := range sent.Get("input").Array() {
						said = append(said, item.Get("content").Str+item.Get("content.0.text").Str)
					}
					if fmt.Sprint(said) != fmt.Sprint(want) || sent.Get("previous_response_id").Exists() {
						t.Errorf("the primary was sent %s", sent)
					}
				}

				ask("authorization: Bearer another-key", byID)
				r.contains("another account's request", primary.sent[primary.count()-1], byID)
			})
		}
	}
}

func TestConversationGoesOnFromACachedAnswerByItsID(t *testing.T) {
	simulate(t, "", func(t *testing.T) {
		const question = `{"model":"m","stream":true,"input":"one"}`
		healthy := provider(t).ServeHTTP
		primary := play(healthy, respond(404, ""), healthy)
		r := newTiered(t, "cache", func(_, _ *weirhttp.Upstream, h hosts) { h["api.test"] = primary })
		r.post(responsesURL, "", question)
		time.Sleep(time.Second)
		cached := r.post(responsesURL, "", question)
		r.expect(cached, 200, "weir-degraded: stale")
		time.Sleep(time.Hour)
		r.post(responsesURL, "", `{"model":"m","input":"two","previous_response_id":`+responseIn(cached).Get("id").Raw+`}`)
		r.contains("the primary's request", primary.sent[2], `"one"`, weirtest.DefaultText, `"two"`)
	})
}
