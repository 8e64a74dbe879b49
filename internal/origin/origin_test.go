package origin_test

import (
	"testing"

	"github.com/weir/weir/internal/origin"
)

func TestOnlySchemeHostAndPortMatter(t *testing.T) {
	for _, c := range []struct {
		a, b string
		want bool
	}{
		{"https://h.test", "HTTPS://user:pass@H.test:443/v1?q=1", true},
		{"http://h.test:80", "http://h.test/", true},
		{"http://[::1]:80", "http://[::1]", true},
		{"https://h.test", "http://h.test", false},
		{"https://h.test", "https://h.test:80", false},
		{"http://h.test", "http://h.test:443", false},
		{"https://h.test", "https://h.test:8443", false},
		{"https://h.test", "https://api.h.test", false},
		{"", "", false},
		{"http://h.test/%", "http://h.test/%", false},
	} {
		if origin.Same(c.a, c.b) != c.want || origin.Same(c.b, c.a) != c.want {
			t.Errorf("Same(%q, %q) is not %v", c.a, c.b, c.want)
		}
	}
}
