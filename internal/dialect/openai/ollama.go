package openai

import (
	"bytes"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/dialect/sse"
	"github.com/weir/weir/internal/rawjson"
)

// ollama is a stream of Ollama's own API, which an upstream serves beside its
// Chat Completions.
type ollama struct{}

func (ollama) Framing() sse.Framing { return sse.Lines }

func (ollama) Read(p *dialect.Progress, e *sse.Event) {
	switch {
	case bytes.HasSuffix(e.Data, []byte(`"done":false}`)): // as nearly every line does
		p.Content = true
	case rawjson.NonEmpty(gjson.GetBytes(e.Data, "error")):
		p.Fail(e.Data)
	case gjson.GetBytes(e.Data, "done").Bool():
		p.Usage = Dialect{}.Answer("", e.Data).Usage
		p.Whole, p.Ended = true, true
	case len(e.Data) > 0:
		p.Content = true
	}
}

func (ollama) Ping() string { return "" }

func (ollama) Error(p dialect.Problem) []byte {
	return append(rawjson.Marshal(struct {
		Error string `json:"error"`
	}{p.Message}), '\n')
}
