package main

import "strings"

// format is one dialect's stream, as its provider writes it.
type format struct {
	name, path string
	mediaType  string
	// A stream is first, a chunk for each piece of text, and last. A chunk has its
	// text between before and after.
	first, before, after, last string
}

func (f *format) chunk(text string) string { return f.before + text + f.after }

// stream returns a whole stream of so many chunks.
func (f *format) stream(chunks int) string {
	return f.first + strings.Repeat(f.chunk(" word"), chunks) + f.last
}

var formats = []*format{chat, responses, messages, gemini, ollama}

const chatHead = `data: {"id":"chatcmpl-B9MBs8CjcvOU2jLn4n570S5qMJKcT","object":"chat.completion.chunk","created":1741569952,` +
	`"model":"gpt-4o-2024-08-06","service_tier":"default","system_fingerprint":"fp_44709d6fcb","choices":[{"index":0,"delta":`

var chat = &format{
	name: "Chat Completions", path: "/v1/chat/completions", mediaType: "text/event-stream",
	before: chatHead + `{"content":"`, after: `"},"logprobs":null,"finish_reason":null}],"usage":null}` + "\n\n",
	last: chatHead + `{},"logprobs":null,"finish_reason":"stop"}],"usage":null}` + "\n\ndata: [DONE]\n\n",
}

const (
	responseHead = `"response":{"id":"resp_67c9fdcecf488190bdd9a0409de3a1ec07b8b0ad4e5eb654","object":"response","created_at":1741290958,"model":"gpt-4o-2024-08-06",`
	itemID       = `"msg_67c9fdcf37fc8190ba82116e33fb28c507b8b0ad4e5eb654"`
)

var responses = &format{
	name: "Responses", path: "/v1/responses", mediaType: "text/event-stream",
	first: event("response.created", responseHead+`"status":"in_progress","error":null,"output":[],"usage":null}`) +
		event("response.output_item.added", `"output_index":0,"item":{"id":`+itemID+`,"type":"message","status":"in_progress","role":"assistant","content":[]}`),
	before: "event: response.output_text.delta\n" + `data: {"type":"response.output_text.delta","item_id":` + itemID + `,"output_index":0,"content_index":0,"delta":"`,
	after:  `","logprobs":[]}` + "\n\n",
	last: event("response.completed", responseHead+`"status":"completed","error":null,"output":[],`+
		`"usage":{"input_tokens":250,"output_tokens":200,"output_tokens_details":{"reasoning_tokens":0},"total_tokens":450}}`),
}

var messages = &format{
	name: "Messages", path: "/v1/messages", mediaType: "text/event-stream",
	first: event("message_start", `"message":{"id":"msg_01XFDUDYJgAACzvnptvVoYEL","type":"message","role":"assistant","content":[],`+
		`"model":"claude-sonnet-4-5","stop_reason":null,"stop_sequence":null,"usage":{"input_tokens":250,"output_tokens":1}}`) +
		event("content_block_start", `"index":0,"content_block":{"type":"text","text":""}`),
	before: "event: content_block_delta\n" + `data: {"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"`,
	after:  `"}}` + "\n\n",
	last: event("content_block_stop", `"index":0`) +
		event("message_delta", `"delta":{"stop_reason":"end_turn","stop_sequence":null},"usage":{"output_tokens":200}`) +
		"event: message_stop\n" + `data: {"type":"message_stop"}` + "\n\n",
}

const (
	geminiHead = `data: {"candidates": [{"content": {"parts": [{"text": "`
	geminiTail = `"index": 0}],"usageMetadata": {"promptTokenCount": 250,"candidatesTokenCount": 200,"totalTokenCount": 450,` +
		`"promptTokensDetails": [{"modality": "TEXT","tokenCount": 250}]},"modelVersion": "gemini-2.5-flash","responseId": "mE5QaPzXJ4a7qtsPn8Sb8Qw"}` + "\r\n\r\n"
)

var gemini = &format{
	name: "Gemini", path: "/v1beta/models/gemini-2.5-flash:streamGenerateContent?alt=sse", mediaType: "text/event-stream",
	before: geminiHead, after: `"}],"role": "model"},` + geminiTail,
	last: geminiHead + `."}],"role": "model"},"finishReason": "STOP",` + geminiTail,
}

const ollamaHead = `{"model":"qwen3","created_at":"2025-07-07T20:32:53.844124Z","message":{"role":"assistant","content":"`

var ollama = &format{
	name: "Ollama", path: "/api/chat", mediaType: "application/x-ndjson",
	before: ollamaHead, after: `"},"done":false}` + "\n",
	last: ollamaHead + `"},"done_reason":"stop","done":true,"total_duration":4883583458,"prompt_eval_count":250,"eval_count":200}` + "\n",
}

// event returns a named event, whose data has its name as its type.
func event(name, members string) string {
	return "event: " + name + "\n" + `data: {"type":"` + name + `",` + members + "}\n\n"
}
