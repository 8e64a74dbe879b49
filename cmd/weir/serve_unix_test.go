//go:build unix

package main

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/testkit/certtest"
)

const (
	firstEvent = `data: {"choices":[{"index":0,"delta":{"content":"Hello"}}]}` + "\n\n"
	lastEvents = `data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}` + "\n\ndata: [DONE]\n\n"
)

// upstream answers a GET with its path, and a POST with a stream that ends only
// when finish is closed.
type upstream struct {
	url    string
	finish chan struct{}
}

func startUpstream(t *testing.T) upstream {
	finish := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			fmt.Fprint(w, r.URL.Path)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body) // or a hang-up would go unnoticed
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, firstEvent)
		w.(http.Flusher).Flush()
		select {
		case <-finish:
			fmt.Fprint(w, lastEvents)
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(server.Close)
	return upstream{server.URL, finish}
}

// config makes u the model API llm, and adds more upstreams, with URL for u's.
func (u upstream) config(more ...string) string {
	lines := append([]string{"upstreams:", "llm: {url: 'URL', api: openai}"}, more...)
	return strings.ReplaceAll(strings.Join(lines, "\n  "), "URL", u.url) + "\n"
}

// openStream returns once a stream from llm has begun.
func (d *daemon) openStream() io.Reader {
	resp, err := d.client().Post(d.url+"/llm/v1/chat/completions", "application/json",
		strings.NewReader(`{"model":"m","stream":true,"messages":[]}`))
	d.check(err)
	d.t.Cleanup(func() { resp.Body.Close() })
	return resp.Body
}

func (d *daemon) expectWhole(stream io.Reader) {
	d.t.Helper()
	if got, err := io.ReadAll(stream); err != nil || string(got) != firstEvent+lastEvents {
		d.t.Errorf("the stream was %q, and ended in %v", got, err)
	}
}

func TestReloadKeepsStateAndCallsUnderWay(t *testing.T) {
	up := startUpstream(t)
	const metered = "metered: {url: 'URL/m', limits: {requests: 1/h}, max_wait: 1s}"
	d := newDaemon(t, up.config(metered, "tool: {url: 'URL/old'}"))
	d.start()
	d.expect("/metered/x", "200")
	stream := d.openStream()

	d.write("weir.yaml", "upstreams:\n  "+strings.ReplaceAll(metered+"\n  tool: {url: 'URL/new'}", "URL", up.url))
	d.reload()
	d.expect("/tool/x", "200 /new/x")
	d.expect("/llm/x", "404 unknown_upstream")
	d.expect("/metered/x", "429 wait_exceeded")
	close(up.finish)
	d.expectWhole(stream)
}

func TestBadReloadKeepsTheOldSettingsAndSaysWhy(t *testing.T) {
	up := startUpstream(t)
	d := newDaemon(t, up.config("tool: {url: 'URL/old'}"))
	d.env = append(d.env, "TOOL_KEY=made-up")
	d.start()
	for setting, why := range map[string]string{
		"limits: {requests: 5/mni}": "weir.yaml:3: upstreams.tool.limits.requests",
		"key_env: TOOL_KEY":         "no token to guard it",
	} {
		d.write("weir.yaml", up.config("tool: {url: 'URL/new', "+setting+"}"))
		if said := d.reload(); !strings.HasPrefix(said, "not reloaded") || !strings.Contains(said, why) {
			t.Errorf("with %s, it said: %s", setting, said)
		}
		d.expect("/tool/x", "200 /old/x")
	}
}

func TestLogThatStallsOrClosesStopsNothing(t *testing.T) {
	for name, mishap := range map[string]func(reader, writer *os.File){
		"closes": func(reader, _ *os.File) { reader.Close() },
		// This fills the pipe, and ends when the test closes it.
		"stalls": func(_, writer *os.File) { go func() { _, _ = writer.Write(make([]byte, 8<<20)) }() },
	} {
		t.Run(name, func(t *testing.T) {
			up := startUpstream(t)
			d := newDaemon(t, up.config())
			reader, writer, err := os.Pipe()
			d.check(err)
			defer writer.Close()
			defer reader.Close()
			d.cmd, d.log = d.command("serve", "--listen", "0", "--log-format", "json"), bufio.NewScanner(reader)
			d.cmd.Stderr = writer
			d.check(d.cmd.Start())
			defer time.AfterFunc(time.Minute, func() { _ = d.cmd.Process.Kill() }).Stop()
			d.url = strings.TrimPrefix(d.awaitLog("listening on "), "listening on ")
			mishap(reader, writer)

			stream := d.openStream()
			for _, name := range []string{"first", "second"} { // Each reload is logged.
				d.write("weir.yaml", up.config(name+": {url: 'URL'}"))
				d.check(d.cmd.Process.Signal(syscall.SIGHUP))
				d.eventually("the reload", func() bool { return d.get("/"+name+"/x") == "200 /x" })
			}
			d.check(d.cmd.Process.Signal(syscall.SIGTERM))
			d.eventually("the drain", func() bool { return strings.HasPrefix(d.get("/healthz"), "503") })
			close(up.finish)
			d.expectWhole(stream)
			d.check(d.cmd.Wait())
		})
	}
}

