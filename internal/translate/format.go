package translate

import (
	"bytes"
	"net/url"
	"strings"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/dialect/anthropic"
	google "github.com/weir/weir/internal/dialect/gemini"
	"github.com/weir/weir/internal/dialect/openai"
	"github.com/weir/weir/internal/dialect/sse"
	"github.com/weir/weir/internal/rawjson"
	"github.com/weir/weir/internal/translate/chat"
	"github.com/weir/weir/internal/translate/gemini"
	"github.com/weir/weir/internal/translate/messages"
	"github.com/weir/weir/internal/translate/neutral"
	"github.com/weir/weir/internal/translate/profile"
	"github.com/weir/weir/internal/translate/responses"
)

// Format is one way to ask a model for an answer.
type Format string

// The formats.
const (
	Chat      Format = "chat"      // OpenAI's Chat Completions
	Responses Format = "responses" // OpenAI's Responses
	Messages  Format = "messages"  // Anthropic's Messages
	Gemini    Format = "gemini"    // Google's generateContent
)

// codec is what each format's package provides.
type codec interface {
	ReadRequest(body *rawjson.Object) *neutral.Request
	WriteRequest(*neutral.Request, profile.Profile) ([]byte, error)
	Decoder(*neutral.Relay) func(*rawjson.Object)
	Encoder(*bytes.Buffer, profile.Caller) neutral.Sink
	WriteAnswer(*neutral.Answer, profile.Caller) []byte

	// Between two speakers of one format, requests and answers are only edited,
	// so that all that has no neutral form still gets through.
	EditRequest(body *rawjson.Object, r *neutral.Request, p profile.Profile) error
	Filter(profile.Caller) func(*rawjson.Object) (keep bool)
}

// formatOf returns the format that is posted to path, or "".
func formatOf(path string) Format {
	switch {
	case strings.HasSuffix(path, "/chat/completions"):
		return Chat
	case strings.HasSuffix(path, "/responses"):
		return Responses
	case Messages.dialect().Kind(path) == dialect.Generation:
		return Messages
	case Gemini.dialect().Kind(path) == dialect.Generation:
		return Gemini
	}
	return ""
}

func (f Format) codec() codec {
	switch f {
	case Responses:
		return responses.Codec{}
	case Messages:
		return messages.Codec{}
	case Gemini:
		return gemini.Codec{}
	default:
		return chat.Codec{}
	}
}

func (f Format) dialect() dialect.Dialect {
	switch f {
	case Messages:
		return anthropic.Dialect{}
	case Gemini:
		return google.Dialect{}
	default:
		return openai.Dialect{}
	}
}

// event frames one line of data.
func (f Format) event(name string, data []byte) []byte {
	if f == Gemini {
		return gemini.Event(data)
	}
	return sse.Format(name, data)
}

// path returns where a format is usually posted.
func (f Format) path(model string, streamed bool) *url.URL {
	switch {
	case f == Gemini && streamed:
		return &url.URL{Path: "/v1beta/models/" + model + ":streamGenerateContent", RawQuery: "alt=sse"}
	case f == Gemini:
		return &url.URL{Path: "/v1beta/models/" + model + ":generateContent"}
	case f == Chat:
		return &url.URL{Path: "/v1/chat/completions"}
	}
	return &url.URL{Path: "/v1/" + string(f)}
}
