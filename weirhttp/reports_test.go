package weirhttp_test

import (
	"bytes"
	"io"
	"net/http"
	"regexp"
	"testing"

	"github.com/weir/weir/weirhttp"
)

// These replies come from public bug reports, which are named by their addresses under
// github.com. Where a report quotes only a message, the body around it is the usual one.
// What is right for each is model-labelled.

func TestReportedRefusalsMoveOnAtOnce(t *testing.T) {
	for report, reply := range map[string]http.HandlerFunc{
		"Volcengine, openclaw/openclaw/pull/58458":            refusal(429, "You have exceeded the 5-hour usage quota."),
		"OmniRoute, diegosouzapw/OmniRoute/pull/9387":         refusal(429, "All antigravity accounts have exhausted their quota (reset after 5m)"),
		"Antigravity, diegosouzapw/OmniRoute/issues/8060":     refusal(429, "Resource has been exhausted (e.g. check quota). (reset after 24h)"),
		"Bedrock, openclaw/openclaw/issues/58839":             respond(400, "x-amzn-errortype: ValidationException", `{"message":"Input exceeds the max input token limit"}`),
		"Bedrock's stream, openclaw/openclaw/issues/58839":    document(`{"error":{"type":"ModelStreamErrorException","message":"Input is too long"}}`),
		"Cohere, openclaw/openclaw/issues/58839":              respond(400, "", `{"message":"total tokens exceeds the model's max of 4096"}`),
		"Cohere, pydantic/pydantic-ai/pull/4221":              respond(400, "", `{"message":"too many tokens: size limit exceeded by 19296 tokens. Try using shorter or fewer inputs."}`),
		"vLLM, earendil-works/pi/pull/5929":                   refusal(400, "This model's maximum context length is 262144 tokens. However, you requested 0 output tokens and your prompt contains at least 262145 input tokens"),
		"NVIDIA's hub, NVIDIA-NeMo/Switchyard/pull/314":       respond(400, "", `{"error":{"message":"Input length 877338 exceeds the maximum allowed input length of 639968 tokens","code":"400"}}`),
		"xAI, NousResearch/hermes-agent/issues/70203":         respond(403, "", `{"code":"personal-team-blocked:spending-limit"}`),
		"xAI, openclaw/openclaw/pull/115881":                  respond(403, "", `{"error":"You have run out of credits"}`),
		"xAI, openclaw/openclaw/pull/117341":                  respond(403, "", `{"error":"You need a Grok subscription to access this model"}`),
		"MiniMax, MiniMax-AI/MiniMax-M2/issues/62":            respond(500, "", `{"type":"error","error":{"type":"api_error","message":"insufficient balance (1008)"}}`),
		"ModelScope, modelscope/modelscope/issues/1691":       respond(429, "", `{"error":{"http_code":"429","message":"insufficient balance (1008)","type":"insufficient_balance_error"}}`),
		"Copilot, github/copilot-cli/issues/639":              respond(400, "", `{"error":{"message":"The requested model is not supported.","code":"model_not_supported","param":"model","type":"invalid_request_error"}}`),
		"TGI, huggingface/tgi-gaudi/issues/146":               respond(422, "", "{\"error\":\"Input validation error: `inputs` tokens + `max_new_tokens` must be <= 32512.\"}"),
		"llama-cpp-python, oobabooga/textgen/issues/2274":     refusal(400, "Requested tokens exceed context window of 2048"),
		"NIM, decolua/9router/issues/2527":                    respond(400, "", `{"status":400,"title":"Bad Request","detail":"Function id '87ea0ddc': DEGRADED function cannot be invoked"}`),
		"NIM, Alishahryar1/free-claude-code/issues/1021":      respond(404, "", `{"status":404,"title":"Not Found","detail":"Function '23d4f03a': Not found for account 'Q'"}`),
		"Snowflake, vllm-project/semantic-router/issues/3608": respond(403, "", `{"code":"003001","message":"This account is not allowed to access this endpoint. Please contact Snowflake support."}`),
		"Snowflake, posit-dev/positron/issues/11737":          respond(400, "", `{"message":"max tokens of 200000 exceeded"}`),
		"Hugging Face, huggingface/agents-course/issues/386":  respond(402, "", `{"error":"You have exceeded your monthly included credits for Inference Providers."}`),
		"Hugging Face, huggingface/hub-docs/issues/2392":      refusal(403, "NOT_ENOUGH_BALANCE"),
		"SiliconFlow, anyme123/Any-code/issues/1":             respond(400, "", `{"message":"Model does not exist. Please check it carefully."}`),
		"SiliconFlow, chatboxai/chatbox/issues/2060":          respond(400, "", `{"code":20015,"message":"length of prompt_tokens (68957) must be less than max_seq_len (65536).","data":null}`),
		"Moonshot, anomalyco/opencode/issues/24462": respond(429, "", `{"error":{"message":"Error from provider: Provider returned error","code":429,"metadata":{"raw":`+
			`"{\"error\":{\"message\":\"Your account org-4 is suspended due to insufficient balance, please recharge your account\"}}"}}}`),
		"Kimi, clacky-ai/openclacky/issues/192":                   respond(403, "", `{"error":{"message":"Access terminated. Review our Community Guidelines or contact support for assistance.","type":"access_terminated_error"}}`),
		"Moonshot, MoonshotAI/Kimi-K2/issues/5":                   respond(403, "", `{"error":{"message":"Your account x is not active, organization x exceeded current quota, please check your plan and billing details","type":"exceeded_current_quota_error"}}`),
		"Kiro, kirodotdev/Kiro/issues/7231":                       respond(403, "", `{"error":{"message":"Your User ID temporarily is suspended. We've locked your account as a security precaution.","type":"permission_error","code":"insufficient_quota"}}`),
		"SambaNova, mozilla-ai/any-llm/issues/976":                respond(410, "content-type: text/plain", "The requested model (DeepSeek-R1-Distill-Llama-70B) is not available on SambaNova Cloud."),
		"Workers AI, anomalyco/opencode/issues/23773":             respond(404, "", `{"result":null,"success":false,"errors":[{"code":7003,"message":"Could not route to /client/v4, perhaps your object identifier is invalid?"}]}`),
		"Cloudflare, bentleypark/aiwatch/issues/232":              respond(403, "content-type: text/plain", "error code: 1000"),
		"Perplexity, perplexityai/api-discussion/issues/262":      respond(400, "", `{"error":{"message":"Invalid model 'sonar-pro '. Permitted models can be found in the documentation.","type":"invalid_model","code":400}}`),
		"Qianfan, binary-husky/gpt_academic/issues/1824":          document(`{"error_code":17,"error_msg":"Open api daily request limit reached"}`),
		"llama.cpp, ggml-org/llama.cpp/issues/19774":              respond(500, "", `{"error":{"code":500,"message":"Context size has been exceeded.","type":"server_error"}}`),
		"llama.cpp, oobabooga/textgen/issues/7257":                document(`{"error":{"code":400,"message":"the request exceeds the available context size. try increasing the context size or enable context shift","type":"exceed_context_size_error"}}`),
		"One API, songquanpeng/one-api/issues/90":                 document(`{"error":{"message":"type invalid_request_error, code model_not_found, message The model: gpt-4 does not exist","type":"one_api_error"}}`),
		"Xiaomi, gethouston/houston/pull/1398":                    respond(400, "", `{"code":"400","message":"Not supported model mimo-v2.5-pro-ultraspeed"}`),
		"Oracle, oracle-devrel/oracle-ai-developer-hub/issues/22": respond(404, "", `{"code":"404","message":"Authorization failed or requested resource not found."}`),
		"Console Go, ENTERPILOT/GoModel/issues/605":               respond(400, "", `{"error":{"type":"invalid_request_error","code":"invalid_request_error","message":"Error from provider (Console Go): Upstream request failed"}}`),
		"GitHub Models, actions/ai-inference/issues/128":          refusal(413, "Request body too large for gpt-4.1 model. Max size: 16000 tokens."),
		"iFlow, kaitranntt/ccs/issues/547":                        respond(406, "", `{"error":{"message":"status 406","type":"invalid_request_error"}}`),
		"Hyperbolic, cline/cline/issues/1109":                     respond(404, ""),
		"DeepInfra, cline/cline/issues/853":                       respond(405, ""),
	} {
		simulate(t, report, func(t *testing.T) {
			r := newTiered(t, "backup/spare", primaryIs(play(reply)))
			r.expect(r.post(chatURL, "", ask), 200, "weir-source: backup/spare | weir-attempts: 2 | weir-waited: 0")
		})
	}
}

