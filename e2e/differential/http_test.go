package differential

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/e2e/harness"
	"github.com/weir/weir/internal/testkit/fleet"
)

// httpWork is a client, and the server that it calls.
type httpWork struct {
	// client runs in a process of its own, and finds its server as SDKs do, through the
	// environment.
	client func(context.Context) (result string, _ error)
	// server makes a handler for one run.
	server func() http.Handler
	// requests is how many the client makes.
	requests int
}

// toolVariable holds the base URL of the HTTP tool, unless weir run says where its gateway is.
const toolVariable = "TOOL_URL"

func toolURL() string {
	if gateway := os.Getenv("WEIR_GATEWAY"); gateway != "" {
		return gateway + "/tool"
	}
	return os.Getenv(toolVariable)
}

func allHTTPWork() map[string]httpWork {
	all := toolWork()
	maps.Copy(all, modelWork())
	return all
}

func runHTTPClient(name string) error {
	ctx, cancel := context.WithTimeout(context.Background(), giveUp)
	defer cancel()
	result, err := allHTTPWork()[name].client(ctx)
	fmt.Print(result)
	return err
}

// baseURLs points clients at the upstreams' URLs, which base gives by name.
func baseURLs(base func(upstream string) string) []string {
	return []string{
		"OPENAI_BASE_URL=" + base("openai") + "/v1", "OPENAI_API_KEY=made-up",
		"ANTHROPIC_BASE_URL=" + base("anthropic"), "ANTHROPIC_API_KEY=made-up",
		"GOOGLE_GEMINI_BASE_URL=" + base("gemini"), "GEMINI_API_KEY=made-up",
		toolVariable + "=" + base("tool"),
	}
}

func TestHTTP(t *testing.T) {
	t.Parallel()
	together(t, allHTTPWork(), func(t *testing.T, name string, work httpWork) {
		// launch returns the client's command, given the server's URL and a weir that knows it.
		in := func(launch func(t *testing.T, url string, f fleet.Fleet) *exec.Cmd) way {
			return func(t *testing.T) outcome { return work.run(t, launch) }
		}
		client := func(t *testing.T, base func(string) string) *exec.Cmd {
			cmd := exec.Command(self(t), asHTTPClient, name)
			cmd.Env = baseURLs(base)
			return cmd
		}
		compare(t, work.requests, map[string]way{
			without: in(func(t *testing.T, url string, _ fleet.Fleet) *exec.Cmd {
				return client(t, func(string) string { return url })
			}),
			"weir serve": in(func(t *testing.T, url string, f fleet.Fleet) *exec.Cmd {
				f.Config = fmt.Sprintf("upstreams: {tool: {url: %[1]q}, openai: {url: %[1]q}, anthropic: {url: %[1]q}, gemini: {url: %[1]q}}", url)
				gateway := f.Start(t, 1)[0]
				expectCalls(t, f)
				return client(t, func(upstream string) string { return gateway.URL + "/" + upstream })
			}),
			"weir run": in(func(t *testing.T, url string, f fleet.Fleet) *exec.Cmd {
				f.Config = fmt.Sprintf("upstreams: {tool: {url: %q}}", url)
				f.Env = append(baseURLs(func(string) string { return url }), "PATH="+os.Getenv("PATH"))
				expectCalls(t, f)
				return f.Command(t, "run", "--", self(t), asHTTPClient, name)
			}),
		})
	})
}

// run starts the server, and runs the command that launch returns for it.
func (work httpWork) run(t *testing.T, launch func(t *testing.T, url string, f fleet.Fleet) *exec.Cmd) outcome {
	var requests atomic.Int32
	handler := work.server()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	cmd := launch(t, server.URL, fleet.Fleet{Program: harness.Weir(t), State: t.TempDir()})
	var stderr strings.Builder
	cmd.Stderr = &stderr
	result, err := cmd.Output()
	if err != nil {
		t.Errorf("the client failed: %v\n%.2000s", err, &stderr)
	}
	return outcome{string(result), int(requests.Load())}
}

// expectCalls checks, when the test ends, that the work did go through weir.
func expectCalls(t *testing.T, f fleet.Fleet) {
	cmd := f.Command(t, "status", "--json")
	t.Cleanup(func() {
		out, err := cmd.Output()
		harness.Check(t, err)
		var status weir.Status
		harness.Check(t, json.Unmarshal(out, &status))
		if len(status.Dependencies) == 0 {
			t.Error("weir saw no call")
		}
	})
}