// Starting calls no upstream, so the tier's host is never looked up.
func TestCheckAndStartAgreeOnATierAtAProvidersOrigin(t *testing.T) {
	for _, url := range []string{"https://api.openai.com", "https://api.openai.com:443", "https://API.openai.com:443/v1"} {
		for _, key := range []string{"", "made-up"} {
			t.Run(url+" "+key, func(t *testing.T) {
				d := newDaemon(t, startUpstream(t).config("custom: {url: '"+url+"', api: openai}")+"fallbacks: {llm: [custom]}")
				d.env = append(d.env, "OPENAI_API_KEY="+key)
				if err := d.command("check").Run(); (err == nil) != (key != "") {
					t.Errorf("weir check: %v", err)
				}
				if d.launch(); key == "" {
					d.awaitLog("needs a key of its own")
				} else {
					d.awaitLog("listening on")
				}
			})
		}
	}
}

func TestAlarmsAreReloaded(t *testing.T) {
	var told atomic.Bool
	webhook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { told.Store(true) }))
	t.Cleanup(webhook.Close)
	d := newDaemon(t, "")
	d.write("state", "a file, where a folder should be")
	d.env = append(d.env, "TMPDIR="+d.dir)
	d.start()
	d.write("weir.yaml", "alarms: {open_for: 1s, webhook: '"+webhook.URL+"'}")
	d.reload()
	d.eventually("the new webhook to hear of the state", told.Load)
}

func TestTokenFileIsReloaded(t *testing.T) {
	d := newDaemon(t, startUpstream(t).config())
	d.env = append(d.env, "WEIR_TOKEN=variable")
	d.start("--token-file", d.write("token", "first\n"))
	d.expect("/~variable/llm/x", "401")
	d.expect("/~first/llm/x", "200")

	d.write("token", "\n")
	d.reload()
	d.expect("/llm/x", "401")
	d.expect("/~first/llm/x", "200")

	d.write("token", "second")
	d.reload()
	d.expect("/~first/llm/x", "401")
	d.expect("/~second/llm/x", "200")
}

func TestCertificateIsReloaded(t *testing.T) {
	up := startUpstream(t)
	d := newDaemon(t, up.config())
	oldCA, newCA := certtest.NewAuthority(t), certtest.NewAuthority(t)
	old, renewed := oldCA.Issue("127.0.0.1"), newCA.Issue("127.0.0.1")
	d.trust = oldCA.Trust()
	d.start("--tls-cert", old.File, "--tls-key", old.KeyFile)
	d.expect("/", "200 <!doctype html>")
	d.awaitOutput("'"+d.url+"/openai/v1'", "env", "--listen", d.url)
	stream := d.openStream()

	d.check(os.Rename(renewed.File, old.File))
	if said := d.reload(); !strings.Contains(said, "does not match") {
		t.Errorf("with the new certificate and the old key, it said: %s", said)
	}
	d.expect("/healthz", "200 ok")

	d.check(os.Rename(renewed.KeyFile, old.KeyFile))
	d.reload()
	d.trust = newCA.Trust()
	d.expect("/healthz", "200 ok")
	close(up.finish)
	d.expectWhole(stream)
}

func TestDrainFinishesStreamsAndRefusesWaitingCalls(t *testing.T) {
	up := startUpstream(t)
	d := newDaemon(t, up.config("metered: {url: 'URL/m', limits: {requests: 1/h}, max_wait: 2h}"))
	d.start("--drain", "1m")
	d.expect("/metered/x", "200")
	stream, waiting := d.openStream(), make(chan string, 1)
	go func() { waiting <- d.get("/metered/x") }()
	d.awaitOutput(`"reason"`, "status", "--json")

	d.check(d.cmd.Process.Signal(syscall.SIGTERM))
	if got := <-waiting; !strings.HasPrefix(got, "503 closed") {
		t.Errorf("the waiting call got %s", got)
	}
	d.expect("/healthz", "503 draining")
	d.expect("/llm/x", "503 closed")
	close(up.finish)
	d.expectWhole(stream)
	if said := d.awaitLog("stopped"); said != "stopped" {
		t.Error(said)
	}
	d.check(d.cmd.Wait())
}

func TestStreamCutByADrainDoesNotLookComplete(t *testing.T) {
	for name, c := range map[string]struct {
		bound   string
		signals int
	}{"at the bound": {"100ms", 1}, "at a second signal": {"1h", 2}} {
		t.Run(name, func(t *testing.T) {
			d := newDaemon(t, startUpstream(t).config())
			d.start("--drain", c.bound)
			stream := d.openStream()
			for range c.signals {
				d.check(d.cmd.Process.Signal(syscall.SIGTERM))
				d.eventually("the drain to begin", func() bool { return d.get("/healthz") != "200 ok" })
			}
			if got, err := io.ReadAll(stream); err == nil {
				t.Errorf("the stream ended cleanly, after %q", got)
			}
			d.awaitLog("cutting the calls")
		})
	}
}

func TestHealthyWithoutTheSharedStateAndSaysSo(t *testing.T) {
	d := newDaemon(t, startUpstream(t).config())
	d.write("state", "a file, where a folder should be")
	d.start()
	d.expect("/healthz", "200 ok, but without the shared state")
	d.expect("/llm/x", "200 /")
}

func TestFailureToStartIsLoggedAsJSON(t *testing.T) {
	d := newDaemon(t, "upstreams: 7")
	d.launch()
	d.awaitLog("weir.yaml:1")
	if d.cmd.Wait() == nil {
		t.Error("it exited with status 0")
	}
}
