// Package providers lists the model APIs that weir knows. It is the only package
// that imports them: the rest of weir finds their dialects and formats here.
package providers

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/dialect/anthropic"
	"github.com/weir/weir/internal/dialect/bedrock"
	"github.com/weir/weir/internal/dialect/gemini"
	"github.com/weir/weir/internal/dialect/neutral"
	"github.com/weir/weir/internal/dialect/openai"
)

// all has a line for each provider. If two recognise a path, the earlier one wins.
var all = []*neutral.Provider{
	openai.Provider,
	anthropic.Provider,
	gemini.Provider,
	bedrock.Provider,
	vertex,
}

// vertex is Vertex AI, which serves Google's models and Anthropic's, each in its
// vendor's format.
var vertex = &neutral.Provider{
	API:     "vertex",
	Dialect: gemini.Dialect{},
	Formats: []*neutral.Format{gemini.Format, anthropic.VertexFormat},
	ByModel: true,
	Choose: func(_ *neutral.Request, _ *neutral.Format, p neutral.Profile, _ *url.URL) *neutral.Format {
		if p.IsClaude() {
			return anthropic.VertexFormat
		}
		return gemini.Format
	},
}

// APIs returns the providers' names, as an upstream's "api" setting gives them.
func APIs() (names []string) {
	for _, p := range all {
		names = append(names, p.API)
	}
	return names
}

// Named returns the provider of the named API, or nil if there is none.
func Named(api string) *neutral.Provider {
	for _, p := range all {
		if p.API == api {
			return p
		}
	}
	return nil
}

// Dialect returns the dialect of the named API, or nil if no provider has that name.
func Dialect(api string) dialect.Dialect {
	if p := Named(api); p != nil {
		return p.Dialect
	}
	return nil
}

// Recognise returns the dialect and kind of a POST to a model API whose own
// dialect is own. The path decides, because one server often speaks several
// dialects: Ollama and OpenRouter also serve Messages.
func Recognise(own dialect.Dialect, path string) (dialect.Dialect, dialect.Kind) {
	if kind := own.Kind(path); kind != dialect.Other {
		return own, kind
	}
	for _, p := range all {
		if kind := p.Dialect.Kind(path); kind != dialect.Other {
			return p.Dialect, kind
		}
	}
	return own, dialect.Other
}

// IsModelCall reports whether a request to an unknown host can only be meant for a model.
// Paths such as /messages and /responses are not enough, since other APIs use them
// for writes, which must never be repeated.
func IsModelCall(r *http.Request) bool {
	if r.Method != http.MethodPost {
		return false
	}
	switch path := r.URL.Path; {
	case strings.HasSuffix(path, "/v1/messages"):
		return r.Header.Get("Anthropic-Version") != ""
	case strings.HasSuffix(path, "/v1/responses"), strings.HasSuffix(path, "/v1/embeddings"):
		return strings.Contains(strings.ToLower(r.UserAgent()), "openai")
	case bedrock.Dialect{}.Kind(path) == dialect.Generation:
		return strings.Contains(r.Header.Get("Authorization"), "/bedrock/aws4_request")
	default:
		return anthropic.VertexFormat.Matches(path) || strings.HasSuffix(path, "/chat/completions") || strings.HasSuffix(path, ":generateContent") ||
			strings.HasSuffix(path, ":streamGenerateContent")
	}
}

// FindFormat returns the first format for which match is true, or nil.
func FindFormat(match func(*neutral.Format) bool) *neutral.Format {
	for _, p := range all {
		if i := slices.IndexFunc(p.Formats, match); i >= 0 {
			return p.Formats[i]
		}
	}
	return nil
}
