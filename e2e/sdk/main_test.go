// Package sdk tests weir against the official OpenAI, Anthropic and Google SDKs,
// in Go and in Node. It needs Node.js 20 or later and npm, and installs the
// pinned Node SDKs itself.
package sdk

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"testing"

	"github.com/weir/weir/e2e/harness"
	"github.com/weir/weir/weirtest"
)

// asClient is the argument on which the test binary becomes the Go client.
const asClient = "client"

var dialects = []weirtest.Dialect{weirtest.Chat, weirtest.Responses, weirtest.Messages, weirtest.Gemini}

func TestMain(m *testing.M) {
	if len(os.Args) != 2 || os.Args[1] != asClient {
		harness.Main(m)
	} else if err := serveCalls(); err != nil {
		log.Fatal(err)
	}
}

// A client is a command that makes the calls on its standard input.
type client struct {
	name    string
	command []string
}

func clients(t *testing.T) []client {
	t.Helper()
	self, err := os.Executable()
	if err == nil {
		err = harness.InstallNode("sdk/node")
	}
	if err != nil {
		t.Fatal(err)
	}
	return []client{{"Go", []string{self, asClient}}, {"Node", []string{"node", harness.Path("sdk/node/client.mjs")}}}
}

func (c client) underWeir(t *testing.T) client {
	t.Helper()
	return client{c.name + " under weir", append([]string{harness.Weir(t), "run", "--"}, c.command...)}
}

// run returns an outcome for each call. It may be used from any goroutine.
func (c client) run(t *testing.T, env []string, calls []call) []outcome {
	t.Helper()
	var in, stderr bytes.Buffer
	for _, call := range calls {
		if err := json.NewEncoder(&in).Encode(call); err != nil {
			t.Error(err)
		}
	}
	cmd := exec.CommandContext(t.Context(), c.command[0], c.command[1:]...)
	cmd.Env, cmd.Stdin, cmd.Stderr = env, &in, &stderr
	out, err := cmd.Output()
	outcomes := make([]outcome, len(calls))
	dec := json.NewDecoder(bytes.NewReader(out))
	for i := 0; i < len(calls) && err == nil; i++ {
		err = dec.Decode(&outcomes[i])
	}
	if err != nil {
		t.Errorf("%s: %v\n%s", c.name, err, &stderr)
	}
	return outcomes
}

// pointAt returns the variables that send every SDK to url, with made-up keys.
func pointAt(url string) []string {
	return []string{
		"OPENAI_BASE_URL=" + url + "/openai/v1", "OPENAI_API_KEY=made-up",
		"ANTHROPIC_BASE_URL=" + url + "/anthropic", "ANTHROPIC_API_KEY=made-up",
		"GOOGLE_GEMINI_BASE_URL=" + url + "/gemini", "GEMINI_API_KEY=made-up",
	}
}

// everyKindOfCall is a streamed and a whole call in each dialect.
func everyKindOfCall() (calls []call) {
	for _, d := range dialects {
		calls = append(calls, call{d, fmt.Sprint(d, " whole"), false}, call{d, fmt.Sprint(d, " streamed"), true})
	}
	return calls
}