func TestReportedPassingFailuresAreRetried(t *testing.T) {
	for report, reply := range map[string]http.HandlerFunc{
		"Antigravity, can1357/oh-my-pi/issues/11689":     respond(429, "", `{"error":{"code":429,"message":"Resource has been exhausted (e.g. check quota).","status":"RESOURCE_EXHAUSTED"}}`),
		"NIM, Alishahryar1/free-claude-code/issues/1485": respond(429, "", `{"status":429,"title":"Too Many Requests"}`),
		"opencode Go, earendil-works/pi/issues/8473":     events(data(chatChunk(`{"role":"assistant","content":""}`, ""), "[DONE]")),
		"Cerebras, anomalyco/opencode/issues/7463":       refusal(429, "Tokens per minute limit exceeded - too many tokens processed"),
		"Kimi, MoonshotAI/kimi-cli/issues/901":           respond(429, "", `{"error":{"message":"We're receiving too many requests at the moment. Please wait a moment and try again.","type":"rate_limit_reached_error"}}`),
		"Kiro, decolua/9router/issues/1255": respond(429, "", `{"message":"Due to suspicious activity, we are imposing temporary limits on how frequently your account can send a request to Kiro while we investigate. `+
			`If you need assistance, please contact support at https://app.kiro.dev/account/usage?support_form.","reason":null}`),
		"Moonshot, LLM-Red-Team/kimi-cc/issues/41":              respond(429, "", `{"error":{"type":"rate_limit_reached_error","message":"Your account x request reached project TPM rate limit, current: 1410, limit: 100, see https://platform.moonshot.cn/docs/pricing/limits"}}`),
		"Workers AI, cloudflare/ai/issues/657":                  respond(429, "", `{"httpCode":429,"internalCode":3021,"name":"AiError","description":"rate limiting: inference request per min rate reached"}`),
		"BKN, openbkn-ai/bkn-foundry/issues/620":                events(data(`{"code":"ModelFactory.ModelController.Model.Error","detail":"{\"code\":50508,\"message\":\"System is too busy now. Please try again later.\"}"}`)),
		"codex2api, james-6-23/codex2api/issues/167":            refusal(503, "无可用账号，请稍后重试"),
		"Novita, experientiallabs/experiential/pull/953":        respond(429, "", `{"code":429,"reason":"TOKEN_LIMIT_EXCEEDED","message":"token limit exceeded","metadata":{}}`),
		"Poe, poe-platform/server-bot-quick-start/issues/40":    events("event: error\n" + data(`{"allow_retry": true, "text": "Internal server error"}`)),
		"Zen, anomalyco/opencode/issues/43327":                  events(data(`{"error":{"type":"server_error","message":"Upstream request failed: Endpoint is unavailable."}}`)),
		"Copilot, microsoft/vscode-copilot-release/issues/5795": respond(429, "", `{"error":{"message":"Sorry, you have exceeded your Copilot token usage. Please review our Terms of Service.","code":"rate_limited"}}`),
		"DeepInfra, truefoundry/models/pull/862":                respond(429, "", `{"error":{"message":"Model busy, retry later"}}`),
		"One API, songquanpeng/one-api/issues/2340":             respond(503, "", `{"error":{"message":"当前分组 default 下对于模型  无可用渠道 (request id: 2025)","type":"one_api_error"}}`),
	} {
		simulate(t, report, func(t *testing.T) {
			r := newRig(t, play(reply, events(goodStream)), weirhttp.Options{})
			if got := r.post(chatURL, "", askStreamed); got.body != goodStream {
				t.Errorf("got %d %s", got.status, got.body)
			}
		})
	}
}

