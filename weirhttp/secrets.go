package weirhttp

import (
	"bytes"
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/dialect/catalog"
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
		values, _ := url.ParseQuery(query) // The parameters that do parse are enough.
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
		req.Header.Del("Authorization") // An SDK that has no key may send "Bearer" alone.
		if header := r.keyHeader(); header != "" {
			req.Header.Set(header, key)
		} else if strings.HasPrefix(key, "ya29.") { // Google's access tokens are not API keys.
			req.Header.Set("Authorization", "Bearer "+key)
		} else {
			r.dialect.Authorize(req, key)
		}
	case r.address.url != nil && r.address.url.User != nil:
		password, _ := r.address.url.User.Password()
		req.SetBasicAuth(r.address.url.User.Username(), password)
	}
}

// keyHeader returns the header in which r's provider takes a key, or "" if that is the
// usual one for its API. A provider is also recognised by the upstream's name, so that
// it can be reached through a proxy.
func (r *Route) keyHeader() string {
	if p := cmp.Or(catalog.At(r.address.url), catalog.Named(r.name)); p != nil && API(p.API) == r.upstream.API {
		return p.KeyHeader
	}
	return ""
}

const (
	// shortestSecret is the shortest value that is redacted. Hiding a shorter one would
	// garble the message.
	shortestSecret = 4
	// shortestToken is the shortest value that is searched for in other text. A shorter
	// one may be an ordinary word, or match by chance.
	shortestToken = 8
)

// foldName returns the same for api_key, Api-Key and apiKey.
func foldName(name string) string {
	return strings.ToLower(strings.ReplaceAll(strings.ReplaceAll(name, "_", ""), "-", ""))
}

// isSecretName reports whether APIs commonly take their credential by this name.
func isSecretName(name string) bool {
	name = foldName(name)
	// Ending in key or token is not enough, as sort_key and page_token show.
	return strings.HasPrefix(name, "xamz") || slices.Contains([]string{"key", "token", "auth", "appid", "sig"}, name) ||
		slices.ContainsFunc([]string{
			"apikey", "accesskey", "appkey", "authkey", "consumerkey", "privatekey", "secretkey", "subscriptionkey", "userkey",
			"accesstoken", "apitoken", "authtoken", "privatetoken", "refreshtoken", "sessiontoken",
			"credential", "jwt", "password", "secret", "signature",
		}, func(ending string) bool { return strings.HasSuffix(name, ending) })
}

// secrets returns all that may be a credential in t's request, both as it is and
// URL-escaped. The longest comes first, since it may contain a shorter one.
func (t *target) secrets() (all []string) {
	add := func(value string) bool {
		if len(value) >= shortestSecret {
			all = append(all, value, url.QueryEscape(value))
		}
		return true
	}
	credentials(t.req, add)
	if user, password, ok := t.req.BasicAuth(); ok {
		add(cmp.Or(password, user))
	}
	for _, fields := range [...]map[string][]string{t.req.Header, t.req.URL.Query()} {
		for name, values := range fields {
			for _, value := range values {
				if isSecretName(name) {
					add(value)
				}
			}
		}
	}
	// The upstream's own URL may hold a secret under any name.
	if base := t.route.address.url; base != nil {
		for _, values := range base.Query() {
			if len(values[0]) >= shortestToken {
				add(values[0])
			}
		}
	}
	if !t.route.isModel() {
		for name, value := range gjson.ParseBytes(t.body).ForEach {
			if isSecretName(name.Str) {
				add(value.Str)
			}
		}
	}
	slices.SortFunc(all, func(a, b string) int { return len(b) - len(a) })
	return all
}

// hasSecretIn reports whether a secret of t's request is also in one of texts.
func (t *target) hasSecretIn(texts ...[]byte) bool {
	return slices.ContainsFunc(t.secrets(), func(secret string) bool {
		return len(secret) >= shortestToken &&
			slices.ContainsFunc(texts, func(text []byte) bool { return bytes.Contains(text, []byte(secret)) })
	})
}

// secretShapes matches what may be a credential whoever it belongs to: the user
// info and query of a URL, and the usual shapes of keys.
var secretShapes = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(://)[^/\s]+@|(\?)[\w.%-]+=[^\s"']*|\b(?:sk-|gsk_|AIza|gh[pousr]_|github_pat_|eyJ|ya29\.)[\w.*-]{8,}|(x-amz-security-token:)\S+`)
})

// redact makes text from elsewhere fit to quote: short, on one line and without
// any secret of t's request.
func (t *target) redact(text string) string {
	const longest = 400
	if text == "" {
		return ""
	}
	var pairs []string
	for _, secret := range t.secrets() {
		pairs = append(pairs, secret, "[redacted]")
	}
	text = strings.NewReplacer(pairs...).Replace(text)
	return printable(secretShapes().ReplaceAllString(text, "$1$2$3[redacted]"), longest)
}

// printable returns at most n bytes of text, safe for a header or a terminal.
func printable(text string, n int) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, strings.ToValidUTF8(text[:min(len(text), n)], ""))
}
