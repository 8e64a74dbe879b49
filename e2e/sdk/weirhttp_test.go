package sdk

import (
	"net/http"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/weirhttp"
	"github.com/weir/weir/weirtest"
)

func TestGoSDKsAcceptWeirhttp(t *testing.T) {
	p := weirtest.Start(t, weirtest.Config{Answer: echo})
	pointProcessAt(t, p.URL())
	w, err := weir.Open(weir.Options{State: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	var options weirhttp.Options
	for _, name := range []string{"openai", "anthropic", "gemini"} {
		quick := weir.Policy{Retry: weir.Retry{Base: time.Millisecond}}
		options.Upstreams = append(options.Upstreams, weirhttp.Upstream{Name: name, URL: p.URL() + "/" + name, Policy: quick})
	}
	transport, err := weirhttp.New(w, options)
	if err != nil {
		t.Fatal(err)
	}
	defer transport.CloseIdleConnections()

	for _, c := range everyKindOfCall() {
		// More than any SDK outlasts by itself.
		faults := []weirtest.Fault{{Effect: weirtest.Status(http.StatusServiceUnavailable), Count: 3}}
		if c.Stream {
			faults = append(faults, weirtest.Fault{Effect: weirtest.ErrorEvent(weirtest.BeforeContent), Count: 1})
		}
		want := p.Stats().Faulted
		for _, f := range faults {
			want += f.Count
			p.Inject(f)
		}
		got := sdks{&http.Client{Transport: transport}}.make(t.Context(), c)
		if met := p.Stats().Faulted; got != (outcome{Text: c.Prompt}) || met != want {
			t.Errorf("%s: %+v, after %d of %d faults", c.Prompt, got, met, want)
		}
	}
}
