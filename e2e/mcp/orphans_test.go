//go:build unix

package mcp

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/e2e/harness"
)

// stubborn is a launcher whose server ignores both the end of its input and SIGTERM.
const stubborn = `trap '' TERM; sleep 60 & echo started >&2; wait`

func TestNoServerOutlivesWeir(t *testing.T) {
	for name, end := range map[string]func(*os.Process, io.Closer) error{
		"end of input": func(_ *os.Process, input io.Closer) error { return input.Close() },
		"SIGTERM":      func(p *os.Process, _ io.Closer) error { return p.Signal(syscall.SIGTERM) },
		"SIGKILL":      func(p *os.Process, _ io.Closer) error { return p.Kill() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cmd := exec.Command(harness.Weir(t), "mcp", "--", "sh", "-c", stubborn)
			cmd.Env = harness.Env(t)
			input, _ := cmd.StdinPipe() // Start reports any fault of these.
			stderr, _ := cmd.StderrPipe()
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			lines := bufio.NewScanner(stderr)
			if !lines.Scan() || lines.Text() != "started" {
				t.Fatalf("the server said %q", lines.Text())
			}
			ended := time.Now()
			if err := end(cmd.Process, input); err != nil {
				t.Fatal(err)
			}
			// Every descendant holds the pipe, so it ends only when they all have.
			for lines.Scan() {
				t.Errorf("weir said %q", lines.Text())
			}
			if time.Since(ended) > 30*time.Second {
				t.Error("the server ran on")
			}
			if err := cmd.Wait(); err != nil && name != "SIGKILL" {
				t.Error(err)
			}
		})
	}
}
