package providers

import (
	"net/url"
	"testing"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/dialect/neutral"
)

func TestEveryFormatIsCompleteAndCanBeFound(t *testing.T) {
	for _, p := range all {
		if Named(p.API) != p {
			t.Errorf("two providers are named %s", p.API)
		}
		for _, f := range p.Formats {
			if f.Codec == nil || f.Events == nil || f.FormatEvent == nil || f.Dialect == nil {
				t.Errorf("%s lacks a required field", f.Name)
			}
			path := f.Endpoint(&url.URL{}, "m", false).Path
			if FindFormat(func(other *neutral.Format) bool { return other.Name == f.Name || other.Matches(path) }) != f || !f.Matches(path) {
				t.Errorf("%s is not the first format with its name and its endpoint, %s", f.Name, path)
			}
			if d, kind := Recognise(p.Dialect, path); kind != dialect.Generation || d != f.Dialect {
				t.Errorf("%s is of kind %d in %T, want a generation in %T", path, kind, d, f.Dialect)
			}
		}
	}
}

func TestUnknownAPIHasNoDialect(t *testing.T) {
	if d := Dialect("http"); d != nil {
		t.Errorf("got %T", d)
	}
}
