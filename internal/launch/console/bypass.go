package console

import (
	"fmt"
	"strings"

	"github.com/weir/weir/internal/launch/proxy"
)

// Bypass says why a provider's host is being tunnelled, and what to do about it.
func Bypass(b proxy.Bypass) string {
	const baseURL = "export its base URL, or point it at $WEIR_GATEWAY"
	var why, remedy string
	switch b.Reason {
	case proxy.RefusedCertificate:
		why, remedy = "a client refused weir's certificate", "have it trust $SSL_CERT_FILE or $NODE_EXTRA_CA_CERTS, "+baseURL
	case proxy.UnverifiedHost:
		why, remedy = "weir does not trust that host's certificate", "name its authority in SSL_CERT_FILE or NODE_EXTRA_CA_CERTS"
	case proxy.ClientCertificate:
		why = "that host wants a client certificate"
	case proxy.NoPassword:
		why, remedy = "a client did not send the password in HTTPS_PROXY", baseURL
	case proxy.NotHTTPS:
		why = "a client did not speak HTTPS to it"
	case proxy.OwnTLSSettings:
		why, remedy = "a Python program sets verify or cert for them", "name its authority in REQUESTS_CA_BUNDLE instead, "+baseURL
	case proxy.OtherClient:
		why, remedy = "on this system, a program that the agent starts may not trust weir's certificate", "add --protect "+b.Host
	}
	text := fmt.Sprintf("calls to %s are tunnelled from now on, and not paced or retried: %s", b.Host, why)
	if remedy != "" {
		text += "; to have them protected, " + remedy
	}
	return text
}

// Tunnelled is the closing summary's line on the providers that were tunnelled, or ""
// if none was.
func Tunnelled(bypasses []proxy.Bypass) string {
	if len(bypasses) == 0 {
		return ""
	}
	var hosts []string
	for _, b := range bypasses {
		hosts = append(hosts, b.Host)
	}
	return "tunnelled without protection: " + strings.Join(hosts, ", ")
}
