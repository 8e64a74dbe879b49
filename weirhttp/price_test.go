package weirhttp_test

import (
	"fmt"
	"math"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/policy/spend"
	"github.com/weir/weir/weirhttp"
)

// activity returns what the rig's process has done, once everything has settled.
func (r *rig) activity() engine.Activity {
	synctest.Wait()
	return engine.Of(r.weir).Activity()
}

func TestPriceComesFromTheSurestSource(t *testing.T) {
	const unpriced = -1
	prices := map[string]weirhttp.Price{"gpt-4o": {Input: 1}, "gpt-4o*": {Input: 2}, "g*": {Input: 3}, "dall-e-3": {Call: 0.04}, "gratis": {}}
	for _, c := range []struct {
		name, url, model string
		want             float64 // for a million tokens of input
	}{
		{"priced", "http://a.test", "gpt-4o", 1},
		{"priced", "http://a.test", "gpt-4o-mini", 2},
		{"priced", "http://a.test", "gpt-5", 3},
		{"priced", "http://a.test", "gratis", 0},
		{"priced", "http://a.test", "dall-e-3", 0.04},
		{"priced", "http://a.test", "o3-mini", 1.1},
		{"proxy", "http://localhost:4000", "anthropic/claude-haiku-4-5", 1},
		{"groq", "http://localhost:4000", "llama-3.3-70b-versatile", 0.59},
		{"fast", "http://gpu.test", "llama-3.3-70b-versatile", unpriced},
		{"local", "http://[::1]:8080", "llama-3.3-70b-versatile", 0},
		{"openai", "http://127.0.0.1:8080", "gpt-oss-120b", 0},
		{"local", "http://127.0.0.1:8080", "gpt-2", 0},
		{"ollama", "http://localhost:11434", "gpt-3.5-turbo", 0},
		{"ollama", "http://localhost:11434", "gpt-oss:120b-cloud", unpriced},
		{"ollama", "http://gpu.test:11434", "llama3", unpriced},
		{"openrouter", "http://a.test", "new/model:free", 0},
		{"openrouter", "http://a.test", "anthropic/claude-haiku-4.5:nitro", 1},
	} {
		simulate(t, c.name+" "+c.model, func(t *testing.T) {
			u := weirhttp.Upstream{Name: c.name, URL: c.url, API: weirhttp.OpenAI}
			if c.name == "priced" {
				u.Prices = prices
			}
			r := newRig(t, uses(1_000_000, 0, 0), with(u))
			r.expect(r.post(c.url+"/v1/embeddings", "", `{"model":"`+c.model+`","input":"hi"}`), 200, "")
			if a := r.activity(); a.Cost != spend.Dollars(max(c.want, 0)) || (a.Unpriced == 1) != (c.want == unpriced) || a.EstimatedCost != 0 {
				t.Errorf("it cost %v, with %d unpriced; want %v", a.Cost, a.Unpriced, c.want)
			}
		})
	}
}

func TestModelNewerThanTheTableIsChargedAsAnEstimate(t *testing.T) {
	for _, model := range []string{"claude-opus-99-1", "gpt-4o-2099-01-31"} {
		simulate(t, model, func(t *testing.T) {
			r := newRig(t, uses(1000, 1000, 0), weirhttp.Options{}).setBudgets(dollarsADay("*", 100))
			r.expect(r.post(chatURL, "", `{"model":"`+model+`"}`), 200, "")
			if a := r.activity(); a.Cost == 0 || a.EstimatedCost != a.Cost || r.balance().Spent != int64(a.Cost) {
				t.Errorf("the activity is %+v, and the balance %s", a, r.balance().Text())
			}
		})
	}
}

