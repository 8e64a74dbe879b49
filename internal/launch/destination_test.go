package launch

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/weirhttp"
)

func TestProtectTakesAHostOrItsURL(t *testing.T) {
	for text, want := range map[string]string{
		"api.example.com": "api.example.com", " llm.internal:8443 ": "llm.internal:8443", "https://me:secret@api.example.com/v1": "api.example.com",
		"*.example.com": "*.example.com", "": "", "a.example,b.example": "", "http://me:secret@localhost:8080": "", "a b": "", "ftp://a": "",
	} {
		if got, err := ParseHost(text); got != want || (err == nil) != (want != "") || err != nil && strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %q and %v, want %q", text, got, err, want)
		}
	}
}

func TestOptionalUpstreamIsReadOnlyIfAskedFor(t *testing.T) {
	upstreams := []weirhttp.Upstream{weirhttp.Upstream{Name: "github"}.WithDefaults(), {Name: "search", URL: "https://search.example:8443/api"}}
	c := Command{Protects: func(name string) bool { return name != "github" }}
	if got := hostsToRead(c, upstreams); !slices.Equal(got, []string{"search.example:8443"}) {
		t.Errorf("the hosts are %q", got)
	}
	if c.Protect = []string{"API.github.com"}; !hostsToRead(c, upstreams).Has("api.github.com") {
		t.Error("--protect did not add the host")
	}
}

// echo answers each request with the URL that it was sent to, and a status that is not retried.
type echo struct{}

func (echo) RoundTrip(r *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusNotFound, Header: http.Header{"Sent-To": {r.URL.String()}}, Body: http.NoBody}, nil
}

func TestRequestGoesWhereItWasSentUnlessTheFileMovesIt(t *testing.T) {
	inFile := []weirhttp.Upstream{
		{Name: "openai"}, {Name: "openrouter"}, {Name: "gemini"},
		{Name: "anthropic", URL: "https://corp.example/claude"},
		{Name: "groq", URL: "http://localhost:1/v1"},
		{Name: "github", URL: "https://git.corp.example/api/v3"},
		{Name: "bedrock", URL: "https://bedrock-runtime.eu-west-1.amazonaws.com"},
		{Name: "search", URL: "https://tools.example/search"},
	}
	for i, u := range inFile {
		inFile[i] = u.WithDefaults()
	}
	upstreams := slices.Clone(inFile)
	upstreams[0].URL = "https://api.deepseek.com" // as OPENAI_BASE_URL would
	w, err := weir.Open(weir.Options{State: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	transport, err := weirhttp.New(w, weirhttp.Options{Upstreams: upstreams, Base: echo{}})
	if err != nil {
		t.Fatal(err)
	}
	d := NewDestinations(transport, weir.Caller{}, inFile, upstreams)

	const same, untouched = "same", "untouched"
	for url, want := range map[string]string{
		"https://api.openai.com/v1/files":                                     same,
		"https://eu.api.openai.com/v1/files":                                  same,
		"https://api.deepseek.com/chat/completions":                           same,
		"https://openrouter.ai/api/v1/key":                                    same,
		"https://openrouter.ai/docs":                                          untouched,
		"https://generativelanguage.googleapis.com/upload/v1beta/files":       untouched,
		"https://made-up.openai.azure.com/openai/deployments/d/embeddings":    same,
		"https://api.anthropic.com/v1/files?beta=true":                        "https://corp.example/claude/v1/files?beta=true",
		"https://api.anthropic.com/api/oauth/profile":                         untouched,
		"https://api.groq.com/openai/v1/files":                                "http://localhost:1/v1/files",
		"https://api.github.com/user":                                         same,
		"https://bedrock-runtime.us-east-1.amazonaws.com/v1/chat/completions": same,
		"https://tools.example/search/web":                                    same,
		"https://tools.example/searching":                                     untouched,
		"https://protected.example/anything":                                  same,
	} {
		r, got := httptest.NewRequest(http.MethodPost, url, strings.NewReader(`{"model":"m"}`)), untouched
		if h := d.Route(r); h != nil {
			reply := httptest.NewRecorder()
			h.ServeHTTP(reply, r)
			got = strings.Replace(reply.Header().Get("Sent-To"), url, same, 1)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", url, got, want)
		}
	}
}
