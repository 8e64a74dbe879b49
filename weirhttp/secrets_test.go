package weirhttp_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/weir/weir/weirhttp"
)

// An upstream's last error is quoted to later callers, who may be other people.
func TestUpstreamsErrorIsQuotedWithoutTheRequestsSecrets(t *testing.T) {
	const secret = "0pen/sesame"
	for name, c := range map[string]struct{ upstream, query, header, body string }{
		"a usual header":          {header: "x-api-key: " + secret},
		"another header":          {header: "x-rapidapi-key: " + secret},
		"a parameter":             {query: "?appid=0pen%2Fsesame"},
		"a member of the body":    {body: `{"api_key":"` + secret + `"}`},
		"the upstream's query":    {upstream: "http://rates.test?licence=0pen%2Fsesame"},
		"the upstream's password": {upstream: "http://me:0pen%2Fsesame@rates.test"},
		"a key given as the user": {upstream: "http://0pen%2Fsesame@rates.test"},
		"one that holds another":  {header: "x-api-key: 0pen\nx-auth-token: " + secret},
	} {
		simulate(t, name, func(t *testing.T) {
			refuse := respond(503, "", `{"message":"no room for `+secret+` (0pen%2Fsesame) today"}`)
			if c.upstream == "" {
				c.upstream = "http://rates.test"
			}
			r := newRig(t, hosts{"rates.test": refuse, "mirror.test": ok}, weirhttp.Options{
				Upstreams: []weirhttp.Upstream{{Name: "rates", URL: c.upstream}, {Name: "mirror", URL: "http://mirror.test"}},
				Fallbacks: weirhttp.Fallbacks{"rates": {"mirror"}},
			}).throughGateway("rates")
			got := reasons(r.send(r.request(t.Context(), http.MethodGet, "http://weir.test/latest"+c.query, c.header, c.body)))
			if !strings.Contains(got, "no room for [redacted] ([redacted]) today") {
				t.Errorf("weir says %q", got)
			}
		})
	}
}
