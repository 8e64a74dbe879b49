package openai

import (
	"bytes"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/dialect/sse"
	"github.com/weir/weir/internal/rawjson"
)

// comment is a ping that no parser of events hands to its caller.
const comment = ": keep-alive\n\n"

// chat is a stream of Chat Completions.
type chat struct {
	choices int // how many were asked for; zero means one
	// takesEmptyChunk says that the caller asked for usage, which comes in a chunk
	// with no choices. Other callers often read choices[0] unchecked, and the Go
	// SDK's accumulator rejects a chunk that lacks the answer's id.
	takesEmptyChunk bool
}

func (chat) Framing() sse.Framing { return sse.Blocks }

func (c chat) Read(p *dialect.Progress, e *sse.Event) {
	switch {
	case string(e.Data) == "[DONE]":
		p.Whole, p.Ended = true, true
	case string(e.Name) == "error":
		p.Fail(e.Data)
	case p.Content && !isNotable(bytes.TrimSuffix(bytes.TrimPrefix(e.Data, p.Head), p.Tail)):
		// Nearly every chunk is only more content, and is not parsed.
	case rawjson.Valid(e.Data):
		c.readChunk(p, e.Data)
		if !p.Whole {
			p.Head, p.Tail = aroundDelta(e.Data)
		}
	}
}

// aroundDelta returns what stands before and after a chunk's delta, which the next is
// likely to repeat, unless it is notable. Neither parts a key from its value.
func aroundDelta(data []byte) (head, tail []byte) {
	const key = `"delta":`
	start := bytes.Index(data, []byte(key)) + len(key)
	if start < len(key) || isNotable(data) {
		return nil, nil
	}
	data = bytes.Clone(data)
	_, rest := rawjson.Cut(rawjson.Text(bytes.TrimSpace(data[start:])))
	return data[:start], data[len(data)-len(rest):]
}

// isNotable reports whether part of a chunk may hold an ending, usage or an error,
// of which some have only a message to show for it.
func isNotable(data []byte) bool {
	return rawjson.Mentions(data, "_reason", "usage", "error", "message")
}

func (c chat) readChunk(p *dialect.Progress, data []byte) {
	var choices, counts, groq gjson.Result
	for key, value := range gjson.ParseBytes(data).ForEach {
		switch {
		case key.Str == "error" && rawjson.NonEmpty(value), key.Str == "object" && value.Str == "error":
			p.Fail(data)
			return
		case key.Str == "choices":
			choices = value
		case key.Str == "usage":
			counts = value
		case key.Str == "x_groq":
			groq = value.Get("usage")
		}
	}
	if groq.IsObject() {
		p.Usage = readGroqUsage(groq)
	} else if counts.IsObject() && p.Usage.Free == 0 {
		p.Usage = readUsage(counts)
	}
	choices.ForEach(func(_, choice gjson.Result) bool {
		switch choice.Get("finish_reason").Str {
		case "":
			p.Content = p.Content || hasContent(choice)
		case "error":
			p.Fail([]byte(choice.Raw))
		default:
			p.Finish(rawjson.Count(choice.Get("index")), c.choices)
		}
		return true
	})
}

// hasContent takes any field of a delta but the role for content, since servers
// have many names for reasoning.
func hasContent(choice gjson.Result) bool {
	found := choice.Get("text").Str != ""
	choice.Get("delta").ForEach(func(key, value gjson.Result) bool {
		found = found || key.Str != "role" && rawjson.NonEmpty(value)
		return !found
	})
	return found
}

func (c chat) Ping() string {
	if c.takesEmptyChunk {
		// Some callers time the gaps between chunks, and do not count comments.
		return `data: {"object":"chat.completion.chunk","choices":[]}` + "\n\n"
	}
	return comment
}

func (chat) Error(p dialect.Problem) []byte { return sse.Format("", Dialect{}.Error(p)) }
