package weirtest

import (
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/tidwall/gjson"
)

// A Dialect is a wire format.
type Dialect string

// The dialects that a provider speaks.
const (
	Plain     Dialect = "http"      // any other HTTP request
	Chat      Dialect = "chat"      // OpenAI's Chat Completions
	Responses Dialect = "responses" // OpenAI's Responses
	Messages  Dialect = "messages"  // Anthropic's Messages
	Gemini    Dialect = "gemini"    // Google's generateContent
)

// A Request is what a client sent, read the same way in every dialect. It must
// not be changed.
type Request struct {
	Dialect Dialect
	Method  string
	URL     *url.URL
	Header  http.Header
	Body    []byte // decompressed
	Key     string // the API key or bearer token, wherever it was put

	Model       string
	Stream      bool
	Prompt      string   // the text of the last user message that has any
	Tools       []Tool   // offered to the model
	ToolResults []string // the text of each tool result in the conversation
	MaxTokens   int      // the cap on the answer; zero if there is none
	InputTokens int      // by the provider's own count

	side sideEndpoint // nil for a call
}

// A Tool is one that a request offers.
type Tool struct {
	Name      string
	Schema    string // of its arguments, as JSON
	Namespace string // Responses only: the group that holds it
	Custom    bool   // Responses only: it takes free text, not JSON
}

// Tool finds an offered tool by its name.
func (r *Request) Tool(name string) (Tool, bool) {
	for _, t := range r.Tools {
		if t.Name == name {
			return t, true
		}
	}
	return Tool{}, false
}

// maxBody bounds a request after decompression.
const maxBody = 128 << 20

// readRequest returns as much as could be read, even with an error.
func readRequest(r *http.Request) (*Request, error) {
	req := &Request{Method: r.Method, URL: r.URL, Header: r.Header, Key: cmp.Or(
		r.Header.Get("X-Api-Key"),
		r.Header.Get("X-Goog-Api-Key"),
		strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "),
		r.URL.Query().Get("key"),
	)}
	req.Dialect, req.side = route(r)
	var err error
	if req.Body, err = readBody(r); err != nil {
		return req, fmt.Errorf("could not read the request body: %w", err)
	}
	if req.Dialect == Plain || r.Method != http.MethodPost {
		return req, nil
	}
	if !json.Valid(req.Body) { // gjson's own check has no bound on nesting
		return req, errors.New("the request body is not valid JSON")
	}
	body := gjson.ParseBytes(req.Body)
	req.Model, req.Stream = body.Get("model").Str, body.Get("stream").Bool()
	req.InputTokens = promptTokens(body)
	wireOf(req.Dialect).read(req, body)
	if req.Model == "" {
		return req, errors.New("you must provide a model parameter")
	}
	return req, nil
}

func route(r *http.Request) (Dialect, sideEndpoint) {
	ends := func(suffix string) bool { return strings.HasSuffix(r.URL.Path, suffix) }
	switch post := r.Method == http.MethodPost; {
	case post && ends("/chat/completions"):
		return Chat, nil
	case post && ends("/responses"):
		return Responses, nil
	case post && ends("/messages"):
		return Messages, nil
	case post && (ends(":generateContent") || ends(":streamGenerateContent")):
		return Gemini, nil
	case post && ends("/messages/count_tokens"):
		return Messages, countTokens
	case post && ends("/responses/input_tokens"):
		return Responses, countTokens
	case post && ends(":countTokens"):
		return Gemini, countTokens
	case r.Header.Get("Upgrade") != "":
		return Responses, declineUpgrade
	case r.Method == http.MethodGet && path.Base(r.URL.Path) == "models":
		return listDialect(r), listModels
	case ends("/api/hello"):
		return Messages, hello
	}
	return Plain, nil
}

func readBody(r *http.Request) ([]byte, error) {
	var body io.Reader = r.Body
	switch encoding := r.Header.Get("Content-Encoding"); encoding {
	case "", "identity":
	case "gzip":
		z, err := gzip.NewReader(body)
		if err != nil {
			return nil, err
		}
		body = z
	case "zstd":
		z, err := zstd.NewReader(body, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		defer z.Close()
		body = z
	default:
		return nil, fmt.Errorf("unknown Content-Encoding %q", encoding)
	}
	return io.ReadAll(http.MaxBytesReader(nil, io.NopCloser(body), maxBody))
}

// textOf joins the text in content, which is a string or a list of parts.
func textOf(content gjson.Result) string {
	if content.Type == gjson.String {
		return content.Str
	}
	var parts []string
	for _, part := range content.Get("#.text").Array() {
		parts = append(parts, part.Str)
	}
	return strings.Join(parts, "\n")
}

// hear notes a message's text as the prompt, if it is the user's.
func (r *Request) hear(role string, content gjson.Result) {
	if role == "user" {
		r.Prompt = cmp.Or(textOf(content), r.Prompt)
	}
}
