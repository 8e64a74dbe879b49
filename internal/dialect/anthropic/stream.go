package anthropic

import (
	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/dialect/sse"
)

// messages is a stream of the Messages API.
type messages struct{ model string }

func (messages) Framing() sse.Framing { return sse.Blocks }

func (m messages) Read(p *dialect.Progress, e *sse.Event) {
	switch string(dialect.EventType(e)) {
	case "message_start":
		p.Usage = addUsage(p.Usage, m.model, gjson.GetBytes(e.Data, "message.usage"))
	case "content_block_start":
		p.Content = p.Content || gjson.GetBytes(e.Data, "content_block.text").Str != ""
	case "content_block_delta", "content_block_stop":
		p.Content = true
	case "message_delta":
		p.Usage = addUsage(p.Usage, m.model, gjson.GetBytes(e.Data, "usage"))
	case "message_stop":
		p.Whole, p.Ended = true, true
	case "error":
		p.Fail(e.Data)
	}
}

func (messages) Ping() string { return "event: ping\n" + `data: {"type": "ping"}` + "\n\n" }

func (messages) Error(p dialect.Problem) []byte { return sse.Format("error", Dialect{}.Error(p)) }
