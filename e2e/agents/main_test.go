//go:build linux

package agents

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weir/weir/e2e/harness"
)

// isolated marks the copy of the test binary that runs inside the namespace.
const isolated = "WEIR_E2E_ISOLATED"

// TestMain fetches all that the tests need, and then runs them again where
// there is no network, so that no agent can reach a real provider.
func TestMain(m *testing.M) {
	if os.Getenv(isolated) == "" {
		must(fetch())
		must(rerunIsolated())
		return
	}
	must(checkIsolation())
	must(raiseLoopback())
	must(finishInstalling())
	harness.Main(m)
}

func must(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// fetch downloads the agents, without running any of their code, and weir's modules.
func fetch() error {
	if err := quietly(exec.Command("go", "-C", harness.Path(".."), "list", "-deps", "./cmd/weir")); err != nil {
		return err
	}
	const installed = "node_modules/.installed-lock.json"
	lock, err := os.ReadFile("package-lock.json")
	if err != nil {
		return err
	}
	if have, _ := os.ReadFile(installed); bytes.Equal(have, lock) {
		return nil
	}
	if err := quietly(exec.Command("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund")); err != nil {
		return err
	}
	return os.WriteFile(installed, lock, 0o644)
}

// finishInstalling runs the scripts that put two agents' binaries in place.
func finishInstalling() error {
	home, err := os.MkdirTemp("", "weir-e2e-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	for _, script := range []string{"@anthropic-ai/claude-code/install.cjs", "opencode-ai/postinstall.mjs"} {
		cmd := exec.Command("node", "node_modules/"+script)
		cmd.Env = []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}
		if err := quietly(cmd); err != nil {
			return err
		}
	}
	return nil
}

func quietly(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}

func rerunIsolated() error {
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env = append(os.Environ(), isolated+"=1")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("these tests need a network namespace, and so root or unprivileged user namespaces: %w", err)
	}
	return cmd.Wait()
}

// checkIsolation fails if there is any way out of this machine. Tunnel devices
// appear in every namespace on some kernels, but are down.
func checkIsolation() error {
	interfaces, err := net.Interfaces()
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
			return fmt.Errorf("refusing to run an agent where it can reach the network through %s", i.Name)
		}
	}
	return err
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}
