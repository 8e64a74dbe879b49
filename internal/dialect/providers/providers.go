// Package providers lists the model APIs that weir knows.
package providers

import (
	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/dialect/anthropic"
	"github.com/weir/weir/internal/dialect/gemini"
	"github.com/weir/weir/internal/dialect/openai"
)

var all = [...]struct {
	API     string
	Dialect dialect.Dialect
}{{"openai", openai.Dialect{}}, {"anthropic", anthropic.Dialect{}}, {"gemini", gemini.Dialect{}}}

// APIs returns the providers' names, as an upstream's "api" setting gives them.
func APIs() (names []string) {
	for _, p := range all {
		names = append(names, p.API)
	}
	return names
}

// Dialect returns the dialect of the named API, or nil if no provider has that name.
func Dialect(api string) dialect.Dialect {
	for _, p := range all {
		if p.API == api {
			return p.Dialect
		}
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
