package weirhttp_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/weirhttp"
)

const ratesURL = "http://rates.test/api/latest"

// newRates returns a rig with an HTTP tool and its tiers, one of which may be "mirror".
func newRates(t *testing.T, tiers string, primary, mirror http.Handler) *rig {
	return newRig(t, hosts{"rates.test": primary, "mirror.test": mirror}, weirhttp.Options{
		Upstreams: []weirhttp.Upstream{
			{Name: "rates", URL: "http://rates.test/api"},
			{Name: "mirror", URL: "http://mirror.test/v2?own=MIRRORS", Key: "mirrors-key"},
		},
		Fallbacks: weirhttp.Fallbacks{"rates": strings.Fields(tiers)},
	})
}

func TestReadGoesToAToolTierWithNoneOfTheCallersCredentials(t *testing.T) {
	simulate(t, "", func(t *testing.T) {
		mirror := play(respond(200, `link: <http://mirror.test/v2/a?own=MIRRORS&page=2>; rel="next"`+"\nset-cookie: a=b", "1.08"))
		r := newRates(t, "mirror", respond(503, ""), mirror)
		got := r.get(ratesURL+"/a%2Fb?base=EUR&appid=SECRET1&api_key=SECRET2&rapidapi-key=SECRET&page_token=7",
			"authorization: Bearer SECRET3\nx-rapidapi-key: SECRET4\ncookie: SECRET5\naccept: text/csv")
		r.expect(got, 200, "weir-degraded: fallback\nweir-source: mirror\n"+`link: <http://rates.test/api/a?page=2>; rel="next"`)
		sent := mirror.seen[0]
		if sent.RequestURI != "/v2/latest/a%2Fb?own=MIRRORS&base=EUR&page_token=7" || strings.Contains(fmt.Sprint(sent.Header), "SECRET") ||
			sent.Header.Get("Authorization") != "Bearer mirrors-key" || sent.Header.Get("Accept") != "text/csv" {
			t.Errorf("the mirror got %s with %v", sent.RequestURI, sent.Header)
		}
		if got.body != "1.08" || got.header.Get("Set-Cookie") != "" {
			t.Errorf("got %q with %v", got.body, got.header)
		}
	})
}

func TestToolTierIsNotUsedWhereACredentialCouldFollow(t *testing.T) {
	simulate(t, "a redirect", func(t *testing.T) {
		r := newRates(t, "mirror", respond(500, ""), respond(302, "location: http://mirror.test/other"))
		r.expect(r.get(ratesURL, ""), 500, "weir-source: rates")
	})
	simulate(t, "the key in the path", func(t *testing.T) {
		r := newRates(t, "mirror", respond(500, ""), ok)
		r.expect(r.get(ratesURL+"/callers-own-key", callersKey), 500, "weir-source: rates")
	})
	simulate(t, "the key of a less usual header in the path", func(t *testing.T) {
		r := newRates(t, "mirror", respond(500, ""), ok)
		r.expect(r.get(ratesURL+"/callers-own-key", "x-rapidapi-key: callers-own-key"), 500, "weir-source: rates")
	})
}

