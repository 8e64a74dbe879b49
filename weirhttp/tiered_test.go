package weirhttp_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/weirhttp"
	"github.com/weir/weir/weirtest"
)

const (
	callersKey = "authorization: Bearer callers-own-key"
	backupText = "Hello from the backup."
)

// hosts sends each request to the handler of its host.
type hosts map[string]http.Handler

func (h hosts) ServeHTTP(w http.ResponseWriter, r *http.Request) { h[r.Host].ServeHTTP(w, r) }

// tiered is a rig whose model API has a backup at another origin, which speaks Messages.
type tiered struct {
	*rig
	primary, backup *weirtest.Provider

	mu   sync.Mutex
	told []weirhttp.Degradation
}

// newTiered puts the tiers behind every model. Each edit may change the primary,
// the backup and who serves them.
func newTiered(t *testing.T, tiers string, edits ...func(primary, backup *weirhttp.Upstream, h hosts)) *tiered {
	r := &tiered{primary: provider(t)}
	r.backup = weirtest.New(weirtest.Config{Answer: func(*weirtest.Request) weirtest.Answer { return weirtest.Answer{Text: backupText} }})
	t.Cleanup(r.backup.Close)
	h := hosts{"api.test": r.primary, "backup.test": r.backup}
	upstreams := []weirhttp.Upstream{{}, {Name: "backup", URL: "http://backup.test", API: weirhttp.Anthropic, FallbackKey: "backups-key"}}
	for _, edit := range edits {
		edit(&upstreams[0], &upstreams[1], h)
	}
	r.rig = newRig(t, h, weirhttp.Options{
		Upstreams: upstreams, Fallbacks: weirhttp.Fallbacks{"api/*": strings.Fields(tiers)},
		OnDegraded: func(d weirhttp.Degradation) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.told = append(r.told, d)
		},
	})
	return r
}

func always(e weirtest.Effect) weirtest.Fault { return weirtest.Fault{Effect: e} }

func (r *tiered) down() { r.primary.Inject(always(weirtest.Status(503))) }

// says returns the text of a Chat Completions answer, streamed or not.
func says(got reply) string {
	var text strings.Builder
	for line := range strings.Lines(got.body) {
		text.WriteString(gjson.Get(strings.TrimPrefix(line, "data: "), "choices.0.delta.content").Str)
	}
	if strings.HasPrefix(got.body, "{") {
		return gjson.Get(got.body, "choices.0.message.content").Str
	}
	return text.String()
}

func (r *rig) contains(what, got string, parts ...string) {
	r.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			r.Errorf("%s lacks %q: %.600q", what, part, got)
		}
	}
}

func reasons(got reply) string { return strings.Join(got.header["Weir-Reason"], "\n") }
