package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/weir/weir/internal/fallback"
)

// Address is all that a caller needs to use a gateway.
type Address struct {
	// URL is where the gateway listens, like http://127.0.0.1:7433.
	URL string
	// Token is what it demands. Empty means nothing.
	Token string
}

// Base returns the URL that upstreams' names are appended to. It holds the
// token, so it belongs in no log and on no command line.
func (a Address) Base() string {
	if a.Token == "" {
		return a.URL
	}
	return a.URL + "/~" + url.PathEscape(a.Token)
}

// LocalURL returns the URL at which this machine reaches a gateway that listens
// on hostport.
func LocalURL(hostport string) string {
	host, port, err := net.SplitHostPort(hostport)
	if err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		hostport = net.JoinHostPort("127.0.0.1", port)
	}
	return "http://" + hostport
}

// URL returns where callers reach a gateway that listens on addr. A certificate
// seldom holds a loopback address, so with one the first of Hosts is preferred.
func (o *Options) URL(addr net.Addr) string {
	local := LocalURL(addr.String())
	if o.Certificate == nil {
		return local
	}
	if _, port, err := net.SplitHostPort(addr.String()); err == nil && len(o.Hosts) > 0 {
		return "https://" + net.JoinHostPort(hostname(o.Hosts[0]), port)
	}
	return "https" + strings.TrimPrefix(local, "http")
}

// Answers reports whether a gateway is running at that URL. A certificate that
// this process does not trust is answer enough: callers may have an authority of
// their own, and each checks it before sending anything.
func Answers(ctx context.Context, gatewayURL string) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, gatewayURL+"/"+fallback.HealthPath, nil)
	if err != nil {
		return false
	}
	// A bare transport takes no proxy and follows no redirect.
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		return untrusted
	}
	defer resp.Body.Close()
	return resp.Header.Get(healthHeader) != ""
}
