package weirhttp

import (
	"net/http"
	"strings"
)

func copyHeaders(to, from http.Header, names ...string) {
	for _, name := range names {
		if values, ok := from[name]; ok {
			to[name] = values
		}
	}
}

// listed returns the items of a header that is a list, in lower case.
func listed(h http.Header, name string) []string {
	return strings.FieldsFunc(strings.ToLower(strings.Join(h.Values(name), ",")), func(r rune) bool { return r == ',' || r == ' ' || r == '\t' })
}

// dropHopByHop removes the headers that describe one connection (RFC 9110, section 7.6.1).
func dropHopByHop(h http.Header) {
	for _, name := range listed(h, "Connection") {
		h.Del(name)
	}
	for _, name := range [...]string{"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Connection", "Trailer", "Transfer-Encoding", "Upgrade"} {
		delete(h, name)
	}
}

// hasPrefixFold is strings.HasPrefix for the names of headers.
func hasPrefixFold(name, prefix string) bool {
	return len(name) >= len(prefix) && strings.EqualFold(name[:len(prefix)], prefix)
}
