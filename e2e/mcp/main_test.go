package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/weir/weir/e2e/harness"
)

// asServer is the argument on which the test binary becomes an MCP server.
const asServer = "server"

func TestMain(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != asServer {
		harness.Main(m)
	} else if err := serve(os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

// serve is a server on the official Go SDK whose tools call the service at url,
// and report its errors as most servers do.
func serve(url string) error {
	server := sdk.NewServer(&sdk.Implementation{Name: "tools", Version: "1"}, nil)
	for name, readOnly := range map[string]bool{"search": true, "weather": true, "send": false} {
		tool := &sdk.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`), Annotations: &sdk.ToolAnnotations{ReadOnlyHint: readOnly}}
		server.AddTool(tool, func(_ context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			resp, err := http.Post(url+"/"+name+"?pid="+strconv.Itoa(os.Getpid()), "application/json", bytes.NewReader(req.Params.Arguments))
			if err != nil {
				return nil, err
			}
			defer resp.Body.Close()
			body, err := io.ReadAll(resp.Body)
			result := &sdk.CallToolResult{IsError: resp.StatusCode != http.StatusOK}
			if result.IsError {
				body = []byte("API error: " + resp.Status)
			}
			result.Content = []sdk.Content{&sdk.TextContent{Text: string(body)}}
			return result, err
		})
	}
	return server.Run(context.Background(), &sdk.StdioTransport{})
}

// serverFor returns the command of a server whose tools are the paths of service.
func serverFor(t *testing.T, service http.HandlerFunc) []string {
	t.Helper()
	behind := httptest.NewServer(service)
	t.Cleanup(behind.Close)
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return []string{self, asServer, behind.URL}
}

// serversProcess returns the process that made a request of the service.
func serversProcess(r *http.Request) *os.Process {
	pid, err := strconv.Atoi(r.URL.Query().Get("pid"))
	if err != nil {
		panic(err)
	}
	process, _ := os.FindProcess(pid) // it is running, since it waits for the reply
	return process
}

// The revisions with a handshake and without.
var revisions = []string{"2025-11-25", "2026-07-28"}

// agent is the official Go client, with a weir mcp process of its own.
type agent struct {
	*sdk.ClientSession
	weir *exec.Cmd
	t    *testing.T
}

func connect(t *testing.T, revision string, env []string, args ...string) agent {
	t.Helper()
	cmd := exec.Command(harness.Weir(t), append([]string{"mcp"}, args...)...)
	cmd.Env, cmd.Stderr = env, t.Output()
	client := sdk.NewClient(&sdk.Implementation{Name: "agent", Version: "1"}, nil)
	session, err := client.Connect(t.Context(), &sdk.CommandTransport{Command: cmd}, &sdk.ClientSessionOptions{ProtocolVersion: revision})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { session.Close() })
	if got := session.InitializeResult().ProtocolVersion; got != revision {
		t.Fatalf("the session is under %s, want %s", got, revision)
	}
	return agent{session, cmd, t}
}

// call returns all the text of a tool's result, and whether that is a success.
func (a agent) call(tool string, arguments map[string]string) (text string, ok bool) {
	result, err := a.CallTool(a.t.Context(), &sdk.CallToolParams{Name: tool, Arguments: arguments})
	if err != nil {
		return err.Error(), false
	}
	for _, block := range result.Content {
		text += block.(*sdk.TextContent).Text + "\n"
	}
	return text, !result.IsError
}
