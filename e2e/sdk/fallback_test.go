package sdk

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/e2e/harness"
	"github.com/weir/weir/weirhttp"
	"github.com/weir/weir/weirtest"
)

// backups are the tiers that make weir speak each dialect. Their addresses only
// pick the rules: every attempt is served in memory.
var backups = map[weirtest.Dialect]struct {
	api        weirhttp.API
	url, model string
}{
	weirtest.Chat:      {weirhttp.OpenAI, "https://api.mistral.ai", "mistral-small"},
	weirtest.Responses: {weirhttp.OpenAI, "https://api.openai.com", "gpt-5-codex"},
	weirtest.Messages:  {weirhttp.Anthropic, "https://api.anthropic.com", "claude-haiku-4-5"},
	weirtest.Gemini:    {weirhttp.Gemini, "https://generativelanguage.googleapis.com", "gemini-3-flash"},
}

// The model looks up two words in each of two turns, and then repeats what the
// tool said. The clients' tool puts a word in capitals.
const lookedUp = "A B C D"

func lookUp(r *weirtest.Request) weirtest.Answer {
	words := strings.Fields(strings.ToLower(lookedUp))[len(r.ToolResults):]
	if len(words) == 0 {
		return weirtest.Answer{Text: strings.Join(r.ToolResults, " ")}
	}
	a := weirtest.Answer{Text: "Let me look those up."}
	for _, word := range words[:2] {
		a.ToolCalls = append(a.ToolCalls, weirtest.ToolCall{Name: "look_up", Arguments: fmt.Sprintf(`{"word": %q}`, word)})
	}
	return a
}

// outage is a primary that is down for a conversation's second turn, its backup,
// and weir in front of both.
type outage struct {
	primary, backup *weirtest.Provider
	url             string
}

// RoundTrip gives weir's attempts to the two providers.
func (o *outage) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Host == "primary.test" {
		return o.primary.Transport().RoundTrip(r)
	}
	return o.backup.Transport().RoundTrip(r)
}

func newOutage(t *testing.T, backup weirtest.Dialect) *outage {
	t.Helper()
	config := weirtest.Config{Answer: lookUp, Strict: true, Reasoning: true}
	o := &outage{primary: weirtest.New(config), backup: weirtest.New(config)}
	o.primary.Inject(weirtest.Fault{
		Effect: weirtest.Status(http.StatusServiceUnavailable),
		When:   func(r *weirtest.Request) bool { return len(r.ToolResults) == 2 },
	})
	tier := backups[backup]
	options := weirhttp.Options{
		Base:      o,
		Upstreams: []weirhttp.Upstream{{Name: "backup", URL: tier.url, API: tier.api, Key: "made-up-too"}},
		Fallbacks: weirhttp.Fallbacks{},
	}
	for _, name := range []string{"openai", "anthropic", "gemini"} {
		quick := weir.Policy{Retry: weir.Retry{Base: time.Millisecond}}
		options.Upstreams = append(options.Upstreams, weirhttp.Upstream{Name: name, URL: "https://primary.test/" + name, Policy: quick})
		options.Fallbacks[name] = []string{"backup/" + tier.model}
	}
	w, err := weir.Open(weir.Options{State: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	transport, err := weirhttp.New(w, options)
	if err != nil {
		t.Fatal(err)
	}
	mux := http.NewServeMux()
	for name := range options.Fallbacks {
		mux.Handle("/"+name+"/", http.StripPrefix("/"+name, transport.Route(name)))
	}
	server := httptest.NewServer(mux)
	t.Cleanup(func() {
		server.Close()
		o.primary.Close()
		o.backup.Close()
		w.Close()
	})
	o.url = server.URL
	return o
}

// check requires that the first and last turns were the primary's, the middle one
// the backup's, and that neither refused anything.
func (o *outage) check(t *testing.T, backup weirtest.Dialect, answer string, err error) {
	t.Helper()
	if answer != lookedUp || err != nil {
		t.Errorf("the answer is %q, with error %v", answer, err)
	}
	for p, want := range map[*weirtest.Provider][]int{o.primary: {0, 4}, o.backup: {2}} {
		var served []int
		for _, e := range p.Log() {
			if e.Result == weirtest.Invalid || p == o.backup && e.Request.Dialect != backup || !e.Request.Stream {
				t.Errorf("%s, %s: %s", e.Request.URL, e.Result, e.Request.Body)
			}
			if e.Result == weirtest.Served {
				served = append(served, len(e.Request.ToolResults))
			}
		}
		if !slices.Equal(served, want) {
			t.Errorf("a provider served the turns with %v results, want %v", served, want)
		}
	}
}

func forEachPair(t *testing.T, test func(t *testing.T, caller, backup weirtest.Dialect)) {
	for _, caller := range dialects {
		for _, backup := range dialects {
			t.Run(fmt.Sprint(caller, " on ", backup), func(t *testing.T) { test(t, caller, backup) })
		}
	}
}

func TestGoSDKsConverseThroughAFallbackAndBack(t *testing.T) {
	forEachPair(t, func(t *testing.T, caller, backup weirtest.Dialect) {
		o := newOutage(t, backup)
		pointProcessAt(t, o.url)
		answer, err := conversations[caller](t.Context())
		o.check(t, backup, answer, err)
	})
}

func TestNodeSDKsConverseThroughAFallbackAndBack(t *testing.T) {
	t.Parallel()
	if err := harness.InstallNode("sdk/node"); err != nil {
		t.Fatal(err)
	}
	forEachPair(t, func(t *testing.T, caller, backup weirtest.Dialect) {
		o := newOutage(t, backup)
		cmd := exec.CommandContext(t.Context(), "node", harness.Path("sdk/node/converse.mjs"), string(caller))
		cmd.Env = harness.Env(t, pointAt(o.url)...)
		answer, err := cmd.CombinedOutput()
		o.check(t, backup, string(answer), err)
	})
}
