// Package peer runs other gateways beside weir, where they can reach nothing but
// loopback. Paths are relative to the bench folder.
package peer

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/weir/weir/internal/testkit/isolate"
)

// builtVariable gives the weir binary to the copy of a program that runs in the
// network namespace, where nothing can be fetched or built.
const builtVariable = "WEIR_BENCH_BINARY"

// BuildWeir builds the weir binary in dir, without cgo as releases are, and returns its path.
func BuildWeir(ctx context.Context, dir string) (string, error) {
	weir := filepath.Join(dir, "weir.exe") // Windows needs the suffix, and nothing else minds
	return weir, prepare(ctx, "..", "go", "build", "-o", weir, "./cmd/weir")
}

func prepare(ctx context.Context, dir string, command ...string) error {
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}

// Isolate installs Portkey, and runs this program again with no network but
// loopback. If that copy fails it has said why, and the error is a bare
// *exec.ExitError.
func Isolate(ctx context.Context, weir string) error {
	if err := prepare(ctx, "peers", "npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"); err != nil {
		return fmt.Errorf("%w\n-peer=false does without", err)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, self, os.Args[1:]...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), builtVariable + "=" + weir}
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	if err := isolate.Start(cmd); err != nil {
		return fmt.Errorf("%w\n-peer=false does without", err)
	}
	return cmd.Wait()
}

// Enter turns loopback on and returns the weir binary, in the copy that Isolate
// started. Anywhere else it returns "".
func Enter() (weir string, err error) {
	if weir = os.Getenv(builtVariable); weir == "" {
		return "", nil
	}
	return weir, isolate.Enter()
}

// Start starts a server, and returns once it listens at address.
func Start(ctx context.Context, cmd *exec.Cmd, address string) (stop func(), err error) {
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	stop = func() {
		_ = cmd.Process.Kill() // fails only if it has ended already
		_ = cmd.Wait()
	}
	for start := time.Now(); ctx.Err() == nil && time.Since(start) < time.Minute; time.Sleep(20 * time.Millisecond) {
		if conn, err := net.Dial("tcp", address); err == nil {
			conn.Close()
			return stop, nil
		}
	}
	stop()
	return nil, fmt.Errorf("%s did not start listening", cmd)
}
