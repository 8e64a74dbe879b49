package weirtest

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"path"
	"regexp"
	"strings"
	"sync"

	"github.com/aws/smithy-go/eventstream"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// A Cloud serves other vendors' models at paths of its own.
type Cloud string

// The clouds whose paths a provider knows.
const (
	Bedrock Cloud = "bedrock"
	Vertex  Cloud = "vertex"
	Azure   Cloud = "azure"
)

// AccessToken is the OAuth token that a provider issues.
const AccessToken = "ya29.weirtest-access-token" //nolint:gosec // it opens nothing

func issueToken(*Request) (int, string) {
	return http.StatusOK, `{"access_token":"` + AccessToken + `","token_type":"Bearer","expires_in":3600}`
}

var bedrockPath = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`/model/(.+)/(invoke|invoke-with-response-stream|converse|converse-stream)$`)
})

func cloudOf(path string) Cloud {
	switch {
	case strings.Contains(path, "/model/") && bedrockPath().MatchString(path):
		return Bedrock
	case strings.Contains(path, "/publishers/"):
		return Vertex
	case strings.Contains(path, "/openai/deployments/"):
		return Azure
	}
	return ""
}

// readCloudPath fills in what a cloud takes from the path, and not from the body.
func (r *Request) readCloudPath() {
	switch r.Cloud {
	case Bedrock:
		m := bedrockPath().FindStringSubmatch(r.URL.Path)
		r.Model, r.Stream = m[1], strings.HasSuffix(m[2], "stream")
	case Vertex:
		r.Model, _, _ = strings.Cut(path.Base(r.URL.Path), ":")
	case Azure:
		_, rest, _ := strings.Cut(r.URL.Path, "/deployments/")
		r.Model, _, _ = strings.Cut(rest, "/")
	}
}

// checkCloud applies a cloud's own rules for Messages, and returns the body without the
// members that are the cloud's.
func checkCloud(v *validator, req *Request) gjson.Result {
	body := gjson.ParseBytes(req.Body)
	version, ok := map[Cloud]string{Bedrock: "bedrock-2023-05-31", Vertex: "vertex-2023-10-16"}[req.Cloud]
	if !ok || req.Dialect != Messages {
		return body
	}
	v.require(body.Get("anthropic_version").Str == version, "anthropic_version: must be %s.", version)
	v.without(body, "model", "diagnostics")
	text, _ := sjson.Delete(body.Raw, "anthropic_version") // It fails only for an empty key.
	if req.Cloud == Bedrock {
		v.without(body, "stream")
		text, _ = sjson.Delete(text, "anthropic_beta")
	} else {
		v.require(body.Get("stream").Bool() == strings.HasSuffix(req.URL.Path, ":streamRawPredict"), "stream does not match the method.")
	}
	return gjson.Parse(text)
}

// bedrockWire gives another wire's events and errors the form that they have on Bedrock.
type bedrockWire struct{ wire }

func (w bedrockWire) stream(r *reply) (events []event) {
	for _, e := range w.wire.stream(r) {
		name, data, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(e.text), "event: "), "\ndata: ")
		if name == "ping" {
			continue
		}
		if r.req.Dialect == Messages {
			name, data = "chunk", `{"bytes":"`+base64.StdEncoding.EncodeToString([]byte(data))+`","p":"abcd"}`
		}
		events = append(events, event{frame("event", name, data), e.content})
	}
	return events
}

func (bedrockWire) failure(p problem) string {
	switch {
	case p.cause == overflow:
		p.message = "Input is too long for requested model."
	case p.cause == noCredit:
		p.message = "Model access is denied: the payment for your account is overdue."
	case p.status == http.StatusTooManyRequests && p.message == "":
		p.message = "Too many tokens, please wait before trying again."
	}
	return plainWire{}.failure(p)
}

func (w bedrockWire) streamFailure(*reply) string {
	return frame("exception", "serviceUnavailableException", w.failure(problem{status: http.StatusServiceUnavailable}))
}

func bedrockException(status int) string {
	return cmp.Or(map[int]string{
		http.StatusForbidden: "AccessDeniedException", http.StatusNotFound: "ResourceNotFoundException",
		http.StatusTooManyRequests: "ThrottlingException", http.StatusInternalServerError: "InternalServerException",
		http.StatusServiceUnavailable: "ServiceUnavailableException", statusOverloaded: "ServiceUnavailableException",
	}[status], "ValidationException")
}

// frame writes one message of AWS's event stream.
func frame(messageType, name, payload string) string {
	var b strings.Builder
	_ = eventstream.NewEncoder().Encode(&b, eventstream.Message{Payload: []byte(payload), Headers: eventstream.Headers{ // A Builder takes any write.
		{Name: ":" + messageType + "-type", Value: eventstream.StringValue(name)},
		{Name: ":content-type", Value: eventstream.StringValue("application/json")},
		{Name: ":message-type", Value: eventstream.StringValue(messageType)},
	}})
	return b.String()
}
