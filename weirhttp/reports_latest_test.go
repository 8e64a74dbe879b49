package weirhttp_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/weirhttp"
)

// These are the reports of the blind trial that docs/internals/figures.md describes. They are named and
// labelled as in reports_test.go.
func TestReportsOfTheLatestTrial(t *testing.T) {
	const (
		hello = `"messages":[{"role":"user","content":"hi"}]`
		both  = `weather{"city":"Oslo"}time{"zone":"CET"} tool_use`
	)
	for report, check := range map[string]func(*testing.T){
		"CSGHub, OpenCSGs/csghub-server/pull/1369":                  movesOn(respond(402, "", `{"error":{"code":"insufficient_balance","message":"Insufficient balance. Please top up."}}`)),
		"Cohere, langgenius/dify/issues/2506":                       movesOn(respond(403, "content-type: text/html", `<!doctype html><meta charset="utf-8"><meta name=viewport content="width=device-width, initial-scale=1"><title>403</title>403 Forbidden`)),
		"Nemo Router, its guide to 429 and 402":                     movesOn(respond(429, "", `{"error":{"type":"budget_exceeded"}}`)),
		"Mistral, dyad-sh/dyad/issues/883":                          movesOn(respond(404, "", `{"detail":"Not Found"}`)),
		"Cerebras, nminaya/grammar-nazi-bot/issues/946":             movesOn(respond(404, "", `{"message":"Model does not exist or you do not have access to it.","type":"not_found_error","param":"model","code":"model_not_found"}`)),
		"One API, songquanpeng/one-api/issues/2133":                 movesOn(refusal(404, "bad response status code 404")),
		"Volcengine, steven-jianhao-li/zotero-AI-Butler/issues/160": movesOn(respond(404, "", `{"error":{"code":"InvalidAction","message":"The specified action is invalid: /api/v3/responses/v1/responses Request id: 02176847052128859df61006bd304ecb5213de71e9f0ab5fafdf2"}}`)),
		"Volcengine, HiveNexus/HiveChat/issues/3":                   movesOn(respond(403, "", `{"error":{"code":"AccessDenied","message":"The request failed because you do not have access to the requested resource. Request id: 0217399555030747f2940eb6648219d4dab637e5b7024f75668ee","param":"","type":"Forbidden"}}`)),
		"Workers AI, musistudio/claude-code-router/issues/1630":     reachesTheTier(respond(400, "", `{"success":false,"errors":[{"code":7003,"message":"Could not route to \/accounts\/xxx\/ai\/v1, perhaps your object identifier is invalid?"},{"code":7000,"message":"No route for that URI"}],"messages":[],"result":null}`)),

		"Bedrock, posit-dev/positron/issues/7844":                     isRetried(respond(429, "x-amzn-errortype: ThrottlingException", "{}")),
		"Cloudflare, Jazee6/cloudflare-ai-web/issues/49":              isRetried(respond(500, "content-type: text/html", `<html><body><h1><span>Error</span> <span>1101</span></h1><h2>Worker threw exception</h2><p>Please enable cookies.</p><p>An unknown error occurred while rendering the page.</p></body></html>`)),
		"SAP AI Core, SAP-docs/sap-artificial-intelligence/issues/81": isRetried(respond(504, "", `{"error":{"code":"100401","message":"Network error - Unable to connect to server"}}`)),

		"SAP AI Core, SAP/ai-sdk-js/issues/1453":               blames(`{"error":{"message":"Unused parameters: ['question']"}}`, `"question":"Why?"`),
		"Databricks, databricks/databricks-sdk-py/issues/1263": blames(`{"error_code":"BAD_REQUEST","message":"Bad request: json: unknown field \"inputs\""}`, `"inputs":[]`),

		"Flow, ffroliva/gflow-cli/pull/359":                   isReturned(400, `{"error":{"code":400,"details":[{"reason":"PUBLIC_ERROR_UNSAFE_GENERATION"}]}}`),
		"vLLM, QwenLM/Qwen3-VL/issues/238":                    isReturned(400, `{"object":"error","message":"","type":"BadRequestError","param":null,"code":400}`),
		"NIM, dmMaze/BallonsTranslator/issues/1233":           isReturned(403, `{"status":403,"title":"Forbidden","detail":"Authorization failed"}`),
		"Databricks, databricks-demos/dbdemos/issues/97":      isReturned(400, `{"error":"Received error from databricks-model-serving","external_model_message":{"error_code":"INVALID_PARAMETER_VALUE","message":"INVALID_PARAMETER_VALUE: Missing required embeddings parameter: 'input'"}}`),
		"Databricks, databricks/databricks-sdk-py/issues/657": isReturned(400, `{"error_code":"BAD_REQUEST","message":"io.jsonwebtoken.IncorrectClaimException: Expected aud claim to be: , but was: 2ff814a6-3304-4ab8-85cb-cd0e6f879c1d."}`),

		"a proxy, Alishahryar1/free-claude-code/issues/1041": func(t *testing.T) {
			r := newTiered(t, "backup/spare", refusing(weirhttp.Anthropic, regexp.MustCompile(`"role":"system"`).MatchString,
				respond(422, "", `{"detail":[{"type":"literal_error","loc":["body","messages",1,"role"],"msg":"Input should be 'user' or 'assistant'","input":"system","ctx":{"expected":"'user' or 'assistant'"}}]}`)))
			r.down()
			r.expect(r.post(messagesURL, "", `{"model":"m","max_tokens":99,"messages":[{"role":"user","content":"hi"},{"role":"system","content":"Be brief."}]}`), 200, "weir-source: backup/spare")
		},
		"xAI, charmbracelet/crush/issues/386":                          isMended(chatURL, `"reasoning_effort":"low",`+hello, "reasoning_effort", respond(400, "", `{"error":"Argument not supported on this model: reasoningEffort"}`)),
		"xAI, openclaw/openclaw/issues/12910":                          isMended(responsesURL, `"input":"hi","store":false,"include":["inline_citations"]`, `"include"`, respond(400, "", `{"code":"400","error":"Argument not supported: include"}`)),
		"xAI, cline/cline/issues/2764":                                 isMended(chatURL, `"stream":true,"stream_options":{"include_usage":true},`+hello, "stream_options", respond(400, "", `{"error":"Argument not supported: stream_options"}`)),
		"llama.cpp, iflow-ai/iflow-cli/issues/335":                     isMended(chatURL, `"tools":[{"type":"function","function":{"name":"find","description":"Finds.","parameters":{"type":"object","properties":{"query":{"description":"The main query group or condition"}}}}}],`+hello, `\{"description":"[^"]*"\}`, respond(400, "", `{"error":{"code":400,"message":"JSON schema conversion failed:\nUnrecognized schema: {\"description\":\"The main query group or condition\"}\nUnrecognized schema: {\"description\":\"The main query group or condition\"}","type":"invalid_request_error"}}`)),
		"Mistral, musistudio/claude-code-router/issues/509":            isMended(chatURL, `"messages":[{"role":"system","content":[{"type":"text","text":"You are a tool.","cache_control":{"type":"ephemeral"}},{"type":"text","text":"Help."}]},{"role":"user","content":"hi"}]`, `cache_control|"content":\[`, respond(422, "", `{"detail":[{"type":"string_type","loc":["body","messages",0,"system","content","str"],"msg":"Input should be a valid string","input":[{"type":"text","text":"You are a tool.","cache_control":{"type":"ephemeral"}},{"type":"text","text":"Help."}]}]}`)),
		"OpenCode Go, decolua/9router/issues/4077":                     isMended(chatURL, `"thinking":{"type":"enabled"},`+hello, `"thinking"`, respond(400, "", `{"error":{"param":"thinking","type":"invalid_request_error","message":"Error from provider (Console Go): Upstream request failed: [invalid_request_error] invalid request body: json: unknown field \"thinking\""}}`)),
		"Perplexity, brianpetro/obsidian-smart-connections/issues/627": isMended(chatURL, `"frequency_penalty":0,`+hello, `"frequency_penalty":0`, respond(400, "", `{"error":{"message":"Frequency penalty must satisfy p > 0.","type":"invalid_parameter","code":400}}`)),
		"Cohere, kwaroran/Risuai/issues/504":                           isMended(chatURL, `"messages":[{"role":"system","content":"Tell a story."},{"role":"user","content":""}]`, `"content":""`, respond(400, "", `{"message":"invalid request: message must be at least 1 token long or tool results must be specified."}`)),

		"a server, SamSaffron/term-llm/pull/314": isTranslated(calls(
			`{"id":"c1","function":{"name":"weather","arguments":"{\"city\":"}},{"id":"c2","function":{"name":"time","arguments":"{\"zone\":"}}`,
			`{"function":{"arguments":"\"Oslo\"}"}},{"function":{"arguments":"\"CET\"}"}}`), both),
		"a server, openai/openai-agents-python/pull/4824": isTranslated(calls(
			`{"id":"c1","function":{"name":"weather","arguments":"{\"city\":"}}`, `{"id":"c2","function":{"name":"time","arguments":"{\"zone\":"}}`,
			`{"id":"c1","function":{"arguments":"\"Oslo\"}"}}`, `{"id":"c2","function":{"arguments":"\"CET\"}"}}`), both),
	} {
		simulate(t, report, check)
	}
}

