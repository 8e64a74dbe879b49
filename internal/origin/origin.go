// Package origin compares the origins of URLs: their scheme, host and port
// (RFC 6454). weir sends a credential only to the origin that it was meant for,
// so every part of weir must agree on when two URLs have the same one.
package origin

import (
	"net/url"
	"strings"
)

// Of returns u's origin in a form that can be compared with ==. It is in lower
// case and leaves out a default port, as in "https://api.example.com".
func Of(u *url.URL) string {
	scheme, host := strings.ToLower(u.Scheme), strings.ToLower(u.Host)
	if scheme == "https" {
		return "https://" + strings.TrimSuffix(host, ":443")
	}
	return scheme + "://" + strings.TrimSuffix(host, ":80")
}

// Same reports whether two URLs have the same origin. Text that is not a URL
// with a host has no origin, and so matches nothing.
func Same(a, b string) bool {
	first, errA := url.Parse(a)
	second, errB := url.Parse(b)
	return errA == nil && errB == nil && first.Host != "" && Of(first) == Of(second)
}
