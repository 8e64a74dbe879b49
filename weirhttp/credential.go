package weirhttp

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/weir/weir/internal/dialect"
)

// credentials calls yield with each credential in a request, until it returns
// false. A key is the same whichever header carries it.
func credentials(r *http.Request, yield func(string) bool) {
	for _, name := range dialect.KeyHeaders {
		for _, value := range r.Header[name] {
			if scheme, rest, _ := strings.Cut(value, " "); strings.EqualFold(scheme, "Bearer") || strings.EqualFold(scheme, "token") {
				value = strings.TrimSpace(rest)
			}
			if value != "" && !yield(value) {
				return
			}
		}
	}
	if query := r.URL.RawQuery; strings.Contains(query, "key=") || strings.Contains(query, "token=") {
		values, _ := url.ParseQuery(query) // what parses is enough
		for _, name := range dialect.KeyParameters {
			if value := values.Get(name); value != "" && !yield(value) {
				return
			}
		}
	}
}

// credential returns a request's first credential, or "".
func credential(r *http.Request) (first string) {
	credentials(r, func(value string) bool {
		first = value
		return false
	})
	return first
}

// authorize adds key, or the user info of the upstream's URL, to a request that
// has no credential.
func (r *Route) authorize(req *http.Request, key string) {
	switch {
	case credential(req) != "":
	case key != "":
		req.Header.Del("Authorization") // "Bearer" alone, from an SDK with no key
		r.dialect.Authorize(req, key)
	case r.address.url != nil && r.address.url.User != nil:
		password, _ := r.address.url.User.Password()
		req.SetBasicAuth(r.address.url.User.Username(), password)
	}
}
