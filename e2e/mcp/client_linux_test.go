package mcp

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/e2e/harness"
)

// startScript runs weir in front of a shell script, and sends it one request.
func startScript(t *testing.T, script string, stderr *os.File) (cmd *exec.Cmd, output *os.File) {
	output, writeEnd, err := os.Pipe()
	harness.Check(t, err)
	defer writeEnd.Close()
	cmd = exec.CommandContext(t.Context(), harness.Weir(t), "mcp", "--", "sh", "-c", script)
	cmd.Env, cmd.Stdout, cmd.Stderr = harness.Env(t), writeEnd, stderr
	cmd.Stdin = strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"resources/read"}` + "\n")
	harness.Check(t, cmd.Start())
	stuck := time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() }) // which fails the test
	t.Cleanup(func() { stuck.Stop() })
	return cmd, output
}

func TestWeirWaitsForNoCallOnceItsClientHasDied(t *testing.T) {
	cmd, output := startScript(t, "sleep 600", os.Stderr)
	output.Close()
	harness.Check(t, cmd.Wait())
}

func TestStandardErrorThatNobodyReadsStopsNoAnswer(t *testing.T) {
	const answer = `{"jsonrpc":"2.0","id":1,"result":{}}`
	for _, closed := range []bool{false, true} {
		unread, stderr, err := os.Pipe()
		harness.Check(t, err)
		defer stderr.Close()
		defer unread.Close()
		if closed {
			unread.Close()
		}
		// weir moves these lines to its standard error, since they are not messages.
		cmd, output := startScript(t, fmt.Sprintf("read request; yes a banner | head -n 50000; echo '%s'; cat", answer), stderr)
		defer output.Close()
		if got, err := bufio.NewReader(output).ReadString('\n'); got != answer+"\n" {
			t.Errorf("got %q, %v", got, err)
		}
		harness.Check(t, cmd.Wait())
	}
}
