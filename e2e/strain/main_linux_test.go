package strain

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// machine is a provider, and the state and configuration of the weir processes
// that call it.
type machine struct {
	t        *testing.T
	env      []string
	provider *httptest.Server
	client   *http.Transport
}

// newMachine serves provider, whose URL stands for $URL in config.
func newMachine(t *testing.T, provider http.Handler, config string, env ...string) *machine {
	m := &machine{t: t, provider: httptest.NewServer(provider), client: &http.Transport{MaxIdleConnsPerHost: 64, ExpectContinueTimeout: time.Minute}}
	t.Cleanup(m.provider.Close)
	file := filepath.Join(t.TempDir(), "weir.yaml")
	harness.Check(t, os.WriteFile(file, []byte(strings.ReplaceAll(config, "$URL", m.provider.URL)), 0o600))
	m.env = harness.Env(t, append(env, "WEIR_CONFIG="+file)...)
	return m
}

func (m *machine) command(args ...string) *exec.Cmd {
	cmd := exec.Command(harness.Weir(m.t), args...)
	cmd.Env = m.env
	return cmd
}

func (m *machine) run(args ...string) []byte {
	m.t.Helper()
	out, err := m.command(args...).Output()
	if err != nil {
		m.t.Fatalf("weir %v: %v", args, err)
	}
	return out
}

func (m *machine) status() (s weir.Status) {
	m.t.Helper()
	harness.Check(m.t, json.Unmarshal(m.run("status", "--json"), &s))
	return s
}

// busy returns the swarm's calls that wait, and its attempts in flight.
func (m *machine) busy() (waiting, inFlight int) {
	for _, d := range m.status().Dependencies {
		waiting, inFlight = waiting+d.Waiting, inFlight+d.InFlight
	}
	return waiting, inFlight
}

// reply is a response, read to its end.
type reply struct {
	status int
	header http.Header
	body   string
	err    error
}

func (r reply) ok() bool { return r.err == nil && r.status == http.StatusOK }

func (r reply) String() string { return fmt.Sprintf("%d %.300q (error %v)", r.status, r.body, r.err) }

// post sends body with headers, which are pairs of a name and a value.
func (m *machine) post(ctx context.Context, url, body string, headers ...string) reply {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return reply{err: err}
	}
	req.Header.Set("Authorization", "Bearer made-up")
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := m.client.RoundTrip(req)
	if err != nil {
		return reply{err: err}
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return reply{resp.StatusCode, resp.Header, string(text), err}
}

const chatPath = "/openai/v1/chat/completions"

// chat returns a request for Chat Completions, which Messages takes too.
func chat(model, prompt string, stream bool) string {
	return fmt.Sprintf(`{"model":%q,"max_tokens":99,"stream":%t,"messages":[{"role":"user","content":%q}]}`, model, stream, prompt)
}
