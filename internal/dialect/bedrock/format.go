package bedrock

import (
	"net/http"
	"net/url"

	"github.com/weir/weir/internal/dialect/anthropic"
	"github.com/weir/weir/internal/dialect/neutral"
	"github.com/weir/weir/internal/dialect/sse"
	"github.com/weir/weir/internal/rawjson"
)

// Provider is Bedrock's runtime API.
var Provider = &neutral.Provider{
	API:     "bedrock",
	Dialect: Dialect{},
	Formats: []*neutral.Format{converseFormat, invokeFormat},
	ByModel: true,
	Choose:  chooseFormat,
}

// chooseFormat speaks to Claude in its own format, which loses less than Converse, unless
// the caller wrote Converse itself.
func chooseFormat(_ *neutral.Request, from *neutral.Format, p neutral.Profile, _ *url.URL) *neutral.Format {
	if p.IsClaude() && from != converseFormat {
		return invokeFormat
	}
	return converseFormat
}

// invokeFormat is Anthropic's Messages under Invoke.
var invokeFormat = newFormat("bedrock-messages", invoke, invokeStream, neutral.Format{
	Codec:       anthropic.Codec,
	Events:      messagesEvents{},
	FormatEvent: anthropic.FormatEvent,
	Enclose: func(body *rawjson.Object, h http.Header, _ bool) {
		body.Delete("model", "stream")
		body.Set("anthropic_version", "bedrock-2023-05-31")
		h.Del("Anthropic-Version")
		if betas := anthropic.TakeBetas(body, h); len(betas) > 0 {
			body.Set("anthropic_beta", betas)
		}
	},
})

var converseFormat = newFormat("converse", converse, converseStream, neutral.Format{
	Codec:       converseCodec{},
	Events:      converseEvents{},
	FormatEvent: sse.Format,
})

// converseCodec translates Converse. Its methods are in request.go and answer.go.
type converseCodec struct{}

// newFormat completes f, a format whose paths end in one of two actions.
func newFormat(name, whole, streaming string, f neutral.Format) *neutral.Format {
	f.Name, f.Dialect, f.NoJSONMode = name, Dialect{}, true
	f.Matches = func(path string) bool {
		_, action := splitPath(path)
		return action == whole || action == streaming
	}
	f.Endpoint = func(_ *url.URL, model string, streamed bool) *url.URL {
		action := whole
		if streamed {
			action = streaming
		}
		return &url.URL{Path: "/model/" + model + "/" + action, RawPath: "/model/" + url.PathEscape(model) + "/" + action}
	}
	return &f
}
