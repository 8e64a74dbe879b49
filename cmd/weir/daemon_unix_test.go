//go:build unix

package main

import (
	"bufio"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// daemon is a weir serve in a process of its own, which logs JSON.
type daemon struct {
	t     *testing.T
	dir   string
	env   []string
	trust *tls.Config

	cmd *exec.Cmd
	log *bufio.Scanner
	url string
}

func newDaemon(t *testing.T, config string) *daemon {
	t.Parallel()
	d := &daemon{t: t, dir: t.TempDir()}
	d.env = []string{
		"HOME=" + d.dir, "GORACE=atexit_sleep_ms=0",
		"WEIR_STATE=" + filepath.Join(d.dir, "state"), "WEIR_CONFIG=" + d.write("weir.yaml", config),
	}
	return d
}

func (d *daemon) check(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

func (d *daemon) write(name, text string) (path string) {
	path = filepath.Join(d.dir, name)
	d.check(os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (d *daemon) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(d.t.Context(), "weir", args...)
	cmd.Env = d.env
	return cmd
}

// launch starts the process, and start also waits for it to listen.
func (d *daemon) launch(flags ...string) {
	d.cmd = d.command(append([]string{"serve", "--listen", "0", "--log-format", "json"}, flags...)...)
	stderr, err := d.cmd.StderrPipe()
	d.check(err)
	d.check(d.cmd.Start())
	stuck := time.AfterFunc(time.Minute, func() { _ = d.cmd.Process.Kill() }) // which ends every wait
	d.t.Cleanup(func() {
		stuck.Stop()
		_ = d.cmd.Wait() // the test's context has killed it
	})
	d.log = bufio.NewScanner(stderr)
}

func (d *daemon) start(flags ...string) {
	d.launch(flags...)
	d.url = strings.TrimPrefix(d.awaitLog("listening on "), "listening on ")
}

// awaitLog returns the next message that holds text.
func (d *daemon) awaitLog(text string) string {
	d.t.Helper()
	for d.log.Scan() {
		var record struct{ Time, Level, Msg string }
		if err := json.Unmarshal(d.log.Bytes(), &record); err != nil || record.Time == "" || record.Level == "" {
			d.t.Fatalf("not a JSON record: %s", d.log.Text())
		}
		if d.t.Log(record.Msg); strings.Contains(record.Msg, text) {
			return record.Msg
		}
	}
	d.t.Fatalf("the log ended without %q", text)
	return ""
}

// reload returns what the gateway says of it.
func (d *daemon) reload() string {
	d.t.Helper()
	d.check(d.cmd.Process.Signal(syscall.SIGHUP))
	return d.awaitLog("reloaded")
}

// awaitOutput runs weir again and again, until its output holds text.
func (d *daemon) awaitOutput(text string, args ...string) {
	d.t.Helper()
	d.eventually("weir to print "+text, func() bool {
		out, err := d.command(args...).Output()
		d.check(err)
		return strings.Contains(string(out), text)
	})
}

func (d *daemon) eventually(what string, done func() bool) {
	d.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			d.t.Fatal("gave up waiting for " + what)
		}
	}
}

func (d *daemon) client() *http.Client {
	return &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: d.trust}}
}

// get returns the status, the Weir-Error if any, and the body, as one line.
func (d *daemon) get(path string) string {
	resp, err := d.client().Get(d.url + path)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return err.Error()
	}
	return strings.Join(strings.Fields(fmt.Sprint(resp.StatusCode, " ", resp.Header.Get("Weir-Error"), " ", string(body))), " ")
}

// expect checks how the line that get returns begins.
func (d *daemon) expect(path, want string) {
	d.t.Helper()
	if got := d.get(path); !strings.HasPrefix(got, want) {
		d.t.Errorf("GET %s: %s\nwant %s", path, got, want)
	}
}
