package limit

import (
	"net/http"

	"github.com/cespare/xxhash/v2"
)

// scopeHeaders name whom a provider keeps its limits for, whichever key is used.
var scopeHeaders = [...]string{"Anthropic-Organization-Id", "Anthropic-Workspace-Id", "Openai-Organization", "Openai-Project"}

// Scope returns a hash of the organisation and project that a reply names, or zero if
// it names none.
func Scope(h http.Header) (scope uint64) {
	for _, name := range scopeHeaders {
		if values := h[name]; len(values) > 0 && values[0] != "" {
			scope = 31*scope + xxhash.Sum64String(values[0])
		}
	}
	return scope
}