func TestReadThatMayHoldAKeyStaysAtItsOrigin(t *testing.T) {
	const graphQL = `{"query":"query Q($in: In) { rate(in: $in) }","variables":{"in":[{%s}]}}`
	for name, c := range map[string]struct {
		url, body string
		notSecret []string
		blamed    string // empty if the read reaches the tier
	}{
		"under an unusual name":  {url: "?base=EUR&wskey=s3cr3tXYZ9", blamed: `the parameter "wskey"`},
		"made of words":          {url: "?p=s3cr3t-of-mine", blamed: `the parameter "p"`},
		"as a name":              {url: "?s3cr3tXYZ9", blamed: "a parameter's name"},
		"in the path":            {url: "/bot12345:s3cr3tXYZ9/me", notSecret: []string{"id"}, blamed: "the path"},
		"deep in the body":       {url: "/graphql", body: fmt.Sprintf(graphQL, `"licence":"s3cr3tXYZ9"`), blamed: `the parameter "licence"`},
		"a short one, deep down": {url: "/graphql", body: fmt.Sprintf(graphQL, `"password":"s3cr3t"`), blamed: `the parameter "password"`},
		"beside an allowed name": {url: "?id=9f86d081884c&wskey=s3cr3tXYZ9", notSecret: []string{"id"}, blamed: `the parameter "wskey"`},

		"ordinary values":  {url: "/Hello-World/CHANGELOG.md?city=Amsterdam&at=52.370216,4.895168&from=2026-01-31T10:00:00Z&maxResults=5&in=東京都庁"},
		"a question":       {url: "?q=error+0x80070005&cursor=eyJpZCI6MTB9"},
		"an ordinary body": {url: "/graphql", body: fmt.Sprintf(graphQL, `"base":"EUR","exact":true`)},
		"an allowed name":  {url: "?id=9f86d081884c", notSecret: []string{"id"}},
		"all allowed":      {url: "/9f86d081884c?id=9f86d081884c", notSecret: []string{"*"}},
	} {
		simulate(t, name, func(t *testing.T) {
			mirror := play(ok)
			r := newRig(t, hosts{"rates.test": respond(503, ""), "mirror.test": mirror}, weirhttp.Options{
				Upstreams: []weirhttp.Upstream{{Name: "rates", URL: "http://rates.test/api", NotSecret: c.notSecret}, {Name: "mirror", URL: "http://mirror.test"}},
				Fallbacks: weirhttp.Fallbacks{"rates": {"mirror"}},
			})
			method := http.MethodGet
			if c.body != "" {
				method = http.MethodPost
			}
			got := r.send(r.request(t.Context(), method, ratesURL+c.url, "", c.body))
			if c.blamed == "" {
				r.expect(got, 200, "weir-source: mirror")
				return
			}
			r.contains("the reason", reasons(got), "mirror: "+c.blamed+" may hold a key")
			if mirror.count() > 0 || strings.Contains(fmt.Sprint(got.header), "s3cr3t") {
				t.Errorf("the mirror got %d requests, and the caller %v", mirror.count(), got.header)
			}
		})
	}
}

func TestToolTiersOwnKeyIsInNoLinkToThePrimary(t *testing.T) {
	simulate(t, "", func(t *testing.T) {
		r := newRates(t, "mirror", respond(503, ""), respond(200, "content-location: /v2/a?wskey=mirrors-key"))
		if got := r.get(ratesURL, ""); got.status != 200 || got.header.Get("Content-Location") != "" {
			t.Errorf("got %d with %v", got.status, got.header)
		}
	})
}

func TestWriteGoesToNoTier(t *testing.T) {
	for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		simulate(t, method, func(t *testing.T) {
			mirror := play(ok)
			r := newRates(t, "mirror cache", play(ok, respond(503, "")), mirror)
			for _, status := range []int{200, 503} {
				r.expect(r.send(r.request(t.Context(), method, ratesURL, "idempotency-key: 1", "{}")), status, "")
			}
			if mirror.count() > 0 || r.onDisk() != "" {
				t.Error("it was sent to the mirror, or kept")
			}
		})
	}
}

func TestStaleReadHasItsBodyUntouched(t *testing.T) {
	const header = "content-type: image/png\ncontent-encoding: br\netag: \"1\"\nage: 5\nset-cookie: a=b\nx-ratelimit-remaining: 9"
	for name, parts := range map[string][]string{"small": {"\x00\n\xff"}, "chunked": {"a\n", strings.Repeat("b", 200<<10)}} {
		simulate(t, name, func(t *testing.T) {
			r := newRates(t, "cache", play(respond(200, header, parts...), respond(503, "")), nil)
			r.get(ratesURL, "")
			time.Sleep(time.Minute)
			if _, err := r.weir.Trip("rates", time.Hour); err != nil {
				t.Fatal(err)
			}
			got := r.get(ratesURL, "")
			r.expect(got, 200, "weir-degraded: stale\nage: 65\ncache-status: weir; hit; detail=stale\ncontent-encoding: br\netag: \"1\"")
			if got.body != strings.Join(parts, "") || got.header.Get("Set-Cookie")+got.header.Get("X-Ratelimit-Remaining") != "" {
				t.Errorf("got %.40q with %v", got.body, got.header)
			}
		})
	}
}

