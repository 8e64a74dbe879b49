package proxy

import (
	"net"
	"net/url"
	"path"
	"slices"
	"strings"
)

// Hosts is a set of hosts, each written like api.example.com:443. A star stands
// for any part of one label.
type Hosts []string

// Add adds a host, whose port may be left out if it is 443.
func (h *Hosts) Add(host string) {
	if host = withPort(strings.ToLower(host)); !slices.Contains(*h, host) {
		*h = append(*h, host)
	}
}

// Has reports whether host is in the set. Its port may be left out if it is 443.
func (h Hosts) Has(host string) bool {
	host = strings.Replace(withPort(strings.ToLower(host)), ".:", ":", 1) // a name may end in a dot
	return slices.ContainsFunc(h, func(pattern string) bool {
		if !strings.Contains(pattern, "*") {
			return pattern == host
		}
		// With as many dots on both sides, no star can stand for more than one label.
		matched, _ := path.Match(pattern, host) // a malformed pattern matches nothing
		return matched && strings.Count(pattern, ".") == strings.Count(host, ".")
	})
}

func withPort(host string) string {
	if u := (&url.URL{Host: host}); u.Port() == "" {
		return net.JoinHostPort(u.Hostname(), "443")
	}
	return host
}

// withoutPort returns host as a URL would have it, without the default port.
func withoutPort(host string) string { return strings.TrimSuffix(host, ":443") }

// hostname returns host as a certificate would have it.
func hostname(host string) string { return strings.TrimSuffix((&url.URL{Host: host}).Hostname(), ".") }
