// Package llama tests weir with a real local model server as a fallback: the
// llama-server on PATH, running the tiny model from the outside test data (see
// docs/internals/tested.md). That model answers gibberish, in the real wire format.
package llama

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/e2e/harness"
	"github.com/weir/weir/internal/testkit/outside"
	"github.com/weir/weir/weirhttp"
	"github.com/weir/weir/weirtest"
)

// startServer returns the URL of a llama-server that is ready. It is given any further flags.
func startServer(t *testing.T, flags ...string) string {
	t.Helper()
	model := outside.Files(t, "reference/tiny-model.gguf")[0]
	program := harness.Need(t, "llama-server")
	free, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Check(t, err)
	port := strconv.Itoa(free.Addr().(*net.TCPAddr).Port)
	free.Close()

	var log bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, "--offline", "--model", model, "--chat-template", "chatml",
		"--host", "127.0.0.1", "--port", port, "--ctx-size", "8192", "--parallel", "1", "--threads", "1")
	cmd.Args = append(cmd.Args, flags...)
	cmd.Env, cmd.Stdout, cmd.Stderr = harness.Env(t), &log, &log
	harness.Check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // it was killed with the test's context
		if t.Failed() {
			t.Log(&log)
		}
	})
	url := "http://127.0.0.1:" + port
	harness.Eventually(t, "llama-server to be ready", func() bool {
		reply, err := http.Get(url + "/health")
		if err == nil {
			reply.Body.Close()
		}
		return err == nil && reply.StatusCode == http.StatusOK
	})
	return url
}

// newClient returns a client whose primary is down, and that primary's URL.
func newClient(t *testing.T, api weirhttp.API, local weirhttp.Upstream) (*http.Client, string) {
	t.Helper()
	down := weirtest.Start(t, weirtest.Config{Faults: []weirtest.Fault{{Effect: weirtest.Status(http.StatusInternalServerError)}}})
	w, err := weir.Open(weir.Options{State: t.TempDir()})
	harness.Check(t, err)
	t.Cleanup(func() { w.Close() })
	primary := weirhttp.Upstream{Name: "primary", URL: down.URL(), API: api, Policy: weir.Policy{Retry: weir.Retry{Attempts: 1}}}
	transport, err := weirhttp.New(w, weirhttp.Options{
		Upstreams: []weirhttp.Upstream{primary, local},
		Fallbacks: weirhttp.Fallbacks{"primary": {"local/tiny"}},
	})
	harness.Check(t, err)
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}, down.URL()
}

func TestLocalServerAnswersEveryAgentsTranslatedRequest(t *testing.T) {
	url := startServer(t)
	for _, agent := range []struct {
		name, path string
		api        weirhttp.API
		// capped is how its dialect says that the answer reached the cap, as this
		// model's always does.
		capped string
	}{
		{"chat-agent", "/v1/chat/completions", weirhttp.OpenAI, `"finish_reason":"length"`},
		{"codex", "/v1/responses", weirhttp.OpenAI, `"reason":"max_output_tokens"`},
		{"claude-code", "/v1/messages", weirhttp.Anthropic, `"stop_reason":"max_tokens"`},
		{"gemini-cli", "/v1internal:streamGenerateContent?alt=sse", weirhttp.Gemini, `"finishReason":"MAX_TOKENS"`},
	} {
		request, err := os.ReadFile(harness.Path("../internal/translate/testdata/" + agent.name + ".json"))
		harness.Check(t, err)
		// The server speaks Messages as well as Chat Completions.
		for _, api := range []weirhttp.API{weirhttp.OpenAI, weirhttp.Anthropic} {
			t.Run(agent.name+" as "+string(api), func(t *testing.T) {
				local := weirhttp.Upstream{Name: "local", URL: url, API: api, Capacities: map[string]weirhttp.Capacity{"tiny": {MaxOutput: 20}}}
				client, primary := newClient(t, agent.api, local)
				reply, err := client.Post(primary+agent.path, "application/json", bytes.NewReader(request))
				harness.Check(t, err)
				defer reply.Body.Close()
				answer, err := io.ReadAll(reply.Body)
				harness.Check(t, err)
				if reply.Header.Get("Weir-Source") != "local/tiny" || !strings.Contains(string(answer), agent.capped) {
					t.Errorf("%s, with %v:\n%s", reply.Status, reply.Header, answer)
				}
			})
		}
	}
}
