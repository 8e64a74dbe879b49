package weirtest

import (
	"cmp"
	"fmt"
	"net/http"
	"path"
	"strings"

	"github.com/tidwall/gjson"
)

// geminiWire is Google's generateContent. It streams as ?alt=sse does.
type geminiWire struct{ googleErrors }

func (geminiWire) read(req *Request, body gjson.Result) {
	model, method, _ := strings.Cut(path.Base(req.URL.Path), ":")
	req.Model, req.Stream = model, method == "streamGenerateContent"
	req.MaxTokens = int(body.Get("generationConfig.maxOutputTokens").Int())
	for _, f := range body.Get("tools.#.functionDeclarations|@flatten").Array() {
		schema := cmp.Or(f.Get("parametersJsonSchema").Raw, f.Get("parameters").Raw)
		req.Tools = append(req.Tools, Tool{Name: f.Get("name").Str, Schema: schema})
	}
	for _, turn := range body.Get("contents").Array() {
		req.hear(cmp.Or(turn.Get("role").Str, "user"), turn.Get("parts"))
		for _, result := range turn.Get("parts.#.functionResponse.response").Array() {
			req.ToolResults = append(req.ToolResults, cmp.Or(result.Get("output").Str, result.Raw))
		}
	}
}

func (w geminiWire) whole(r *reply) string {
	return w.response(r, w.parts(r, []string{r.text}), `"finishReason":"STOP",`)
}

// stream has no closing event: the last part carries the reason for finishing.
func (w geminiWire) stream(r *reply) (events []event) {
	parts := w.parts(r, pieces(r.text))
	for i := range parts {
		finish := ""
		if i == len(parts)-1 {
			finish = `"finishReason":"STOP",`
		}
		events = append(events, event{"data: " + w.response(r, parts[i:i+1], finish) + "\r\n\r\n", true})
	}
	return events
}

func (w geminiWire) streamFailure(*reply) string {
	return "data: " + w.failure(problem{status: http.StatusServiceUnavailable}) + "\r\n\r\n"
}

func (geminiWire) parts(r *reply, texts []string) (parts []string) {
	if r.reasons {
		parts = append(parts, `{"thought":true,"text":`+quote(thought)+"}")
	}
	for _, text := range texts {
		if text != "" {
			parts = append(parts, `{"text":`+quote(text)+"}")
		}
	}
	for i, c := range r.calls {
		signature := ""
		if i == 0 {
			signature = `,"thoughtSignature":` + quote(r.signature)
		}
		parts = append(parts, fmt.Sprintf(`{"functionCall":{"name":%s,"args":%s}%s}`, quote(c.Name), oneLine(c.arguments), signature))
	}
	if len(parts) == 0 {
		return []string{`{"text":""}`}
	}
	return parts
}

func (geminiWire) response(r *reply, parts []string, finish string) string {
	u := r.usage
	return fmt.Sprintf(`{"candidates":[{"content":{"parts":%s,"role":"model"},%s"index":0}],"usageMetadata":{"promptTokenCount":%d,`+
		`"cachedContentTokenCount":%d,"candidatesTokenCount":%d,"totalTokenCount":%d},"modelVersion":%s,"responseId":"%s"}`,
		list(parts), finish, u.Input, u.Cached, u.Output, u.Input+u.Output, quote(r.req.Model), r.id)
}
