//go:build linux

package agents

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/e2e/harness"
	"github.com/weir/weir/weirtest"
)

// task is one run of an agent under weir, in a home of its own. The agent can
// finish it only by calling a tool: the provider learns the word that it must
// answer with from that tool's result.
type task struct {
	agent
	t        *testing.T
	provider *weirtest.Provider
	internet *harness.Internet
	// routes serves every host. What it has no pattern for goes to serveModels.
	routes   *http.ServeMux
	home     string
	word     string
	flags    []string // of weir run
	limit    time.Duration
	latency  time.Duration // of the final answer
	restarts bool          // the answer may follow a false start

	stdout, stderr bytes.Buffer
}

// newTask returns a task in a network of its own, where the provider answers at
// every real provider's host.
func newTask(t *testing.T, a agent, faults ...weirtest.Fault) *task {
	k := &task{agent: a, t: t, routes: http.NewServeMux(), home: t.TempDir(), word: rand.Text(), limit: 4 * time.Minute}
	k.provider = weirtest.New(weirtest.Config{Answer: k.answer, Faults: faults})
	k.routes.HandleFunc("/", k.serveModels)
	k.internet = harness.NewInternet(t, k.routes)
	k.args, k.env = slices.Clone(a.args), slices.Concat(a.env, k.internet.Trust())
	k.write("project/word.txt", "%s", k.word)
	k.write("weir.yaml", "")
	return k
}

var modelPath = regexp.MustCompile(`/(messages|responses|completions|count_tokens|invoke[-a-z]*)$|:\w*(Content|Tokens|Predict)$`)

// serveModels passes model calls to the provider, with their host put in front of the
// path. Agents do without the other services at those hosts, such as telemetry.
func (k *task) serveModels(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Header.Get("Upgrade") != "":
		w.WriteHeader(http.StatusUpgradeRequired)
	case !modelPath.MatchString(r.URL.Path):
		http.NotFound(w, r)
	default:
		if r.TLS != nil {
			r.URL.Path = "/" + r.Host + r.URL.Path
		}
		k.provider.ServeHTTP(w, r)
	}
}

// localURL returns the URL of the provider as a local server.
func (k *task) localURL() string { return k.internet.ServePlain(http.HandlerFunc(k.serveModels)) }

// isTurn reports whether a request is part of the conversation, and not one of
// the agent's side calls, such as for a title.
func isTurn(r *weirtest.Request) bool { return len(r.Tools) > 0 }

func (k *task) answer(r *weirtest.Request) weirtest.Answer {
	switch {
	case !isTurn(r):
		// Gemini CLI asks which model to use, and insists on this form.
		return weirtest.Answer{Text: `{"complexity_reasoning":"simple","complexity_score":1}`}
	case len(r.ToolResults) == 0:
		return weirtest.Answer{ToolCalls: []weirtest.ToolCall{k.read(k.path("project/word.txt"))}}
	case strings.Contains(r.ToolResults[0], k.word):
		return weirtest.Answer{Text: k.sentence(), Latency: k.latency}
	}
	return weirtest.Answer{Text: "The tool said: " + r.ToolResults[0]}
}

func (k *task) sentence() string { return "The word in that file is " + k.word + "." }

func (k *task) accepts(answer string) bool {
	return answer == k.sentence() || k.restarts && strings.HasSuffix(answer, k.sentence())
}

func (k *task) path(name string) string { return filepath.Join(k.home, name) }

// write makes a file under the task's home.
func (k *task) write(name, format string, args ...any) {
	k.t.Helper()
	if err := os.MkdirAll(filepath.Dir(k.path(name)), 0o700); err != nil {
		k.t.Fatal(err)
	}
	if err := os.WriteFile(k.path(name), fmt.Appendf(nil, format, args...), 0o600); err != nil {
		k.t.Fatal(err)
	}
}

// weir returns a weir command with the task's home and environment.
func (k *task) weir(args ...string) *exec.Cmd { return k.program(harness.Weir(k.t), args...) }

func (k *task) program(program string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(k.t.Context(), k.limit)
	k.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = k.path("project")
	cmd.Env = append([]string{
		"PATH=" + harness.Path("agents/node_modules/.bin") + ":" + os.Getenv("PATH"),
		"HOME=" + k.home,
		"WEIR_STATE=" + k.path("state"),
		"WEIR_CONFIG=" + k.path("weir.yaml"),
	}, k.env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

func (k *task) command() *exec.Cmd {
	return k.weir(slices.Concat([]string{"run"}, k.flags, []string{"--", k.name}, k.args)...)
}

// finish runs the agent, which must give the answer once and whole, through weir.
func (k *task) finish() {
	k.t.Helper()
	k.finishBy(k.command())
	if calls := k.totals().Calls; calls < 2 {
		k.t.Fatalf("%d calls passed through weir, want both turns\n%s", calls, k.diagnostics())
	}
}

func (k *task) finishBy(cmd *exec.Cmd) {
	k.t.Helper()
	k.stdout.Reset()
	cmd.Stdout, cmd.Stderr = &k.stdout, &k.stderr
	err := k.internet.Run(cmd)
	if answer := strings.TrimSpace(k.stdout.String()); err != nil || !k.accepts(answer) {
		k.t.Fatalf("%s ended with error %v and the answer %q, want %q\n%s", k.name, err, answer, k.sentence(), k.diagnostics())
	}
}

// diagnostics returns what a reader needs to see why a task failed.
func (k *task) diagnostics() string {
	var b strings.Builder
	for _, e := range k.provider.Log() {
		fmt.Fprintf(&b, "%8.2fs %s %s: %d %s\n", e.At.Seconds(), e.Request.Method, e.Request.URL.Path, e.Status, e.Result)
	}
	return b.String() + "standard error:\n" + k.stderr.String()
}

type counts struct{ Calls, Retries int }

// totals adds up what weir status knows of every dependency.
func (k *task) totals() (sum counts) {
	k.t.Helper()
	var status struct{ Dependencies []counts }
	out, err := k.weir("status", "--json").Output()
	if err == nil {
		err = json.Unmarshal(out, &status)
	}
	if err != nil {
		k.t.Fatalf("weir status: %v\n%s", err, out)
	}
	for _, d := range status.Dependencies {
		sum.Calls += d.Calls
		sum.Retries += d.Retries
	}
	return sum
}

// turns returns the provider's log of the conversation.
func (k *task) turns() []weirtest.Entry {
	return slices.DeleteFunc(k.provider.Log(), func(e weirtest.Entry) bool { return !isTurn(e.Request) })
}

// wantTurns checks where the conversation arrived, and with which credential.
func (k *task) wantTurns(pathPrefix, credential string) {
	k.t.Helper()
	for _, e := range k.turns() {
		if r := e.Request; !strings.HasPrefix(r.URL.Path, pathPrefix) || r.Key != credential {
			k.t.Errorf("a turn went to %s with %q, want %s… with %q", r.URL.Path, r.Key, pathPrefix, credential)
		}
	}
}

// wantHeader checks that each turn carried a header.
func (k *task) wantHeader(name, want string) {
	k.t.Helper()
	for _, e := range k.turns() {
		if got := e.Request.Header.Get(name); got != want {
			k.t.Errorf("a turn had %s: %q, want %q", name, got, want)
		}
	}
}
