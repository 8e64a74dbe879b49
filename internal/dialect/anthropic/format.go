package anthropic

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/dialect/neutral"
	"github.com/weir/weir/internal/dialect/sse"
	"github.com/weir/weir/internal/rawjson"
)

// Provider is Anthropic's API.
var Provider = &neutral.Provider{API: "anthropic", Dialect: Dialect{}, Formats: []*neutral.Format{messagesFormat}}

// Codec translates Messages, wherever it is served.
var Codec neutral.Codec = codec{}

// codec's methods are in request.go, answer.go and edit.go.
type codec struct{}

var messagesFormat = &neutral.Format{
	Name:        "messages",
	Codec:       Codec,
	Dialect:     Dialect{},
	Events:      Events{},
	Matches:     func(path string) bool { return strings.HasSuffix(path, "/messages") },
	Endpoint:    func(*url.URL, string, bool) *url.URL { return &url.URL{Path: "/v1/messages"} },
	FormatEvent: FormatEvent,
	NoJSONMode:  true,
	Enclose: func(body *rawjson.Object, h http.Header, streamed bool) {
		body.Delete("anthropic_version")
		if h.Get("Anthropic-Version") == "" {
			h.Set("Anthropic-Version", "2023-06-01")
		}
		encloseForHTTP(body, h, streamed)
	},
}

// VertexFormat is Messages as Vertex AI serves it, with the model in the path and the
// version in the body.
var VertexFormat = &neutral.Format{
	Name:    "vertex-messages",
	Codec:   Codec,
	Dialect: Dialect{},
	Events:  Events{},
	Matches: func(path string) bool { return vertexModel(path) != "" },
	Endpoint: func(_ *url.URL, model string, streamed bool) *url.URL {
		return &url.URL{Path: vertexPath("", model, streamed)}
	},
	ReplaceModel: vertexPath,
	FormatEvent:  FormatEvent,
	NoJSONMode:   true,
	Enclose: func(body *rawjson.Object, h http.Header, streamed bool) {
		body.Delete("model")
		body.Set("anthropic_version", "vertex-2023-10-16")
		encloseForHTTP(body, h, streamed)
	},
}

// encloseForHTTP undoes what is particular to Bedrock, where the body lists the beta
// features and the path asks for a stream.
func encloseForHTTP(body *rawjson.Object, h http.Header, streamed bool) {
	if betas := TakeBetas(body, h); len(betas) > 0 {
		h.Set("Anthropic-Beta", strings.Join(betas, ","))
	}
	if streamed {
		body.Set("stream", true)
	}
}

// TakeBetas removes a request's beta features from its body and its headers, and returns them.
func TakeBetas(body *rawjson.Object, h http.Header) []string {
	betas := strings.FieldsFunc(strings.Join(h["Anthropic-Beta"], ","), func(r rune) bool { return r == ',' || r == ' ' })
	for _, beta := range rawjson.Strings(body.Get("anthropic_beta")) {
		if !slices.Contains(betas, beta) {
			betas = append(betas, beta)
		}
	}
	h.Del("Anthropic-Beta")
	body.Delete("anthropic_beta")
	return betas
}

// FormatEvent returns the text of an event. The SDKs ignore one that has no name, so that
// is taken from the data if need be.
func FormatEvent(name string, data []byte) []byte {
	return sse.Format(cmp.Or(name, gjson.GetBytes(data, "type").Str), data)
}

const vertexModels = "/publishers/anthropic/models/"

// vertexModel returns the model that a path asks Vertex AI for, or "" if it is not such a path.
func vertexModel(path string) string {
	_, rest, _ := strings.Cut(path, vertexModels)
	if model, method, _ := strings.Cut(rest, ":"); model != "count-tokens" && (method == "rawPredict" || method == "streamRawPredict") {
		return model
	}
	return ""
}

// vertexPath returns the path of a model, in the same project and location as path.
func vertexPath(path, model string, streamed bool) string {
	location, _, _ := strings.Cut(path, vertexModels)
	if streamed {
		return location + vertexModels + model + ":streamRawPredict"
	}
	return location + vertexModels + model + ":rawPredict"
}
