//go:build unix

package mcp

import (
	"io"
	"os/exec"
	"sync"
	"syscall"
)

// watchdogScript runs in a shell beside the server, and kills its own process group
// when its input ends. That input is a pipe from weir, so it ends however weir dies,
// even by kill -9. A parent-death signal would reach only weir's child, and miss the
// server that a launcher such as npx starts.
const watchdogScript = `trap '' HUP INT TERM; read _; kill -KILL 0`

// processGroup is a server's process and all of its descendants.
type processGroup struct {
	mu            sync.Mutex
	id            int       // zero once killed, as the system may reuse the number
	watchdog      *exec.Cmd // nil on a system with no shell
	watchdogInput io.Closer
}

// startGroup starts cmd in a new group.
func startGroup(cmd *exec.Cmd) (*processGroup, error) {
	watchdog := exec.Command("/bin/sh", "-c", watchdogScript)
	watchdog.Env, watchdog.SysProcAttr = []string{}, &syscall.SysProcAttr{Setpgid: true}
	watchdogInput, err := watchdog.StdinPipe()
	if err != nil {
		return nil, err
	}
	g := &processGroup{watchdogInput: watchdogInput}
	if watchdog.Start() == nil {
		g.watchdog, g.id = watchdog, watchdog.Process.Pid
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.id}
	if err := cmd.Start(); err != nil {
		g.kill()
		return nil, err
	}
	if g.watchdog == nil {
		g.id = cmd.Process.Pid
	}
	return g, nil
}

// terminate asks every process in the group to exit.
func (g *processGroup) terminate() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.id != 0 {
		_ = syscall.Kill(-g.id, syscall.SIGTERM) // fails only if none is left
	}
}

// kill ends every process in the group at once.
func (g *processGroup) kill() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.id == 0 {
		return
	}
	_ = syscall.Kill(-g.id, syscall.SIGKILL) // fails only if none is left
	g.id = 0
	g.watchdogInput.Close()
	if g.watchdog != nil {
		_ = g.watchdog.Wait() // it was killed
	}
}
