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
	"unicode"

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
	Converse  Dialect = "converse"  // Amazon Bedrock's Converse
)

// A Request is what a client sent, read the same way in every dialect. It must
// not be changed.
type Request struct {
	Dialect Dialect     // the wire format, as told by the path
	Cloud   Cloud       // the cloud whose paths the request uses; empty for none
	Method  string      // the HTTP method
	URL     *url.URL    // the path and query
	Header  http.Header // the headers as they arrived
	Body    []byte      // the body, decompressed
	Key     string      // the API key or bearer token, wherever it was put

	Model       string   // the model asked for; empty in the Plain dialect
	Stream      bool     // whether the client asked for a stream
	Prompt      string   // the text of the last user message that has any
	Tools       []Tool   // the tools offered to the model
	ToolResults []string // the text of each tool result in the conversation
	MaxTokens   int      // the cap on the answer; zero if there is none
	InputTokens int      // the size of the prompt, by the provider's own count

	aux auxEndpoint // nil for a call
}

// A Tool is one that a request offers.
type Tool struct {
	Name      string // what the model calls it by
	Schema    string // the JSON Schema of its arguments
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
		r.Header.Get("Api-Key"),
		readSignature(r).keyID,
		strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "),
		r.URL.Query().Get("key"),
	)}
	req.Dialect, req.aux = route(r)
	req.Cloud = cloudOf(r.URL.Path)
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
	req.readCloudPath()
	if req.Model == "" {
		return req, errors.New("you must provide a model parameter")
	}
	return req, nil
}

func route(r *http.Request) (Dialect, auxEndpoint) {
	ends := func(suffix string) bool { return strings.HasSuffix(r.URL.Path, suffix) }
	switch post := r.Method == http.MethodPost; {
	case post && ends("/chat/completions"):
		return Chat, nil
	case post && ends("/responses"):
		return Responses, nil
	case post && ends("/count-tokens:rawPredict"):
		return Messages, countTokens
	case post && (ends("/messages") || ends(":rawPredict") || ends(":streamRawPredict")),
		post && cloudOf(r.URL.Path) == Bedrock && (ends("/invoke") || ends("/invoke-with-response-stream")):
		return Messages, nil
	case post && (ends("/converse") || ends("/converse-stream")):
		return Converse, nil
	case post && ends("/token") && strings.HasPrefix(r.Header.Get("Content-Type"), "application/x-www-form-urlencoded"):
		return Plain, issueToken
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

// notePrompt notes a message's text as the prompt, if it is the user's.
func (r *Request) notePrompt(role string, content gjson.Result) {
	if role == "user" {
		r.Prompt = cmp.Or(textOf(content), r.Prompt)
	}
}

// An auxEndpoint answers a request that is not a call, such as a count of tokens.
type auxEndpoint func(*Request) (status int, body string)

func countTokens(r *Request) (int, string) {
	field := "input_tokens"
	if r.Dialect == Gemini {
		field = "totalTokens"
	}
	return http.StatusOK, fmt.Sprintf(`{"%s":%d}`, field, r.InputTokens)
}

// declineUpgrade gives the status on which Codex drops WebSocket for HTTP.
func declineUpgrade(r *Request) (int, string) {
	p := problem{status: http.StatusUpgradeRequired, message: "WebSocket is not served here."}
	return p.status, wireOf(r.Dialect).failure(p)
}

// hello answers the check that Claude Code makes as it starts.
func hello(*Request) (int, string) { return http.StatusOK, `{"message":"hello"}` }

// listDialect tells whose list of models is wanted: all three share the path.
func listDialect(r *http.Request) Dialect {
	switch {
	case r.Header.Get("Anthropic-Version") != "":
		return Messages
	case r.Header.Get("X-Goog-Api-Key") != "", strings.HasSuffix(r.URL.Path, "/v1beta/models"):
		return Gemini
	}
	return Chat
}

// listModels names one model, though a call may ask for any.
func listModels(r *Request) (int, string) {
	switch r.Dialect {
	case Messages:
		return http.StatusOK, `{"data":[{"type":"model","id":"weirtest","display_name":"weirtest",` +
			`"created_at":"2026-01-01T00:00:00Z"}],"has_more":false,"first_id":"weirtest","last_id":"weirtest"}`
	case Gemini:
		return http.StatusOK, `{"models":[{"name":"models/weirtest","displayName":"weirtest",` +
			`"supportedGenerationMethods":["generateContent","countTokens"]}]}`
	default:
		return http.StatusOK, `{"object":"list","data":[{"id":"weirtest","object":"model",` +
			`"created":1767225600,"owned_by":"system"}]}`
	}
}

// imageTokens is the cost of an attachment, whatever its size in bytes.
const imageTokens = 1000

// CountTokens counts text as the provider does: one token for each mark, and one for
// every five letters or digits of a word, rounded up. As with a real tokenizer,
// the bytes in a token depend on the text: about four in English.
func CountTokens(text string) int {
	tokens, run := 0, 0
	for _, r := range text {
		switch {
		case unicode.IsSpace(r):
			run = 0
		case r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r)):
			if run%5 == 0 {
				tokens++
			}
			run++
		default:
			tokens++
			run = 0
		}
	}
	return tokens
}

// promptTokens counts the parts of a request that a model would read.
func promptTokens(body gjson.Result) (n int) {
	for key, value := range body.ForEach {
		switch key.Str {
		case "messages", "input", "contents", "system", "instructions", "systemInstruction", "tools", "toolConfig":
			n += valueTokens(value)
		}
	}
	return n
}

func valueTokens(v gjson.Result) (n int) {
	if v.Type != gjson.JSON {
		return CountTokens(v.Str)
	}
	for key, value := range v.ForEach {
		if value.Type == gjson.String && (key.Str == "data" || isDataURL(key.Str, value.Str)) {
			n += imageTokens
		} else {
			n += valueTokens(value)
		}
	}
	return n
}

func isDataURL(key, value string) bool {
	return strings.HasSuffix(key, "url") && strings.HasPrefix(value, "data:")
}
