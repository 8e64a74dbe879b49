package weirhttp

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/weir/weir/internal/dialect/catalog"
	"github.com/weir/weir/internal/origin"
)

// address is an upstream's URL, taken apart for matching and joining.
type address struct {
	url    *url.URL
	origin string // as origin.Of gives it
	// root is the escaped path, without a final slash. People write a model API's
	// URL with or without its version, such as /v1, so that is kept apart in version.
	root, version string
	// canonical is origin and root together. It names the upstream in the shared
	// state, so that processes agree however each of them spelled the URL.
	canonical string
	api       API
	builtin   bool // it is a built-in upstream's usual URL, or the lack of one
	versioned bool // its paths are known to begin with a version
}

// newAddress takes apart the URL of a valid upstream.
func newAddress(u *Upstream) address {
	base, _ := url.Parse(u.URL) // Upstream.Validate has checked it.
	if u.URL == "" {
		return address{url: base, api: u.API, builtin: true}
	}
	a := address{url: base, origin: origin.Of(base), root: strings.TrimRight(base.EscapedPath(), "/"), api: u.API}
	if i := strings.LastIndexByte(a.root, '/'); u.API.IsModel() && i >= 0 && isVersion(a.root[i+1:]) {
		a.root, a.version = a.root[:i], a.root[i:]
	}
	a.canonical = a.origin + a.root
	if i := slices.IndexFunc(catalog.All, func(p catalog.Provider) bool { return strings.TrimSuffix(p.URL, a.version) == a.canonical }); i >= 0 {
		a.builtin, a.versioned = true, !catalog.All[i].Unversioned
	}
	return a
}

// covers reports whether the URL with origin at and this path is under a.
func (a *address) covers(at, path string) bool {
	rest, ok := strings.CutPrefix(path, a.root)
	return ok && at == a.origin && (rest == "" || rest[0] == '/') && (a.root == "" || !hasDotDot(path))
}

// hasDotDot reports whether path has a ".." segment, by which it could leave an
// upstream's root and take the upstream's key along. Some servers also end
// a segment at a backslash or a semicolon.
func hasDotDot(path string) bool {
	ends := func(r rune) bool { return r == '/' || r == '\\' || r == ';' }
	return strings.Contains(path, "..") && slices.Contains(strings.FieldsFunc(path, ends), "..")
}

// join returns the URL of rest, which is a path and a query, under a.
func (a *address) join(rest *url.URL) *url.URL {
	u := &url.URL{Scheme: a.url.Scheme, Host: a.url.Host, RawPath: a.joinPath(rest.EscapedPath())}
	u.Path, _ = url.PathUnescape(u.RawPath) // It cannot fail, since net/url escaped both parts.
	u.RawQuery, u.ForceQuery = rest.RawQuery, rest.ForceQuery
	if a.url.RawQuery != "" {
		u.RawQuery = strings.TrimSuffix(a.url.RawQuery+"&"+rest.RawQuery, "&")
	}
	return u
}

// joinPath returns the path of rest under a. For a model API it makes sure that the
// path has one version, since the upstream's URL and the caller may both have given
// one, or neither.
func (a *address) joinPath(rest string) string {
	if rest != "" && rest[0] != '/' {
		rest = "/" + rest
	}
	if !a.api.IsModel() || rest == "" {
		return a.root + a.version + rest
	}
	first, _, _ := strings.Cut(rest[1:], "/")
	switch {
	case a.repeatsRoot(rest):
		return rest
	case a.api == Gemini && first == "upload": // It comes before the version.
		return a.root + rest
	case !isVersion(first):
		return a.root + cmp.Or(a.version, a.missingVersion(first)) + rest
	case a.api == OpenAI && first == "v1" && (a.version != "" || isEndpointBase(a.root)):
		// SDKs add /v1 to any server, even one whose real base ends in /v4.
		return a.root + a.version + rest[len("/v1"):]
	}
	return a.root + rest
}

// repeatsRoot reports whether rest is a whole path already. Groq's SDK, for one, adds
// /openai/v1 to its base URL by itself.
func (a *address) repeatsRoot(rest string) bool {
	after, repeats := strings.CutPrefix(rest, a.root+"/")
	next, _, _ := strings.Cut(after, "/")
	return repeats && a.root != "" && (isVersion(next) || next == "deployments")
}

// missingVersion returns the version that belongs before a path's first segment.
// Servers other than the built-in ones may have no version, so little is guessed for them.
func (a *address) missingVersion(first string) string {
	switch {
	case a.api == Anthropic && first == "messages":
		return "/v1"
	case !a.versioned:
		return ""
	case a.api == Gemini && first == "models":
		return "/v1beta"
	case slices.Contains([]string{"chat", "completions", "responses", "embeddings", "models", "messages"}, first):
		return "/v1"
	}
	return ""
}

// isEndpointBase reports whether endpoints come straight after root, as they do
// after Google's /v1beta/openai or an Azure deployment.
func isEndpointBase(root string) bool {
	return strings.Contains(root, "/deployments/") || slices.ContainsFunc(strings.Split(root, "/"), isVersion)
}

// isVersion reports whether a path segment is like v1, v4 or v1beta1.
func isVersion(segment string) bool {
	number, ok := strings.CutPrefix(segment, "v")
	stage := strings.Trim(number, "0123456789")
	return ok && number != "" && number[0] >= '0' && number[0] <= '9' && (stage == "" || stage == "beta" || stage == "alpha")
}
