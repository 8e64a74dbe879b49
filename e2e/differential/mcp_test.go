package differential

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/weir/weir/e2e/harness"
)

const (
	handshakeRevision = "2025-11-25"
	statelessRevision = "2026-07-28"
)

// mcpWork is calls of one tool, all made at once.
type mcpWork struct {
	server, tool string
	task         task
	calls        int
	// stateless uses the revision that has no handshake.
	stateless bool
	// piped writes the requests as a script would, and closes the input.
	piped bool
}

func TestMCP(t *testing.T) {
	t.Parallel()
	silent, short := task{Work: 2 * time.Minute, Echo: "done"}, task{Work: 4 * time.Second, Echo: "done"}
	together(t, map[string]mcpWork{
		"a silent read":                         {server: concurrent, tool: "read", task: silent, calls: 1},
		"a silent write":                        {server: concurrent, tool: "write", task: silent, calls: 1},
		"a silent read, stateless":              {server: concurrent, tool: "read", task: silent, calls: 1, stateless: true},
		"a silent read over HTTP":               {server: remote, tool: "read", task: silent, calls: 1},
		"a silent write over HTTP":              {server: remote, tool: "write", task: silent, calls: 1},
		"a read that blocks its server":         {server: blocking, tool: "read", task: silent, calls: 1},
		"a write that blocks its server":        {server: blocking, tool: "write", task: silent, calls: 1},
		"ten reads taken one at a time":         {server: blocking, tool: "read", task: short, calls: 10},
		"ten writes taken one at a time":        {server: blocking, tool: "write", task: short, calls: 10},
		"twenty piped calls":                    {server: blocking, tool: "write", task: short, calls: 20, piped: true},
		"two thousand piped calls":              {server: blocking, tool: "read", task: task{Echo: "done"}, calls: 2000, piped: true},
		"two hundred calls at once":             {server: concurrent, tool: "write", task: short, calls: 200},
		"a large argument and result":           {server: concurrent, tool: "read", task: task{Echo: strings.Repeat("x", 10<<20)}, calls: 1},
		"a large argument and result over HTTP": {server: remote, tool: "write", task: task{Echo: strings.Repeat("x", 3<<20)}, calls: 1},
		"a question that the user is slow over": {server: concurrent, tool: "write", task: task{Ask: true}, calls: 1},
	}, func(t *testing.T, _ string, work mcpWork) {
		compare(t, work.calls, map[string]way{
			without:    func(t *testing.T) outcome { return work.run(t, nil) },
			"weir mcp": func(t *testing.T) outcome { return work.run(t, []string{harness.Weir(t), "mcp"}) },
		})
	})
}

// run does the work, with the words of weir in front of the server if there are any.
func (work mcpWork) run(t *testing.T, weir []string) outcome {
	ctx, cancel := context.WithTimeout(t.Context(), giveUp)
	defer cancel()
	tally := filepath.Join(t.TempDir(), "tally")
	harness.Check(t, os.WriteFile(tally, nil, 0o600))
	command := func(words ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), words[0], words[1:]...)
		cmd.Env, cmd.Stderr = harness.Env(t), t.Output()
		return cmd
	}
	words := []string{self(t), asMCPServer, work.server, tally}
	if weir != nil {
		words = slices.Concat(weir, []string{"--"}, words)
	}

	var result string
	var err error
	switch {
	case work.piped:
		result, err = work.pipe(command(words...))
	case work.server != remote:
		result, err = work.call(ctx, &sdk.CommandTransport{Command: command(words...)})
	case weir != nil:
		result, err = work.call(ctx, &sdk.CommandTransport{Command: command(append(weir, startRemote(t, tally))...)})
	default:
		result, err = work.call(ctx, &sdk.StreamableClientTransport{Endpoint: startRemote(t, tally)})
	}
	harness.Check(t, err)
	begun, err := os.ReadFile(tally)
	harness.Check(t, err)
	return outcome{result, len(begun)}
}

func startRemote(t *testing.T, tally string) (url string) {
	tools := sdkServer(tally)
	server := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return tools }, nil))
	t.Cleanup(server.Close)
	return server.URL
}

// call makes the calls with the official client.
func (work mcpWork) call(ctx context.Context, transport sdk.Transport) (string, error) {
	client := sdk.NewClient(&sdk.Implementation{Name: "agent", Version: "1"}, &sdk.ClientOptions{
		ElicitationHandler: func(context.Context, *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
			time.Sleep(longPause)
			return &sdk.ElicitResult{Action: "accept"}, nil
		},
	})
	options := &sdk.ClientSessionOptions{ProtocolVersion: handshakeRevision}
	if work.stateless {
		options.ProtocolVersion = statelessRevision
	}
	session, err := client.Connect(ctx, transport, options)
	if err != nil {
		return "", err
	}
	defer session.Close()
	return atOnce(work.calls, func(ctx context.Context) (string, error) {
		result, err := session.CallTool(ctx, &sdk.CallToolParams{Name: work.tool, Arguments: work.task})
		if err != nil {
			return "", err
		}
		text := result.Content[0].(*sdk.TextContent).Text
		if result.IsError {
			return "", errors.New(text)
		}
		return digest(strings.NewReader(text))
	})(ctx)
}

// pipe gives cmd all the requests at once, and returns all that it prints.
func (work mcpWork) pipe(cmd *exec.Cmd) (string, error) {
	var input strings.Builder
	fmt.Fprintf(&input, `{"jsonrpc":"2.0","id":"first","method":"initialize","params":{"protocolVersion":%q}}`+"\n", handshakeRevision)
	fmt.Fprintln(&input, `{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	for id := range work.calls {
		fmt.Fprintf(&input, `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q,"arguments":{"work":%d,"echo":%q}}}`+"\n",
			id, work.tool, work.task.Work, work.task.Echo)
	}
	cmd.Stdin = strings.NewReader(input.String())
	output, err := cmd.Output()
	return string(output), err
}