func TestClassOfServiceIsAnEstimateUnlessItHasItsOwnPrice(t *testing.T) {
	const geminiURL = "http://api.test/v1beta/models/gemini-2.5-pro:generateContent"
	for _, c := range []struct {
		url, ask        string
		cost, estimated float64
	}{
		{messagesURL, `{"model":"a","speed":"fast"}`, 6, 0},
		{messagesURL, `{"model":"b","speed":"fast"}`, 2, 2},
		{messagesURL, `{"model":"b","speed":"unheard of"}`, 1, 1},
		{chatURL, `{"model":"a","service_tier":"priority"}`, 3, 0},
		{responsesURL, `{"model":"gpt-5","service_tier":"priority"}`, 2, 2},
		{chatURL, `{"model":"gpt-5","service_tier":"flex"}`, 0.5, 0.5},
		{chatURL, `{"model":"llama3","service_tier":"flex"}`, 1, 1},
		{chatURL, `{"model":"gpt-5","service_tier":"auto"}`, 1, 0},
		{geminiURL, `{"serviceTier":"PRIORITY"}`, 2, 2},
	} {
		simulate(t, c.ask, func(t *testing.T) {
			const reply = `{"stop_reason":"end_turn","usage":{"input_tokens":1,"output_tokens":1},"usageMetadata":{"promptTokenCount":1,"candidatesTokenCount":1}}`
			r := newRig(t, respond(200, "content-type: application/json", reply),
				with(weirhttp.Upstream{Prices: map[string]weirhttp.Price{"*": {Call: 1}, "a (fast)": {Call: 6}, "a (priority)": {Call: 3}}}))
			r.expect(r.post(c.url, "", c.ask), 200, "")
			if a := r.activity(); a.Cost.Dollars() != c.cost || a.EstimatedCost.Dollars() != c.estimated {
				t.Errorf("it cost %v, of which %v is estimated", a.Cost, a.EstimatedCost)
			}
		})
	}
}

