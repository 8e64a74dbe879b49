package weirhttp

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/dialect/catalog"
)

// An API may take its key under any name, or in its path, so no list of names can find every
// key. weir therefore asks the opposite question. A tool's request goes to another origin only
// if every part of it is evidently not a key: it reads like ordinary text, or is known to say
// what is wanted. A doubtful part cannot simply be left out, since that might change the
// answer, so the tier is passed over.

// everything is the entry of [Upstream.NotSecret] that covers every name, and the path.
const everything = "*"

// questionNames are the names under which APIs take what to look for and where to go on from.
// They are written as [foldName] gives them.
var questionNames = []string{"q", "query", "search", "url", "urls", "fields", "sort", "cursor", "after", "before", "pagetoken", "operationname"}

// checkNoKey returns an error if a request to r, with this path, query and body, may hold a key.
func (r *Route) checkNoKey(u *url.URL, body []byte) error {
	// A built-in tool takes its key in a known place, which has been left out already.
	if catalog.At(r.address.url) != nil || slices.Contains(r.upstream.NotSecret, everything) {
		return nil
	}
	if !isOrdinaryName(u.Path) {
		return r.mayHoldKey("the path", everything)
	}
	for pair := range strings.SplitSeq(u.RawQuery, "&") {
		name, value, _ := strings.Cut(pair, "=")
		if err := r.checkField(unescape(name), gjson.Result{Type: gjson.String, Str: unescape(value)}); err != nil {
			return err
		}
	}
	if len(body) > 0 && !gjson.ValidBytes(body) {
		return r.mayHoldKey("the body", everything)
	}
	return r.checkField("", gjson.ParseBytes(body))
}

// checkField is checkNoKey for one query parameter or JSON member, and all that is inside it.
func (r *Route) checkField(name string, value gjson.Result) (err error) {
	switch isQuestion := slices.Contains(questionNames, foldName(name)); {
	case slices.Contains(r.upstream.NotSecret, name):
	case !isOrdinaryName(name):
		return r.mayHoldKey("a parameter's name", everything)
	case value.Type == gjson.JSON:
		value.ForEach(func(key, inner gjson.Result) bool {
			if value.IsObject() {
				name = key.Str
			}
			err = r.checkField(name, inner)
			return err == nil
		})
	case isQuestion:
	case isSecretName(name) || !isOrdinaryValue(value.String()):
		return r.mayHoldKey(fmt.Sprintf("the parameter %q", name), name)
	}
	return err
}

// mayHoldKey returns the error for a doubtful part of a request, which that entry would allow.
func (r *Route) mayHoldKey(part, entry string) error {
	return fmt.Errorf("%s may hold a key, which must not go to another origin; if it does not, add '%s' to not_secret for %s", part, entry, r.name)
}

// unescape decodes part of a query, or returns it as it is if it is malformed.
func unescape(text string) string {
	if decoded, err := url.QueryUnescape(text); err == nil {
		return decoded
	}
	return text
}

// isOrdinaryName reports whether a name or a path is ordinary words, joined by any punctuation.
func isOrdinaryName(text string) bool {
	return areOrdinary(strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }))
}

// isOrdinaryValue reports whether a value is a phrase or a list of ordinary words. It is
// stricter than isOrdinaryName, since people make keys by joining words with hyphens.
func isOrdinaryValue(text string) bool {
	return areOrdinary(strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(",;|/?!()", r) }))
}

func areOrdinary(words []string) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return len(word) >= shortestToken && !ordinaryWord().MatchString(word) })
}

// ordinaryWord matches the long words that a random key is most unlikely to look like.
var ordinaryWord = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:` + strings.Join([]string{
		`\p{Lu}?\p{Ll}{1,14}(?:\p{Lu}\p{Ll}{2,14})*\.?`, // Amsterdam, maxResults
		`\p{Lu}{1,12}`,                          // CHANGELOG
		`[^\x00-\x7f]+`,                         // other scripts
		`-?\d{1,13}(?:\.\d+)?`,                  // ids, timestamps and coordinates
		`\d{4}-\d\d-\d\d(?:T[\d:.+-]{1,24}Z?)?`, // dates and times
	}, "|") + `)$`)
})
