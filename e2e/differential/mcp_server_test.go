package differential

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// The kinds of MCP server.
const (
	// concurrent is the official SDK's, which answers pings while its tools work.
	concurrent = "concurrent"
	// blocking does one thing at a time, as a Python server with synchronous tools does.
	blocking = "blocking"
	// remote is the official SDK's, over Streamable HTTP.
	remote = "remote"
)

// task is the arguments of both tools, read and write.
type task struct {
	Work time.Duration `json:"work,omitempty"`
	// Echo is returned as the result.
	Echo string `json:"echo"`
	// Ask has the tool put a question to the user first.
	Ask bool `json:"ask,omitempty"`
}

// do carries the task out, and adds a byte to the file tally as it begins.
func (t task) do(tally string) (*sdk.CallToolResult, error) {
	file, err := os.OpenFile(tally, os.O_APPEND|os.O_WRONLY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	_, err = file.WriteString("x")
	time.Sleep(t.Work)
	return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: t.Echo}}}, err
}

func tools() (all []*sdk.Tool) {
	for _, name := range []string{"read", "write"} {
		all = append(all, &sdk.Tool{
			Name: name, InputSchema: json.RawMessage(`{"type":"object"}`), Annotations: &sdk.ToolAnnotations{ReadOnlyHint: name == "read"},
		})
	}
	return all
}

func runMCPServer(kind, tally string) error {
	if kind == blocking {
		return serveOneAtATime(tally)
	}
	return sdkServer(tally).Run(context.Background(), &sdk.StdioTransport{})
}

func sdkServer(tally string) *sdk.Server {
	server := sdk.NewServer(&sdk.Implementation{Name: "tools", Version: "1"}, nil)
	for _, tool := range tools() {
		server.AddTool(tool, func(ctx context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			var t task
			if err := json.Unmarshal(req.Params.Arguments, &t); err != nil {
				return nil, err
			}
			if t.Ask {
				answer, err := req.Session.Elicit(ctx, &sdk.ElicitParams{Message: "Go on?"})
				if err != nil {
					return nil, err
				}
				t.Echo += answer.Action
			}
			return t.do(tally)
		})
	}
	return server
}

func serveOneAtATime(tally string) error {
	for in := json.NewDecoder(bufio.NewReader(os.Stdin)); in.More(); {
		var request struct {
			ID     json.RawMessage
			Method string
			Params struct{ Arguments task }
		}
		if err := in.Decode(&request); err != nil {
			return err
		}
		var result any = struct{}{}
		switch request.Method {
		case "initialize":
			result = &sdk.InitializeResult{
				ProtocolVersion: handshakeRevision, ServerInfo: &sdk.Implementation{Name: "tools", Version: "1"},
				Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}},
			}
		case "tools/list":
			result = &sdk.ListToolsResult{Tools: tools()}
		case "tools/call":
			var err error
			if result, err = request.Params.Arguments.do(tally); err != nil {
				return err
			}
		}
		if request.ID == nil {
			continue
		}
		encoded, err := json.Marshal(result)
		if err != nil {
			return err
		}
		fmt.Printf(`{"jsonrpc":"2.0","id":%s,"result":%s}`+"\n", request.ID, encoded)
	}
	return nil
}
