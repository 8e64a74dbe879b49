// Package watch tests what weir shows and sends, with real processes, Prometheus,
// Chromium and tmux.
package watch

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/e2e/harness"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/weirtest"
)

func TestMain(m *testing.M) { harness.Main(m) }

// fixture is one state, with a provider for the upstream sim and one for spare.
type fixture struct {
	*testing.T
	sim, spare *weirtest.Provider
	env        []string
}

// newFixture writes a configuration that holds sim's address, followed by more.
func newFixture(t *testing.T, c weirtest.Config, more string) *fixture {
	w := &fixture{T: t, sim: weirtest.Start(t, c), spare: weirtest.Start(t, weirtest.Config{})}
	w.env = harness.Env(t, "TMPDIR="+t.TempDir(), "LANG=C.UTF-8", "WEIR_CONFIG="+w.file("weir.yaml", fmt.Sprintf(
		"upstreams:\n  spare: {url: %q, api: openai}\n  sim:\n    url: %s\n    api: openai\n%s", w.spare.URL(), w.sim.URL(), more)))
	return w
}

// onEachStore runs test with the variables that choose a file, and then Redis.
func onEachStore(t *testing.T, test func(t *testing.T, env ...string)) {
	t.Run("file", func(t *testing.T) { test(t) })
	t.Run("redis", func(t *testing.T) {
		test(t, "WEIR_STATE="+redistest.Start(t, redistest.Options{}).URL()+"?timeout=10s")
	})
}

func (w *fixture) file(name, text string) string {
	path := filepath.Join(w.TempDir(), name)
	harness.Check(w, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (w *fixture) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env = w.env
	return cmd
}

func (w *fixture) output(cmd *exec.Cmd) string {
	w.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		w.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}

func (w *fixture) weir(args ...string) string {
	w.Helper()
	return w.output(w.command(harness.Weir(w), args...))
}

// start runs cmd until stop or the end of the test, and returns the word after
// marker in its standard error.
func (w *fixture) start(cmd *exec.Cmd, marker string) (word string, stop func()) {
	w.Helper()
	stderr, err := cmd.StderrPipe()
	harness.Check(w, err)
	harness.Check(w, cmd.Start())
	stop = sync.OnceFunc(func() {
		defer time.AfterFunc(10*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
		_ = cmd.Process.Signal(os.Interrupt)
		_ = cmd.Wait() // It is judged by what it did.
	})
	w.Cleanup(stop)
	var said string
	for lines := bufio.NewScanner(stderr); lines.Scan(); said += lines.Text() + "\n" {
		if _, rest, ok := strings.Cut(lines.Text(), marker); ok {
			go func() { _, _ = io.Copy(io.Discard, stderr) }()
			return strings.Fields(rest)[0], stop
		}
	}
	w.Fatalf("%s never said %q, but:\n%s", cmd, marker, said)
	return "", nil
}

// serve starts a gateway, and returns its URL.
func (w *fixture) serve() (url string, stop func()) {
	w.Helper()
	return w.start(w.command(harness.Weir(w), "serve", "--listen", "0", "--drain", "100ms"), "listening on ")
}

// call asks a model of sim for a completion, and returns the status, or zero if
// there was none. It may be called from any goroutine.
func (w *fixture) call(gateway, model, agent string) int {
	name, _ := json.Marshal(model)
	body := fmt.Sprintf(`{"model":%s,"stream":%t,"stream_options":{"include_usage":true},"messages":[{"role":"user","content":"a private prompt"}]}`, name, len(agent)%2 == 0)
	req, _ := http.NewRequestWithContext(w.Context(), http.MethodPost, gateway+"/sim/v1/chat/completions", strings.NewReader(body))
	req.Header.Set("Authorization", "Bearer sk-private")
	req.Header.Set("Weir-Agent", agent)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0
	}
	defer resp.Body.Close()
	if _, err := io.Copy(io.Discard, resp.Body); err != nil {
		return 0
	}
	return resp.StatusCode
}

// keepCalling makes calls one after another until the test ends.
func (w *fixture) keepCalling(gateway, model, agent string) {
	var wg sync.WaitGroup
	w.Cleanup(wg.Wait)
	wg.Go(func() {
		for w.Context().Err() == nil {
			w.call(gateway, model, agent)
			time.Sleep(20 * time.Millisecond)
		}
	})
}

func (w *fixture) get(url string) string {
	w.Helper()
	resp, err := http.Get(url)
	harness.Check(w, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	harness.Check(w, err)
	return string(body)
}

func (w *fixture) status(flags ...string) (st weir.Status) {
	w.Helper()
	harness.Check(w, json.Unmarshal([]byte(w.weir(append([]string{"status", "--json"}, flags...)...)), &st))
	return st
}

// await returns what look gives, once that holds each of want.
func (w *fixture) await(look func() string, want ...string) string {
	w.Helper()
	var got string
	missing := func(text string) bool { return !strings.Contains(got, text) }
	if !harness.Poll(func() bool { got = look(); return !slices.ContainsFunc(want, missing) }) {
		w.Fatalf("never saw %q in:\n%s", want[slices.IndexFunc(want, missing)], got)
	}
	return got
}

func forModel(name string) func(*weirtest.Request) bool {
	return func(r *weirtest.Request) bool { return r.Model == name }
}
