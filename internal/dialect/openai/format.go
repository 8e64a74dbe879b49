package openai

import (
	"net/url"
	"strings"

	"github.com/weir/weir/internal/dialect/neutral"
	"github.com/weir/weir/internal/dialect/sse"
)

// Provider is OpenAI's API, as OpenAI and compatible servers offer it.
var Provider = &neutral.Provider{
	API:     "openai",
	Dialect: Dialect{},
	Formats: []*neutral.Format{chatFormat, responsesFormat},
	Choose:  chooseFormat,
}

var chatFormat = &neutral.Format{
	Name:        "chat",
	Codec:       chatCodec{},
	Dialect:     Dialect{},
	Events:      chatEvents{},
	Matches:     func(path string) bool { return strings.HasSuffix(path, "/chat/completions") },
	Endpoint:    func(*url.URL, string, bool) *url.URL { return &url.URL{Path: "/v1/chat/completions"} },
	FormatEvent: sse.Format,
}

var responsesFormat = &neutral.Format{
	Name:        "responses",
	Codec:       responsesCodec{},
	Dialect:     Dialect{},
	Events:      responsesEvents{},
	Matches:     func(path string) bool { return strings.HasSuffix(path, "/responses") },
	Endpoint:    func(*url.URL, string, bool) *url.URL { return &url.URL{Path: "/v1/responses"} },
	FormatEvent: sse.Format,
	RequiredBy:  func(p neutral.Profile) bool { return p.Server == neutral.OpenAI && p.OnlyResponses() },
}

// chatCodec translates Chat Completions. Its methods are in the chat_ files.
type chatCodec struct{}

// responsesCodec translates Responses. Its methods are in the responses_ files.
type responsesCodec struct{}

// chooseFormat picks between the two formats. Compatible servers, and Azure's
// deployments, support Chat Completions best. OpenAI's own newer models need
// Responses in order to use tools, but Responses has no stop sequences.
func chooseFormat(r *neutral.Request, from *neutral.Format, p neutral.Profile, base *url.URL) *neutral.Format {
	switch {
	case p.Server != neutral.OpenAI || strings.Contains(base.Path, "/deployments/"):
		return chatFormat
	case p.OnlyResponses(), from != chatFormat && len(r.Stop) == 0:
		return responsesFormat
	}
	return chatFormat
}
