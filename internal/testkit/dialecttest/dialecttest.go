// Package dialecttest holds what the tests of wire formats share.
package dialecttest

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testkit/outside"
)

// Header reads "name: value" pairs, separated by newlines or " | ".
func Header(text string) http.Header {
	h := http.Header{}
	for line := range strings.Lines(strings.ReplaceAll(text, " | ", "\n")) {
		if name, value, ok := strings.Cut(line, ":"); ok {
			h.Add(strings.TrimSpace(name), strings.TrimSpace(value))
		}
	}
	return h
}

// Exchange is a recorded request to a real provider, and its reply.
type Exchange struct {
	// Name is PROVIDER-CASE. Several exchanges may share one.
	Name string

	Method, URL, Request string
	Status               int
	Headers              map[string]string
	Body                 string
}

// Header returns the reply's headers.
func (e *Exchange) Header() http.Header {
	h := http.Header{}
	for name, value := range e.Headers {
		h.Set(name, value)
	}
	return h
}

// IsStream reports whether the reply is a stream of events.
func (e *Exchange) IsStream() bool {
	return strings.HasPrefix(e.Headers["content-type"], "text/event-stream")
}

// Recordings returns the recorded exchanges, with their placeholders filled in.
// They are outside data, so the test is skipped where that is not available.
func Recordings(t testing.TB) []Exchange {
	t.Helper()
	var all []Exchange
	for _, file := range outside.Files(t, "recordings/*.json") {
		var exchanges []Exchange
		data, err := os.ReadFile(file)
		if err == nil {
			err = json.Unmarshal(data, &exchanges)
		}
		if err != nil {
			t.Fatal(err)
		}
		for _, e := range exchanges {
			e.Name = strings.TrimSuffix(filepath.Base(file), ".json")
			e.URL = strings.Replace(e.URL, "<OLLAMA_API_BASE>", "http://localhost:11434/v1", 1)
			e.Request = strings.ReplaceAll(e.Request, "<MASSIVE_TEXT>", strings.Repeat("a", 1e6))
			all = append(all, e)
		}
	}
	return all
}
