package anthropic

import (
	"net/http"
	"net/url"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/dialect/neutral"
	"github.com/weir/weir/internal/dialect/sse"
)

// Provider is Anthropic's API.
var Provider = &neutral.Provider{API: "anthropic", Dialect: Dialect{}, Formats: []*neutral.Format{messagesFormat}}

var messagesFormat = &neutral.Format{
	Name:        "messages",
	Codec:       codec{},
	Dialect:     Dialect{},
	Events:      events{},
	Matches:     func(path string) bool { return Dialect{}.Kind(path) == dialect.Generation },
	Endpoint:    func(*url.URL, string, bool) *url.URL { return &url.URL{Path: "/v1/messages"} },
	FormatEvent: sse.Format,
	Header:      http.Header{"Anthropic-Version": {"2023-06-01"}},
	NoJSONMode:  true,
}

// codec translates Messages. Its methods are in request.go, answer.go and edit.go.
type codec struct{}