func TestReportedMistakesAreReturned(t *testing.T) {
	for report, body := range map[string]string{
		"Together, mozilla-ai/any-llm/issues/714":                    `{"error":{"message":"Input validation error","type":"invalid_request_error"}}`,
		"LM Studio, astrid-runtime/astrid/issues/79":                 `{"error":"[{\"code\":\"invalid_type\",\"expected\":\"object\",\"received\":\"undefined\",\"path\":[9,\"function\",\"parameters\",\"properties\"],\"message\":\"Required\"}]"}`,
		"LM Studio, algorithmicsuperintelligence/optillm/issues/272": `{"error":"Cannot read properties of null (reading 'type')"}`,
		"Perplexity, sgaunet/perplexity-go/issues/39":                `{"error":{"message":"[\"At body -> max_tokens: Input should be greater than 0\"]","type":"bad_request","code":400}}`,
		"Perplexity, raycast/extensions/issues/23957":                `{"error":{"message":"After the (optional) system message(s), user or tool message(s) should alternate with assistant message(s).","code":400}}`,
		"Hunyuan, FoundationAgents/OpenManus/issues/894":             `{"error":{"message":"messages 中 user（tool） 和 assistant 角色需交替出现 (一问一答)，以 user 提问开始","type":"invalid_request_error","param":null,"code":"1001"}}`,
	} {
		simulate(t, report, func(t *testing.T) {
			r := newTiered(t, "backup/spare", primaryIs(play(respond(400, "", body))))
			got := r.post(chatURL, "", ask)
			if r.expect(got, 400, "weir-attempts: 1"); got.body != body {
				t.Errorf("got %s", got.body)
			}
		})
	}
}