func TestWhatAToolsCacheServes(t *testing.T) {
	const json = "content-type: application/json"
	for name, c := range map[string]struct {
		reply         http.HandlerFunc
		first, second string // the requests' headers
		served        bool
	}{
		"the same variant":    {respond(200, "vary: User-Agent", "a"), "user-agent: a", "user-agent: a", true},
		"another variant":     {respond(200, "vary: Accept, user-agent", "a"), "user-agent: a", "user-agent: b", false},
		"any variant":         {reply: respond(200, "vary: *", "a")},
		"another account":     {ok, "x-rapidapi-key: a", "x-rapidapi-key: b", false},
		"the key in a header": {respond(200, "x-next: /?k=key-of-mine", "a"), "x-api-key: key-of-mine", "x-api-key: key-of-mine", false},
		"the key in the body": {respond(200, "", "key-of-mine"), "x-api-key: key-of-mine", "x-api-key: key-of-mine", false},
		"no key in either":    {ok, "x-api-key: key-of-mine", "x-api-key: key-of-mine", true},
		"no-store replied":    {reply: respond(200, "cache-control: private, No-Store", "a")},
		"no-store asked":      {reply: ok, first: "cache-control: no-store"},
		"no-store asked late": {reply: ok, second: "cache-control: no-store"},
		"an error":            {reply: respond(404, "", "gone")},
		"an error in a 200":   {reply: respond(200, json, `{"ok":false}`)},
		"a part":              {reply: respond(206, "content-range: bytes 0-0/9", "a")},
		"a cut":               {reply: then(respond(200, "", "a", "b"), drop)},
		"too large":           {reply: respond(200, "", "a", strings.Repeat("b", 3<<20))},
	} {
		simulate(t, name, func(t *testing.T) {
			r := newRates(t, "cache", play(c.reply, respond(503, "")), nil)
			r.get(ratesURL, c.first)
			time.Sleep(time.Second)
			if got := r.get(ratesURL, c.second); (got.status != 503) != c.served {
				t.Errorf("got %d with %v", got.status, got.header)
			}
		})
	}
}

func TestFailureNeverReplacesAGoodEntry(t *testing.T) {
	simulate(t, "", func(t *testing.T) {
		r := newRates(t, "cache", play(ok, respond(200, "content-type: application/json", `{"errors":[{"message":"no"}]}`), respond(503, "")), nil)
		var got reply
		for range 3 {
			got = r.get(ratesURL, "")
			time.Sleep(time.Second)
		}
		if got.body != answer {
			t.Errorf("got %q", got.body)
		}
	})
}

func TestToolTiersReplyPointsOnlyAtThePrimary(t *testing.T) {
	simulate(t, "", func(t *testing.T) {
		r := newRates(t, "mirror", respond(503, ""), respond(200, `link: <http://mirror.test/docs?own=MIRRORS>; rel="help"; title="a, <b>; next",`+
			`<?page=2>; rel=next, <//cdn.test/x>; rel=preload`+"\ncontent-location: /v2/a?own=MIRRORS\nlocation: http://cdn.test/\nrefresh: 0; url=/x"))
		got := r.get(ratesURL, "")
		r.expect(got, 200, "link: <http://rates.test/api/latest?page=2>; rel=next\ncontent-location: http://rates.test/api/a")
		if got.header.Get("Location")+got.header.Get("Refresh") != "" {
			t.Errorf("got %v", got.header)
		}
	})
}

func TestToolTierWhoseNextPageIsElsewhereIsPassedOver(t *testing.T) {
	for _, relation := range []string{`rel=next`, `rel="next"`, `REL = "last next"`} {
		simulate(t, "", func(t *testing.T) {
			r := newRates(t, "mirror", respond(500, ""), respond(200, "link: <http://mirror.test/v3/a?page=2>; "+relation))
			got := r.get(ratesURL, "")
			r.expect(got, 500, "weir-source: rates")
			r.contains("the reason", reasons(got), "mirror: its next page")
		})
	}
}
