package gateway

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// hosts is the set of names that a gateway answers to. A page that has rebound
// its own name to this machine still sends that name, so it is turned away.
type hosts struct {
	names []string
	// anyAddress admits all numeric addresses, which cannot be rebound. A
	// gateway beyond loopback does not know which are translated to its own.
	anyAddress bool
}

func (h hosts) has(hostport string) bool {
	host := hostname(hostport)
	if addr, err := netip.ParseAddr(host); err == nil && (h.anyAddress || addr.IsLoopback()) {
		return true
	}
	return strings.EqualFold(host, "localhost") ||
		slices.ContainsFunc(h.names, func(name string) bool { return strings.EqualFold(host, hostname(name)) })
}

func hostname(hostport string) string {
	return strings.TrimSuffix((&url.URL{Host: hostport}).Hostname(), ".")
}

// isCrossSite reports whether a browser sent r for a page that is not the
// gateway's own. An image or a link sends no Origin, only Sec-Fetch-Site.
// http.CrossOriginProtection will not do: it lets every GET through.
func isCrossSite(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" && site != "same-origin" && site != "none" {
		return true
	}
	return slices.ContainsFunc(r.Header["Origin"], func(origin string) bool {
		return !strings.EqualFold(origin, "http://"+r.Host) && !strings.EqualFold(origin, "https://"+r.Host)
	})
}
