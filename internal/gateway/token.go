package gateway

import (
	"crypto/subtle"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/weir/weir/internal/dialect"
)

// takeToken reports whether r, or the prefix of its path, gives the token. It
// removes the token from every place that holds it, so that none is forwarded.
func takeToken(r *http.Request, prefix, token string) bool {
	found := false
	is := func(given string) bool {
		same := subtle.ConstantTimeCompare([]byte(given), []byte(token)) == 1
		found = found || same
		return same
	}
	is(prefix)
	is(r.Header.Get("Weir-Token")) // weirhttp forwards none of weir's own headers

	for _, name := range dialect.KeyHeaders {
		values := slices.DeleteFunc(r.Header[name], func(value string) bool {
			_, afterScheme, _ := strings.Cut(value, " ")
			return is(value) || is(strings.TrimSpace(afterScheme))
		})
		if len(values) == 0 {
			delete(r.Header, name)
		} else {
			r.Header[name] = values
		}
	}

	// The query is edited as text, since encoding it again would change it.
	if r.URL.RawQuery != "" {
		r.URL.RawQuery = strings.Join(slices.DeleteFunc(strings.Split(r.URL.RawQuery, "&"), func(pair string) bool {
			name, escaped, _ := strings.Cut(pair, "=")
			value, err := url.QueryUnescape(escaped)
			return slices.Contains(dialect.KeyParameters[:], name) && err == nil && is(value)
		}), "&")
	}

	// A client that follows a link names the URL that it came from, and so the
	// token, wherever and however that was written.
	if strings.Contains(r.Referer(), "//"+r.Host+"/") {
		r.Header.Del("Referer")
	}
	return found
}
