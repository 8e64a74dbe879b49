package gateway

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/weir/weir/weirhttp"
)

func TestForeignHostIsRefused(t *testing.T) {
	r := start(t, setup{Options: Options{Hosts: []string{"weir.test"}}})
	for _, host := range []string{"rebound.test", "rebound.test:7433", "localhost.rebound.test", "127.0.0.1.rebound.test", "0.0.0.0:7433", "192.0.2.1", ""} {
		r.refuses(http.StatusForbidden, "GET /up/x", "Host: "+host)
		r.refuses(http.StatusForbidden, "GET /", "Host: "+host, "Origin: http://"+host)
	}
	for _, host := range []string{"localhost:1", "LocalHost.", "[::1]:1", "127.0.0.1", "WEIR.test:80"} {
		r.passes("GET /up/x", "Host: "+host)
	}
}

func TestExposedGatewayAnswersToAnyAddressButNoForeignName(t *testing.T) {
	r := start(t, setup{Options: Options{Token: "t0ken"}, exposed: true})
	r.passes("GET /~t0ken/up/x", "Host: 192.0.2.1:7433")
	r.refuses(http.StatusForbidden, "GET /~t0ken/up/x", "Host: rebound.test")
}

func TestOtherSitesPagesAreRefused(t *testing.T) {
	r := start(t, setup{})
	for _, header := range []string{
		"Origin: https://other.test", "Origin: null", "Origin: http://127.0.0.1:1",
		"Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site",
	} {
		for _, method := range []string{"GET", "POST", "OPTIONS"} {
			for _, path := range []string{"/up/x", "/?data", "/metrics"} {
				r.refuses(http.StatusForbidden, method+" "+path, header)
			}
		}
	}
	for _, header := range []string{"Origin: http://" + r.host, "Sec-Fetch-Site: none", "Sec-Fetch-Mode: cors"} {
		r.passes("POST /up/x", header)
	}
}

func TestTokenIsDemandedOnlyWhereThereIsSomethingToProtect(t *testing.T) {
	for name, s := range map[string]setup{
		"holds a key":     {upstream: weirhttp.Upstream{Key: "held"}},
		"beyond loopback": {exposed: true},
		"chosen":          {Options: Options{Token: "a chosen token/of any kind"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, s)
			r.refuses(http.StatusUnauthorized, "GET /up/x")
			for _, own := range []string{"/", "/?data", "/metrics"} {
				r.refuses(http.StatusUnauthorized, "GET "+own)
			}
			r.passes("GET " + strings.TrimPrefix(r.Address().Base(), r.Address().URL) + "/up/x")
			if !IsRunning(t.Context(), r.Address().URL) {
				t.Error("/healthz needs the token")
			}
		})
	}
	if token := start(t, setup{}).Address().Token; token != "" {
		t.Errorf("a loopback gateway with no keys demands %q", token)
	}
	for _, u := range []weirhttp.Upstream{{URL: "https://me:secret@up.test"}, {URL: "https://up.test?code=secret"}, {FallbackKey: "secret"}} {
		o := Options{Upstreams: []weirhttp.Upstream{u}}
		if !o.NeedsToken(&net.TCPAddr{IP: net.IPv6loopback}) {
			t.Errorf("%s%s is lent with no token", u.URL, u.FallbackKey)
		}
	}
}

func TestTokenIsTakenFromAnyPlaceAndNeverForwarded(t *testing.T) {
	r := start(t, setup{Options: Options{Token: "t0ken"}, upstream: weirhttp.Upstream{API: weirhttp.OpenAI, Key: "held"}})
	for _, request := range [][]string{
		{"GET /~t0ken/up/x?a=1"},
		{"GET /%7Et0ken/up/x?a=1"},
		{"GET /up/x?key=t0ken&a=1"},
		{"GET /up/x?a=1&api_key=t%30ken"},
		{"GET /up/x?a=1", "Weir-Token: t0ken"},
		{"GET /up/x?a=1", "Authorization: bearer t0ken"},
		{"GET /up/x?a=1", "Authorization: token t0ken"},
		{"GET /up/x?a=1", "X-Api-Key: t0ken"},
		{"GET /up/x?a=1", "Api-Key: t0ken"},
		{"GET /up/x?a=1", "X-Goog-Api-Key: t0ken"},
		{"GET /~t0ken/up/x?a=1&key=t0ken", "Authorization: Bearer t0ken", "X-Api-Key: t0ken", "Referer: http://" + r.host + "/~t0ken/up"},
		{"GET /%7Et0ken/up/x?a=1", "Referer: http://" + r.host + "/%7Et0ken/up"},
		{"GET /up/x?a=1&key=t0ken", "Referer: http://" + r.host + "/up?key=t0ken"},
	} {
		got := r.passes(request[0], request[1:]...)
		if got.RequestURI != "/base/x?a=1" || fmt.Sprint(got.Header) != "map[Authorization:[Bearer held]]" {
			t.Errorf("%q: the upstream got %s %v", request, got.RequestURI, got.Header)
		}
	}
}

func TestCallersOwnKeyIsUsedInPlaceOfTheHeldOne(t *testing.T) {
	r := start(t, setup{Options: Options{Token: "t0ken"}, upstream: weirhttp.Upstream{Key: "held"}})
	if got := r.passes("GET /~t0ken/up/x", "X-Api-Key: mine"); fmt.Sprint(got.Header) != "map[X-Api-Key:[mine]]" {
		t.Errorf("the upstream got %v", got.Header)
	}
}

func TestWrongTokenIsRefusedInTheCallersDialect(t *testing.T) {
	r := start(t, setup{Options: Options{Token: "t0ken"}, upstream: weirhttp.Upstream{API: weirhttp.Anthropic}})
	for _, wrong := range []string{"", "t0ke", "t0kenn", "T0KEN"} {
		body := r.refuses(http.StatusUnauthorized, "POST /~"+wrong+"/up/v1/messages?key="+wrong, "Weir-Token: "+wrong, "X-Api-Key: "+wrong)
		if !strings.Contains(body, `"authentication_error"`) || strings.Contains(body, "t0ke") {
			t.Errorf("the refusal is %s", body)
		}
	}
}
