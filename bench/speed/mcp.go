package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// echoed is both the arguments and the result of the tool.
type echoed struct{ Text string }

// serveTool is an MCP server, on the official SDK, with one tool.
func serveTool([]string) error {
	server := sdk.NewServer(&sdk.Implementation{Name: "bench", Version: "1"}, nil)
	tool := &sdk.Tool{Name: "echo", InputSchema: json.RawMessage(`{"type":"object"}`), Annotations: &sdk.ToolAnnotations{ReadOnlyHint: true}}
	server.AddTool(tool, func(_ context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		var e echoed
		err := json.Unmarshal(req.Params.Arguments, &e)
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: e.Text}}}, err
	})
	return server.Run(context.Background(), &sdk.StdioTransport{})
}

// relayed returns weir mcp in front of that server.
func (b *bench) relayed() *exec.Cmd {
	server := b.role("tool")
	cmd := b.command("", "mcp", "--", server.Path)
	cmd.Env = append(cmd.Env, server.Env...)
	return cmd
}

// echo starts cmd, and returns the job of sending size bytes there and back.
func (b *bench) echo(cmd *exec.Cmd, size int) func() error {
	client := sdk.NewClient(&sdk.Implementation{Name: "bench", Version: "1"}, nil)
	session, err := client.Connect(b.ctx, &sdk.CommandTransport{Command: cmd}, nil)
	b.Check(err)
	b.Cleanup(func() { session.Close() })
	params := &sdk.CallToolParams{Name: "echo", Arguments: echoed{b.source[:size]}}
	return func() error {
		result, err := session.CallTool(b.ctx, params)
		if err == nil && result.IsError {
			err = errors.New("a call failed")
		}
		return err
	}
}

// mcp measures how much longer the median call takes through weir mcp.
func (b *bench) mcp() {
	b.row("BYTES EACH WAY\tDIRECT\tWITH WEIR\tADDED\tTARGET")
	for _, size := range []int{100, 4000} {
		jobs := [...]func() error{b.echo(b.role("tool"), size), b.echo(b.relayed(), size)}
		var times [len(jobs)][]float64
		for range 50 * b.rounds {
			for i, job := range jobs {
				start := time.Now()
				b.Check(job())
				times[i] = append(times[i], float64(time.Since(start)))
			}
		}
		direct, relayed := median(times[0]), median(times[1])
		b.row("%d\t%s\t%s\t%s\t%s", size, nanoseconds(direct), nanoseconds(relayed), nanoseconds(relayed-direct),
			b.checkTarget(fmt.Sprintf("what weir mcp adds to %d bytes", size), (relayed-direct)/1e6, 0.3, " ms"))
	}
}
