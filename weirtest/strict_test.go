package weirtest_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/testkit/dialecttest"
	"github.com/weir/weir/weirtest"
)

func serve(p *weirtest.Provider, path, body string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	p.ServeHTTP(w, httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)))
	return w
}

func TestStrictProviderRefusesWhatTheRealOneWould(t *testing.T) {
	const (
		hi       = `{"role":"user","content":"hi"}`
		call     = `{"role":"assistant","tool_calls":[{"id":"call_1","function":{"name":"f","arguments":"{}"}}]}`
		result   = `{"role":"tool","tool_call_id":"call_1","content":"x"}`
		use      = `{"role":"assistant","content":[{"type":"tool_use","id":"a","name":"f","input":{}}]}`
		used     = `{"role":"user","content":[{"type":"tool_result","tool_use_id":"a"}]}`
		ask      = `{"parts":[{"text":"hi"}]}`
		function = `{"role":"model","parts":[{"functionCall":{"name":"f"}}]}`
		response = `{"parts":[{"functionResponse":{"name":"f","response":{}}}]}`
	)
	for _, c := range []struct {
		sample
		model, members, want string
	}{
		{chat, "m", `"system":"x","messages":[` + hi + `]`, "Unknown parameter: 'system'"},
		{chat, "m", `"messages":[{"role":"model","content":"x"}]`, "Invalid role"},
		{chat, "m", `"messages":[` + call + `,` + hi + `]`, "No result found"},
		{chat, "m", `"messages":[` + result + `]`, "No tool call found"},
		{chat, "m", `"messages":[` + strings.ReplaceAll(call+","+result, "call_1", strings.Repeat("a", 41)) + `]`, "Invalid tool call id"},
		{chat, "mistral-small", `"messages":[` + call + `,` + result + `]`, "Invalid tool call id"},
		{chat, "mistral-small", `"messages":[` + strings.ReplaceAll(call+","+result, "call_1", "abcdefghi") + `,` + hi + `]`, "Unexpected role"},
		{chat, "deepseek-reasoner", `"messages":[` + call + `,` + result + `]`, "reasoning_content"},
		{chat, "o3", `"max_tokens":5,"messages":[` + hi + `]`, "'max_tokens' is not supported"},
		{chat, "m", `"tools":[{"function":{"name":"a.b"}}]`, "Invalid tool name"},
		{chat, "m", `"tools":[{"function":{"name":"f","strict":true,"parameters":{"type":"object"}}}]`, "additionalProperties"},
		{responses, "m", `"input":[{"type":"reasoning","encrypted_content":"x"}]`, "could not be verified"},
		{responses, "m", `"input":[{"id":"msg_sim000001","role":"assistant","content":"x"}]`, "required 'reasoning' item"},
		{responses, "m", `"input":[{"type":"function_call","call_id":"a"}]`, "No result found"},
		{responses, "m", `"input":[{"role":"assistant","content":[{"type":"input_text"}]}]`, "not allowed"},
		{messages, "m", `"messages":[` + hi + `]`, "max_tokens"},
		{messages, "m", `"max_tokens":5,"messages":[` + use + `,` + hi + `,` + used + `]`, "No result found"},
		{messages, "m", `"max_tokens":5,"messages":[` + use + `,` + used + `,` + use + `,` + used + `]`, "must be unique"},
		{messages, "m", `"max_tokens":5,"messages":[{"role":"assistant","content":[{"type":"thinking","signature":"x"}]}]`, "Invalid `signature`"},
		{messages, "m", `"max_tokens":5,"messages":[{"role":"user","content":[{"type":"text","text":"\n"}]}]`, "non-whitespace"},
		{messages, "m", `"max_tokens":5,"tools":[{"name":"f","input_schema":{"type":"object","anyOf":[]}}]`, "anyOf"},
		{messages, "claude-haiku-4-5", `"max_tokens":5,"messages":[{"role":"system","content":"x"}]`, "Invalid role"},
		{messages, "claude-haiku-4-5", `"max_tokens":5,"thinking":{"type":"adaptive"}`, "Adaptive"},
		{messages, "claude-opus-4-7", `"max_tokens":5,"top_k":5`, "top_k"},
		{gemini, "", `"contents":[{"role":"assistant","parts":[{"text":"x"}]}]`, "Invalid role"},
		{gemini, "", `"contents":[` + ask + `,` + function + `,` + response + `]`, "missing a thought_signature"},
		{gemini, "", `"contents":[` + ask + `,` + response + `]`, "No tool call found"},
		{gemini, "", `"contents":[{"parts":[{"text":"x","thoughtSignature":"eA=="}]}]`, "Corrupted"},
		{gemini, "", `"tools":[{"functionDeclarations":[{"name":"f","parameters":{"properties":{"a":{"$ref":"#"}}}}]}]`, "$ref"},
	} {
		body := "{" + c.members + "}"
		if c.model != "" {
			body = `{"model":"` + c.model + `",` + body[1:]
		}
		got := serve(weirtest.New(weirtest.Config{Strict: true, Reasoning: true}), c.path, body)
		if got.Code != http.StatusBadRequest || !strings.Contains(got.Body.String(), c.want) {
			t.Errorf("%s: got %d %s, want %q", body, got.Code, got.Body, c.want)
		}
		if got := serve(weirtest.New(weirtest.Config{}), c.path, body); got.Code != http.StatusOK {
			t.Errorf("%s: a lenient provider answered %d", body, got.Code)
		}
	}
}

func TestSignedReasoningIsGoodOnlyForItsProviderAndModel(t *testing.T) {
	config := weirtest.Config{Strict: true, Reasoning: true}
	issuer := weirtest.New(config)
	content := gjson.Get(serve(issuer, messages.path, `{"model":"a","max_tokens":5,"messages":[{"role":"user","content":"hi"}]}`).Body.String(), "content").Raw
	status := func(p *weirtest.Provider, model string) int {
		return serve(p, messages.path, `{"model":"`+model+`","max_tokens":5,"messages":[{"role":"assistant","content":`+content+`}]}`).Code
	}
	if got := [...]int{status(issuer, "a"), status(issuer, "b"), status(weirtest.New(config), "a")}; got != [...]int{200, 400, 400} {
		t.Errorf("its own model, another model and another provider answered %v", got)
	}
}

func TestStrictProviderAcceptsWhatRealOnesDid(t *testing.T) {
	p := weirtest.New(weirtest.Config{Strict: true})
	for _, e := range dialecttest.Recordings(t) {
		signed := strings.Contains(e.Request, "encrypted_content\":") || strings.Contains(e.Request, "thoughtSignature")
		if e.Status != http.StatusOK || signed || strings.HasPrefix(e.Name, "ollama") { // which ignores unknown parameters
			continue
		}
		if got := serve(p, e.URL, e.Request); got.Code != http.StatusOK {
			t.Errorf("%s: %s", e.Name, got.Body)
		}
	}
}