// These ten were tried in the same way, after the fixes for the first thirty.
func TestReportsAfterTheLatestTrial(t *testing.T) {
	const (
		hello    = `"messages":[{"role":"user","content":"hi"}]`
		tools    = `"tools":[{"type":"function","function":{"name":"ls","description":"Lists.","parameters":{"type":"object","properties":{}}}}],`
		toolTurn = `{"role":"assistant","content":"","tool_calls":[{"id":"call_1","type":"function","function":{"name":"ls","arguments":"{}"}}]},{"role":"tool","tool_call_id":"call_1","content":"a"}`
		noUsage  = `"usage":{"prompt_tokens":0,"completion_tokens":0,"total_tokens":0}}`
	)
	lacksReasoning := func(sent string) bool {
		return slices.ContainsFunc(gjson.Get(sent[strings.IndexByte(sent, '{'):], "messages").Array(), func(m gjson.Result) bool {
			return m.Get("role").Str == "assistant" && !m.Get("reasoning_content").Exists()
		})
	}
	for report, check := range map[string]func(*testing.T){
		"OpenCode Zen, decolua/9router/issues/4103":     movesOn(respond(403, "", `{"type":"error","error":{"type":"FreeTierError","message":"Error from provider (Console): OpenCode's free tier can only be used from within OpenCode"}}`)),
		"OpenCode Zen, anomalyco/opencode/issues/43882": passesUnchanged(data(chatChunk(`{"content":"Whole."}`, ""), "[DONE]")),
		"Bedrock, anomalyco/opencode/pull/46193":        isNotFinished("malformed_model_output"),

		"Bedrock, langchain-ai/langchainjs/issues/6724":           isMended(chatURL, `"messages":[{"role":"user","content":"a"},{"role":"user","content":"b"}]`, `"user".*"user"`, bedrockRefusal("A conversation must alternate between user and assistant roles. Make sure the conversation alternates between user and assistant roles and try again.")),
		"Bedrock, pybae/browser-use/issues/56":                    isMended(chatURL, tools+`"messages":[{"role":"user","content":"hi"},`+toolTurn+`,{"role":"user","content":"Go on."}]`, `"role":"tool"[^}]*\},\{"role":"user"`, bedrockRefusal("messages.2.content: Conversation blocks and tool result blocks cannot be provided in the same turn.")),
		"MiMo, XiaomiMiMo/MiMo/issues/71":                         isMended(responsesURL, `"input":"hi","store":false`, "^[^{]*/responses", respond(404, "", "404 Not Found")),
		"OpenCode Zen, tashfeenahmed/freellmapi/issues/750":       isMendedIf(chatURL, tools+`"messages":[{"role":"user","content":"hi"},{"role":"assistant","content":"Hello."},{"role":"user","content":"List."},`+toolTurn+"]", lacksReasoning, refusal(400, "Error from provider (Console): Upstream request failed: [invalid_request_error] The `reasoning_content` in the thinking mode must be passed back to the API.")),
		"SiliconFlow, JohnnyZ93/oai-compatible-copilot/issues/12": isMended(chatURL, `"enable_thinking":false,`+hello, "enable_thinking", respond(400, "", "{\"code\":20015,\"message\":\"Value error, current model does not support parameter `enable_thinking.`\",\"data\":null}")),

		"LiteLLM, BerriAI/liteLLM-proxy/issues/19": isTranslated(events(data(`{"choices":[{"index":0,"delta":{"content":"Some."}}],"stream_options":{"include_usage":true}}`, chatChunk("{}", `"stop"`), "[DONE]")), "Some. end_turn"),
		"LocalAI, mudler/LocalAI/issues/1194": isTranslated(events(data(`{"choices":[{"delta":{"role":"assistant"}}],`+noUsage, `{"choices":[{"delta":{"content":"1"}}],`+noUsage,
			`{"choices":[{"delta":{"content":" 2"}}],`+noUsage, `{"choices":[{"delta":{},"finish_reason":"stop"}],`+noUsage, "[DONE]")), "1 2 end_turn"),
	} {
		simulate(t, report, check)
	}
}