func TestReportedTiersAnswer(t *testing.T) {
	const extra = `{"type":"extra_forbidden","msg":"Extra inputs are not permitted","loc":["body",`
	const called = `"messages":[{"role":"user","content":"hi"},{"role":"assistant","reasoning_content":"Hm.","tool_calls":[{"id":"c","name":null,` +
		`"type":"function","function":{"name":"ls","arguments":"{}"}}]},{"role":"tool","tool_call_id":"c","content":"a"}]`
	const inParts = `"messages":[{"role":"user","content":[{"type":"text","text":"hi"},{"type":"text","text":"there"}]}]`
	const hello = `"messages":[{"role":"user","content":"hi"}]`
	for report, c := range map[string]struct {
		members, refused string
		reply            http.HandlerFunc
	}{
		"Fireworks, FlowiseAI/Flowise/issues/2866": {
			`"stream_options":{"include_usage":true},` + hello, "stream_options", refusal(400, "Extra inputs are not permitted, field: 'stream_options'"),
		},
		"Fireworks, web-infra-dev/midscene/issues/1322": {
			`"vl_high_resolution_images":true,` + hello, "vl_high", refusal(400, "Extra inputs are not permitted, field: 'vl_high_resolution_images', value: True."),
		},
		"Mistral, Gitlawb/openclaude/issues/739": {
			`"store":false,"max_completion_tokens":8192,` + hello, "store|max_completion", respond(422, "", `{"detail":[`+extra+`"store"]},`+extra+`"max_completion_tokens"]}]}`),
		},
		"Mistral, zeroclaw-labs/zeroclaw/issues/2693": {
			called, `"name":null`, respond(422, "", `{"detail":[`+extra+`"messages",1,"assistant","tool_calls",0,"name"],"input":null}]}`),
		},
		"Mistral, charmbracelet/crush/issues/1590": {
			called, "reasoning_content", respond(422, "", `{"detail":[`+extra+`"messages",1,"assistant","reasoning_content"]}]}`),
		},
		"Copilot, pssah4/vault-operator/issues/28": {
			`"max_tokens":99,` + hello, `"max_tokens"`, refusal(400, "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."),
		},
		"Databricks, databricks/databricks-sdk-go/issues/1183": {
			`"max_tokens":10000,` + hello, "10000",
			refusal(400, "Bad request: rpc error: code = InvalidArgument desc = max_tokens (10000) cannot exceed 8192. Please reduce the length of max output tokens generated."),
		},
		"Databricks, leonardovida/duckdb-ai/issues/85": {
			`"temperature":0.2,` + hello, "temperature", refusal(400, "BAD_REQUEST: Model eu.anthropic.claude-opus-5 does not support the temperature parameter."),
		},
		"Databricks, microsoft/autogen/issues/4761": {
			`"messages":[{"role":"user","name":"critic","content":"hi"}]`, `"name"`, refusal(400, `Bad request: json: unknown field "name"`),
		},
		"SambaNova, musistudio/claude-code-router/issues/965": {
			inParts, `"content":\[`, refusal(400, "Unable to tokenize message with status code 400 for model DeepSeek-V3.1: Invalid 'content' type. Expected one of: ['str'], got list."),
		},
		"Qianfan, cline/cline/issues/1762": {
			inParts, `"content":\[`, refusal(400, "Message index[2] content should be string"),
		},
		"LM Studio, t59688/arboris-novel/issues/23": {
			`"response_format":{"type":"json_object"},` + hello, "json_object", respond(400, "", `{"error":"'response_format.type' must be 'json_schema' or 'text'"}`),
		},
	} {
		simulate(t, report, func(t *testing.T) {
			r := newTiered(t, "backup/spare", refusing(weirhttp.OpenAI, regexp.MustCompile(c.refused).MatchString, c.reply))
			r.down()
			r.expect(r.post(chatURL, "", `{"model":"m",`+c.members+"}"), 200, "weir-source: backup/spare")
		})
	}
}

// refusing makes a tiered rig's backup a server of this API that gives reply to the
// requests whose path, betas and body refuses matches.
func refusing(api weirhttp.API, refuses func(string) bool, reply http.HandlerFunc) func(_, _ *weirhttp.Upstream, _ hosts) {
	return func(_, backup *weirhttp.Upstream, h hosts) {
		willing := h["backup.test"]
		backup.API = api
		h["backup.test"] = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if r.Body = io.NopCloser(bytes.NewReader(body)); refuses(r.URL.Path + r.Header.Get("Anthropic-Beta") + string(body)) {
				reply(w, r)
			} else {
				willing.ServeHTTP(w, r)
			}
		})
	}
}

func TestReportedEndingsAreTranslated(t *testing.T) {
	for report, c := range map[string][2]string{
		"LM Studio, earendil-works/pi/pull/2116":        {"end", "end_turn"},
		"opencode Zen, anomalyco/opencode/issues/44092": {"sensitive", "refusal"},
	} {
		simulate(t, report, func(t *testing.T) {
			r := newTiered(t, "backup/spare", backupIs(weirhttp.OpenAI, play(document(chatAnswer("Some.", c[0])))))
			r.down()
			r.contains("the answer", r.post(messagesURL, "", ask).body, `"stop_reason":"`+c[1])
		})
	}
}
