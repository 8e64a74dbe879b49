package weirhttp

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
)

// address is an upstream's URL, taken apart for matching and joining.
type address struct {
	url    *url.URL
	origin string // scheme, host and port, in one spelling
	// root is the escaped path, less any final slash. For a model API, whose
	// base people write with its version or without, version holds that apart.
	root, version string
	// shared is what processes share a dependency by, however each spelled the URL.
	shared  string
	api     API
	builtin bool // it is a built-in upstream's own URL
}

// newAddress takes apart the URL of a valid upstream.
func newAddress(u *Upstream) address {
	base, _ := url.Parse(u.URL) // validated
	a := address{url: base, origin: originOf(base), root: strings.TrimRight(base.EscapedPath(), "/"), api: u.API}
	if i := strings.LastIndexByte(a.root, '/'); u.API.IsModel() && i >= 0 && isVersion(a.root[i+1:]) {
		a.root, a.version = a.root[:i], a.root[i:]
	}
	a.shared = a.origin + a.root
	a.builtin = slices.ContainsFunc(Builtins(), func(b Builtin) bool { return b.URL == a.shared })
	return a
}

func originOf(u *url.URL) string {
	scheme, host := strings.ToLower(u.Scheme), strings.ToLower(u.Host)
	if scheme == "https" {
		return "https://" + strings.TrimSuffix(host, ":443")
	}
	return scheme + "://" + strings.TrimSuffix(host, ":80")
}

// covers reports whether a URL with this origin and path is under a.
func (a *address) covers(origin, path string) bool {
	rest, ok := strings.CutPrefix(path, a.root)
	return ok && origin == a.origin && (rest == "" || rest[0] == '/') && (a.root == "" || !climbs(path))
}

// climbs reports whether path has a ".." segment, by which it could leave an
// upstream's root and take the upstream's key along. Servers differ on what
// ends a segment.
func climbs(path string) bool {
	ends := func(r rune) bool { return r == '/' || r == '\\' || r == ';' }
	return strings.Contains(path, "..") && slices.Contains(strings.FieldsFunc(path, ends), "..")
}

// join returns the URL of rest, which is a path and a query, under a.
func (a *address) join(rest *url.URL) *url.URL {
	u := &url.URL{Scheme: a.url.Scheme, Host: a.url.Host, RawPath: a.joinPath(rest.EscapedPath())}
	u.Path, _ = url.PathUnescape(u.RawPath) // both parts were escaped by net/url
	u.RawQuery, u.ForceQuery = rest.RawQuery, rest.ForceQuery
	if a.url.RawQuery != "" {
		u.RawQuery = strings.TrimSuffix(a.url.RawQuery+"&"+rest.RawQuery, "&")
	}
	return u
}

// joinPath puts one version in a model API's path, where the upstream's URL and
// the caller may each have given one, or neither.
func (a *address) joinPath(rest string) string {
	if rest != "" && rest[0] != '/' {
		rest = "/" + rest
	}
	if !a.api.IsModel() || rest == "" {
		return a.root + a.version + rest
	}
	first, _, _ := strings.Cut(rest[1:], "/")
	switch {
	case !isVersion(first):
		return a.root + cmp.Or(a.version, a.missingVersion(first)) + rest
	case a.api == OpenAI && first == "v1" && (a.version != "" || standsForV1(a.root)):
		// To a compatible server, /v1 means only "your base", which may be /v4.
		return a.root + a.version + rest[len("/v1"):]
	}
	return a.root + rest
}

// missingVersion returns the version that belongs before a path's first segment.
// Compatible servers may have none, so little is guessed for them.
func (a *address) missingVersion(first string) string {
	switch {
	case a.api == Anthropic && first == "messages":
		return "/v1"
	case !a.builtin:
		return ""
	case a.api == Gemini && first == "models":
		return "/v1beta"
	case slices.Contains([]string{"chat", "completions", "responses", "embeddings", "models", "messages"}, first):
		return "/v1"
	}
	return ""
}

// standsForV1 reports whether endpoints come straight after root, as they do
// after Google's /v1beta/openai or an Azure deployment.
func standsForV1(root string) bool {
	return strings.Contains(root, "/deployments/") || slices.ContainsFunc(strings.Split(root, "/"), isVersion)
}

// isVersion reports whether a path segment is like v1, v4 or v1beta1.
func isVersion(segment string) bool {
	number, ok := strings.CutPrefix(segment, "v")
	stage := strings.Trim(number, "0123456789")
	return ok && number != "" && number[0] >= '0' && number[0] <= '9' && (stage == "" || stage == "beta" || stage == "alpha")
}