func TestEachDialectsUsageIsPriced(t *testing.T) {
	// Each reply has 1,000 tokens of plain input, 2,000 read from the cache and 100 of output.
	const plain = 1000*1 + 2000*10 + 100*10_000
	price := weirhttp.Price{Input: 1, CacheRead: new(10.0), CacheWrite: new(100.0), CacheWriteHour: new(1000.0), Output: 10_000}
	const messages = `"input_tokens":1000,"cache_read_input_tokens":2000,"cache_creation_input_tokens":30,"cache_creation":{"ephemeral_5m_input_tokens":20,"ephemeral_1h_input_tokens":10}`
	const json, sse = "content-type: application/json", "content-type: text/event-stream"
	for name, c := range map[string]struct {
		api                      weirhttp.API
		path, ask, header, reply string
		writes                   float64
	}{
		"chat":      {weirhttp.OpenAI, "/v1/chat/completions", ask, json, `{"choices":[],"usage":{"prompt_tokens":3030,"completion_tokens":100,"prompt_tokens_details":{"cached_tokens":2000,"cache_write_tokens":30}}}`, 3000},
		"xai":       {weirhttp.OpenAI, "/v1/chat/completions", ask, json, `{"choices":[],"usage":{"prompt_tokens":3000,"completion_tokens":40,"total_tokens":3100,"prompt_tokens_details":{"cached_tokens":2000},"completion_tokens_details":{"reasoning_tokens":60}}}`, 0},
		"responses": {weirhttp.OpenAI, "/v1/responses", ask, json, `{"status":"completed","usage":{"input_tokens":3030,"output_tokens":100,"total_tokens":3130,"input_tokens_details":{"cached_tokens":2000,"cache_write_tokens":30}}}`, 3000},
		"messages":  {weirhttp.Anthropic, "/v1/messages", ask, json, `{"stop_reason":"end_turn","usage":{` + messages + `,"output_tokens":100}}`, 12_000},
		"messages streamed": {weirhttp.Anthropic, "/v1/messages", askStreamed, sse, "event: message_start\n" + `data: {"message":{"usage":{` + messages + `,"output_tokens":1}}}` +
			"\n\nevent: message_delta\n" + `data: {"delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":100}}` + "\n\nevent: message_stop\ndata: {}\n\n", 12_000},
		"compaction": {weirhttp.Anthropic, "/v1/messages", ask, json, `{"stop_reason":"end_turn","usage":{"input_tokens":400,"output_tokens":30,"iterations":[` +
			`{"type":"compaction","input_tokens":600,"cache_read_input_tokens":2000,"output_tokens":70},{"type":"message","input_tokens":400,"output_tokens":30}]}}`, 0},
		"gemini": {weirhttp.Gemini, "/v1beta/models/m:generateContent", `{}`, json, `{"candidates":[{"finishReason":"STOP"}],"usageMetadata":` +
			`{"promptTokenCount":2900,"toolUsePromptTokenCount":100,"cachedContentTokenCount":2000,"candidatesTokenCount":40,"thoughtsTokenCount":60}}`, 0},
		"converse": {weirhttp.Bedrock, "/model/m/converse", `{}`, json, `{"stopReason":"end_turn","usage":{"inputTokens":1000,"cacheReadInputTokens":2000,"cacheWriteInputTokens":30,` +
			`"cacheDetails":[{"ttl":"5m","inputTokens":20},{"ttl":"1h","inputTokens":10}],"outputTokens":100}}`, 12_000},
		"invoke": {weirhttp.Bedrock, "/model/m/invoke", `{}`, json + " | X-Amzn-Bedrock-Input-Token-Count: 1000 | X-Amzn-Bedrock-Cache-Read-Input-Token-Count: 2000" +
			" | X-Amzn-Bedrock-Output-Token-Count: 100", `{"generation":"ok"}`, 0},
	} {
		simulate(t, name, func(t *testing.T) {
			r := newRig(t, respond(200, c.header, c.reply), with(weirhttp.Upstream{Name: "api", URL: "http://api.test", API: c.api, Prices: map[string]weirhttp.Price{"*": price}}))
			r.expect(r.post("http://api.test"+c.path, "", c.ask), 200, "Weir-Attempts: 1")
			if a, want := r.activity(), spend.Dollars((plain+c.writes)/1e6); a.Cost != want || a.EstimatedCost != 0 {
				t.Errorf("it cost %d with %d estimated, want %d", a.Cost, a.EstimatedCost, want)
			}
		})
	}
}

func TestSearchesAndImagesHaveTheirOwnPrices(t *testing.T) {
	for _, c := range []struct {
		url, model, reply string
		want              float64
	}{
		{messagesURL, "claude-haiku-4-5", `{"stop_reason":"end_turn","usage":{"input_tokens":1000,"output_tokens":1000,"server_tool_use":{"web_search_requests":3}}}`, 0.036},
		{responsesURL, "gpt-4o", `{"status":"completed","output":[{"type":"web_search_call","action":{"type":"search"}},{"type":"web_search_call","action":{"type":"open_page"}}],` +
			`"usage":{"input_tokens":1000,"output_tokens":1000}}`, 0.0225},
		{"http://api.test/v1beta/models/gemini-2.5-flash-image:generateContent", "", `{"candidates":[{"finishReason":"STOP"}],"usageMetadata":` +
			`{"promptTokenCount":1000,"candidatesTokenCount":2000,"candidatesTokensDetails":[{"modality":"IMAGE","tokenCount":1000}]}}`, 0.0328},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, respond(200, "content-type: application/json", c.reply), weirhttp.Options{})
			r.expect(r.post(c.url, "", `{"model":"`+c.model+`"}`), 200, "")
			if got := r.activity().Cost; got != spend.Dollars(c.want) {
				t.Errorf("%s: it cost %v, want %v", c.url, got.Dollars(), c.want)
			}
		})
	}
}

