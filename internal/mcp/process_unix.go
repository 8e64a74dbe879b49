//go:build unix

package mcp

import (
	"io"
	"os/exec"
	"sync"
	"syscall"
)

// keeperScript kills its own process group when its input ends. That happens
// however weir dies, even by kill -9, and reaches the servers that launchers
// such as npx start, which a parent-death signal would not.
const keeperScript = `trap '' HUP INT TERM; read _; kill -KILL 0`

// group is a server's process and all of its descendants.
type group struct {
	mu       sync.Mutex
	id       int       // zero once killed, as the number may be used again
	keeper   *exec.Cmd // nil on a system with no shell
	lifeline io.Closer // the keeper's input
}

// startGroup starts cmd in a new group.
func startGroup(cmd *exec.Cmd) (*group, error) {
	keeper := exec.Command("/bin/sh", "-c", keeperScript)
	keeper.Env, keeper.SysProcAttr = []string{}, &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := keeper.StdinPipe()
	if err != nil {
		return nil, err
	}
	g := &group{lifeline: lifeline}
	if keeper.Start() == nil {
		g.keeper, g.id = keeper, keeper.Process.Pid
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.id}
	if err := cmd.Start(); err != nil {
		g.kill()
		return nil, err
	}
	if g.keeper == nil {
		g.id = cmd.Process.Pid
	}
	return g, nil
}

func (g *group) terminate() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.id != 0 {
		_ = syscall.Kill(-g.id, syscall.SIGTERM) // fails only if none is left
	}
}

func (g *group) kill() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.id == 0 {
		return
	}
	_ = syscall.Kill(-g.id, syscall.SIGKILL) // fails only if none is left
	g.id = 0
	g.lifeline.Close()
	if g.keeper != nil {
		_ = g.keeper.Wait() // it was killed
	}
}
