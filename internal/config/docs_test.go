package config

import (
	"cmp"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/weir/weir"
	"github.com/weir/weir/weirhttp"
	"github.com/weir/weir/weirtest"
)

func manual(t *testing.T) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/reference/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

// example returns the first example in the manual that holds this text.
func example(t *testing.T, holding string) *Config {
	t.Helper()
	for _, block := range strings.Split(manual(t), "```yaml")[1:] {
		block, _, _ = strings.Cut(block, "```")
		if c := parse(t, block); strings.Contains(block, holding) {
			return c
		}
	}
	t.Fatalf("no example holds %q", holding)
	return nil
}

func TestManualListsEveryKey(t *testing.T) {
	t.Setenv("MY_KEY", "secret")
	var printed struct{ Upstreams map[string]map[string]any }
	if err := yaml.Unmarshal([]byte(written(t, parse(t, everyKey))), &printed); err != nil {
		t.Fatal(err)
	}
	var paths []string
	for name, value := range printed.Upstreams["mine"] {
		keys, nested := value.(map[string]any)
		if !nested || name == "models" {
			paths, keys = append(paths, name), nil
		}
		for key := range keys {
			paths = append(paths, name+"."+key)
		}
	}
	for _, path := range append(paths, "breaker.on") {
		if !strings.Contains(manual(t), "\n| `"+path+"` |") {
			t.Errorf("the manual has no row for %s", path)
		}
	}
}

// textbook runs a test on a simulated clock, against a provider behind one of
// the manual's policies. get makes a call and returns its status, or weir's refusal.
func textbook(t *testing.T, upstream string, test func(t *testing.T, p *weirtest.Provider, get func() string)) {
	c, state := example(t, upstream+":"), t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		p := weirtest.New(weirtest.Config{})
		defer p.Close()
		w, err := weir.Open(weir.Options{State: state})
		if err != nil {
			t.Fatal(err)
		}
		defer w.Close()
		transport, err := weirhttp.New(w, weirhttp.Options{Upstreams: c.Upstreams(), Base: p.Transport()})
		if err != nil {
			t.Fatal(err)
		}
		test(t, p, func() string {
			resp, err := (&http.Client{Transport: transport}).Get(find(t, c, upstream).URL + "/quote")
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()
			if _, err := io.Copy(io.Discard, resp.Body); err != nil {
				t.Fatal(err)
			}
			return cmp.Or(resp.Header.Get("Weir-Error"), strconv.Itoa(resp.StatusCode))
		})
	})
}

// staysOpenFor30s checks a circuit that has just opened, on a provider that has recovered.
func staysOpenFor30s(t *testing.T, p *weirtest.Provider, get func() string) {
	t.Helper()
	opened, sent := time.Now(), p.Stats().Calls
	equal(t, "at once", get(), "circuit_open")
	equal(t, "the time to refuse", time.Since(opened), 0)
	time.Sleep(30*time.Second - time.Millisecond)
	equal(t, "just before 30 s", get(), "circuit_open")
	equal(t, "calls sent while open", p.Stats().Calls, sent)
	time.Sleep(2 * time.Millisecond)
	equal(t, "just after 30 s", get(), "200")
	equal(t, "after the canary", get(), "200")
}

func TestFiveAttemptsFrom500msAndACircuitOfFiveFailures(t *testing.T) {
	textbook(t, "backoff", func(t *testing.T, p *weirtest.Provider, get func() string) {
		p.Inject(weirtest.Fault{Effect: weirtest.Status(503), Count: 4})
		equal(t, "after four failures", get(), "200")

		stop := p.Inject(weirtest.Fault{Effect: weirtest.Status(503)})
		equal(t, "out of attempts", get(), "503")
		log := p.Log()[5:]
		equal(t, "attempts", len(log), 5)
		jittered := false
		for i := range len(log) - 1 {
			base, gap := 500*time.Millisecond<<i, log[i+1].At-log[i].At
			if gap < base || gap > base*13/10 {
				t.Errorf("backoff %d is %v, want %v and up to 30%% more", i+1, gap, base)
			}
			jittered = jittered || gap != base
		}
		equal(t, "jittered", jittered, true)
		stop()
		staysOpenFor30s(t, p, get)
	})
}

func TestThree429sInAMinuteOpenTheCircuitFor30s(t *testing.T) {
	textbook(t, "strict", func(t *testing.T, p *weirtest.Provider, get func() string) {
		throttled := func(after time.Duration) {
			time.Sleep(after)
			equal(t, "between throttles", get(), "200")
			time.Sleep(time.Second)
			p.Inject(weirtest.Fault{Effect: weirtest.Status(429), Count: 1})
			equal(t, "a throttled call", get(), "429")
		}
		throttled(0)
		throttled(40 * time.Second)
		throttled(40 * time.Second) // the first is now too old to count
		throttled(10 * time.Second)
		staysOpenFor30s(t, p, get)
	})
}
