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
			if f.Codec == nil || f.Events == nil || f.FormatEvent == nil || f.Dialect != p.Dialect {
				t.Errorf("%s lacks a required field, or has another provider's dialect", f.Name)
			}
			path := f.Endpoint(&url.URL{}, "m", false).Path
			if FindFormat(func(other *neutral.Format) bool { return other.Name == f.Name || other.Matches(path) }) != f || !f.Matches(path) {
				t.Errorf("%s is not the first format with its name and its endpoint, %s", f.Name, path)
			}
			if kind := p.Dialect.Kind(path); kind != dialect.Generation {
				t.Errorf("%s is of kind %d, want a generation", path, kind)
			}
		}
	}
}

func TestUnknownAPIHasNoDialect(t *testing.T) {
	if d := Dialect("http"); d != nil {
		t.Errorf("got %T", d)
	}
}
