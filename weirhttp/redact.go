package weirhttp

import (
	"bytes"
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/tidwall/gjson"
)

const (
	// shortestSecret is the length under which hiding a value would garble a message.
	shortestSecret = 4
	// shortestToken is the length under which a value may be a word, or match by chance.
	shortestToken = 8
)

// namesSecret reports whether APIs commonly take their credential by this name.
func namesSecret(name string) bool {
	name = strings.ToLower(strings.ReplaceAll(strings.ReplaceAll(name, "_", ""), "-", ""))
	// Not every name that ends in key or token does: sort_key, page_token.
	return strings.HasPrefix(name, "xamz") || slices.Contains([]string{"key", "token", "auth", "appid", "sig"}, name) ||
		slices.ContainsFunc([]string{
			"apikey", "accesskey", "appkey", "authkey", "consumerkey", "privatekey", "secretkey", "subscriptionkey", "userkey",
			"accesstoken", "apitoken", "authtoken", "privatetoken", "refreshtoken", "sessiontoken",
			"credential", "jwt", "password", "secret", "signature",
		}, func(ending string) bool { return strings.HasSuffix(name, ending) })
}

// secrets returns all that may be a credential in t's request, both as it is and
// as a query spells it. The longest comes first, since it may hold another.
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
				if namesSecret(name) {
					add(value)
				}
			}
		}
	}
	if base := t.route.address.url; base != nil { // where a secret with any other name belongs
		for _, values := range base.Query() {
			if len(values[0]) >= shortestToken {
				add(values[0])
			}
		}
	}
	if !t.route.upstream.API.IsModel() {
		for name, value := range gjson.ParseBytes(t.body).ForEach {
			if namesSecret(name.Str) {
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
	return regexp.MustCompile(`(://)[^/\s]+@|(\?)[\w.%-]+=[^\s"']*|\b(?:sk-|gsk_|AIza|gh[pousr]_|github_pat_|eyJ)[\w.*-]{8,}`)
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
	return printable(secretShapes().ReplaceAllString(text, "$1$2[redacted]"), longest)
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
