// Command mcp measures what weir mcp adds to a healthy call, between the official
// Go SDK's client and its server. It exits with status 1 if that misses the target.
//
// Run it from bench/:
//
//	go run ./mcp
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	// target is the most that weir may add to the median call with a small result.
	target = 300 * time.Microsecond
	// asServer is the argument on which this program becomes the server.
	asServer = "server"
)

func main() {
	log.SetFlags(0)
	run := measure
	if slices.Contains(os.Args[1:], asServer) {
		run = serve
	}
	if err := run(context.Background()); err != nil {
		log.Fatal("bench: ", err)
	}
}

type arguments struct{ Bytes int }

func serve(ctx context.Context) error {
	server := sdk.NewServer(&sdk.Implementation{Name: "bench", Version: "1"}, nil)
	tool := &sdk.Tool{Name: "fill", InputSchema: json.RawMessage(`{"type":"object"}`), Annotations: &sdk.ToolAnnotations{ReadOnlyHint: true}}
	server.AddTool(tool, func(_ context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		var a arguments
		err := json.Unmarshal(req.Params.Arguments, &a)
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: strings.Repeat("x", a.Bytes)}}}, err
	})
	return server.Run(ctx, &sdk.StdioTransport{})
}

func measure(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "weir-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	weir := filepath.Join(dir, "weir.exe") // Windows needs the suffix, and nothing else minds
	if out, err := exec.CommandContext(ctx, "go", "-C", "..", "build", "-o", weir, "./cmd/weir").CombinedOutput(); err != nil {
		return fmt.Errorf("building weir: %w\n%s", err, out)
	}

	var sessions [2]*sdk.ClientSession
	for i, cmd := range []*exec.Cmd{
		exec.Command(self, asServer),
		exec.Command(weir, "mcp", "--state", filepath.Join(dir, "state"), "--config", os.DevNull, "--", self, asServer),
	} {
		cmd.Stderr = os.Stderr
		client := sdk.NewClient(&sdk.Implementation{Name: "bench", Version: "1"}, nil)
		if sessions[i], err = client.Connect(ctx, &sdk.CommandTransport{Command: cmd}, nil); err != nil {
			return err
		}
		defer sessions[i].Close()
	}
	return compare(ctx, sessions)
}

// compare prints the median time of a call on the direct session and through weir.
func compare(ctx context.Context, sessions [2]*sdk.ClientSession) (missed error) {
	fmt.Printf("%8s %6s %10s %10s %10s\n", "BYTES", "CALLS", "DIRECT", "WITH WEIR", "ADDED")
	for _, row := range []struct {
		bytes, calls int
		judged       bool
	}{{100, 3000, true}, {4 << 10, 3000, true}, {1 << 20, 30, false}} {
		medians, err := timeCalls(ctx, sessions, arguments{row.bytes}, row.calls)
		if err != nil {
			return err
		}
		added := medians[1] - medians[0]
		fmt.Printf("%8d %6d %10v %10v %10v\n", row.bytes, row.calls, medians[0], medians[1], added)
		if row.judged && added > target {
			missed = fmt.Errorf("weir adds %v to a call of %d bytes, and the target is %v", added, row.bytes, target)
		}
	}
	return missed
}

// timeCalls calls each session in turn, so that both meet the same noise.
func timeCalls(ctx context.Context, sessions [2]*sdk.ClientSession, a arguments, calls int) (medians [2]time.Duration, _ error) {
	var times [2][]time.Duration
	for range calls {
		for i, session := range sessions {
			start := time.Now()
			result, err := session.CallTool(ctx, &sdk.CallToolParams{Name: "fill", Arguments: a})
			times[i] = append(times[i], time.Since(start))
			if err != nil {
				return medians, err
			}
			if result.IsError {
				return medians, errors.New("a call failed")
			}
		}
	}
	for i := range times {
		slices.Sort(times[i])
		medians[i] = times[i][calls/2].Round(time.Microsecond)
	}
	return medians, nil
}