func TestUsageThatIsLeftOutIsEstimatedFromTheText(t *testing.T) {
	const chunk = `data: {"id":"chatcmpl-0123456789","object":"chat.completion.chunk","choices":[{"index":0,"delta":{"content":"word"}}]}` + "\n\n"
	const delta = "event: content_block_delta\n" + `data: {"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"word wor"}}` + "\n\n"
	for name, c := range map[string]struct{ url, ask, header, reply string }{
		"document":   {chatURL, ask, "application/json", `{"choices":[{"message":{"content":"` + strings.Repeat("word", 1000) + `"},"finish_reason":"stop"}]}`},
		"stream":     {chatURL, askStreamed, "text/event-stream", strings.Repeat(chunk, 1000) + `data: {"choices":[{"delta":{},"finish_reason":"stop"}]}` + "\n\ndata: [DONE]\n\n"},
		"cut stream": {messagesURL, askStreamed, "text/event-stream", "event: message_start\n" + `data: {"message":{"usage":{"input_tokens":9,"output_tokens":1}}}` + "\n\n" + strings.Repeat(delta, 500)},
	} {
		simulate(t, name, func(t *testing.T) {
			r := newRig(t, respond(200, "content-type: "+c.header, c.reply), with(weirhttp.Upstream{Prices: map[string]weirhttp.Price{"m": {Output: 1000}}}))
			r.post(c.url, "", c.ask)
			if a := r.activity(); math.Abs(a.Cost.Dollars()-1) > 0.02 || math.Abs(a.EstimatedCost.Dollars()-1) > 0.02 {
				t.Errorf("a dollar's worth cost %v, of which %v is estimated", a.Cost, a.EstimatedCost)
			}
		})
	}
}

func TestHiddenReasoningIsEstimatedFromTheSilenceBeforeAStream(t *testing.T) {
	const stop = `data: {"choices":[{"delta":{},"finish_reason":"stop"}]%s}` + "\n\ndata: [DONE]\n\n"
	half := `data: {"choices":[{"delta":{"content":"` + strings.Repeat("word", 250) + `"}}]}` + "\n\n"
	for name, c := range map[string]struct {
		silence       time.Duration
		cap, usage    string
		chargedTokens float64
	}{
		"an answer at once":     {silence: time.Second, chargedTokens: 500},
		"one after reasoning":   {silence: 12 * time.Second, chargedTokens: 1500},
		"up to its cap":         {silence: 12 * time.Second, cap: `"max_completion_tokens":800,`, chargedTokens: 800},
		"one that is accounted": {silence: 12 * time.Second, usage: `,"usage":{"prompt_tokens":1,"completion_tokens":600}`, chargedTokens: 600},
	} {
		simulate(t, name, func(t *testing.T) {
			r := newRig(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				time.Sleep(c.silence)
				events(half)(w, req)
				time.Sleep(5 * time.Second)
				fmt.Fprintf(w, half+stop, c.usage)
			}), with(weirhttp.Upstream{Prices: map[string]weirhttp.Price{"m": {Output: 1000}}})).setBudgets(dollarsADay("*", 100))
			r.post(chatURL, "", `{"model":"m","stream":true,`+c.cap+`"messages":[{"role":"user","content":"hi"}]}`)
			if got := spend.USD(r.balance().Spent).Dollars() * 1000; math.Abs(got-c.chargedTokens) > 20 {
				t.Errorf("the budget was charged for %.0f tokens, want %.0f", got, c.chargedTokens)
			}
		})
	}
}

func TestNonsensicalPricesAreRefused(t *testing.T) {
	for model, p := range map[string]weirhttp.Price{"a": {Input: -1}, "b": {CacheRead: new(math.NaN())}, "c": {Call: math.Inf(1)}, "*-mini": {}} {
		if err := (weirhttp.Upstream{Name: "openai", Prices: map[string]weirhttp.Price{model: p}}).Validate(); err == nil || !strings.Contains(err.Error(), model) {
			t.Errorf("%s: the error is %v", model, err)
		}
	}
}
