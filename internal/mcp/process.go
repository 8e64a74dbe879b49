package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// processTransport is the transport to a server that runs as a child process.
type processTransport struct {
	*stdioTransport
	group  *processGroup
	exited chan struct{}
	state  *os.ProcessState // set before exited closes
}

// startProcess runs s's command with the environment env and s.Env. The lines of its
// output that are not messages go to stray.
func startProcess(s *Server, env []string, stderr, stray io.Writer) (*processTransport, error) {
	if _, err := os.Stat(s.Dir); s.Dir != "" && err != nil {
		return nil, fmt.Errorf("its folder cannot be used: %w", rootCause(err))
	}
	cmd := exec.Command(s.Command[0], s.Command[1:]...)
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = s.Dir, stderr, gracePeriod
	cmd.Env = append([]string{}, env...) // not nil, or it would inherit every variable
	cmd.Env = append(cmd.Env, assignments(s.Env)...)
	// cmd.Wait would close the pipe of cmd.StdoutPipe, and lose what the server wrote
	// just before it exited. This pipe can be read to its end.
	output, writeEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer writeEnd.Close()
	cmd.Stdout = writeEnd

	p := &processTransport{exited: make(chan struct{})}
	input, err := cmd.StdinPipe()
	if err == nil {
		p.group, err = startGroup(cmd)
	}
	if err != nil {
		output.Close()
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
			return nil, errors.New("its command was not found")
		}
		return nil, fmt.Errorf("its command cannot be run: %w", rootCause(err))
	}
	p.stdioTransport = newStdioTransport(output, input, func(line []byte) { fmt.Fprintf(stray, "%s\n", line) })
	go func() {
		_ = cmd.Wait() // ProcessState says how it ended
		p.state = cmd.ProcessState
		p.group.kill()
		close(p.exited)
		// A daemon that has left the group may still hold the pipe open.
		time.AfterFunc(gracePeriod, func() { output.Close() })
	}()
	return p, nil
}

// Read returns the next message or, once there are no more, how the server ended.
func (p *processTransport) Read(ctx context.Context) (jsonrpc.Message, error) {
	msg, err := p.stdioTransport.Read(ctx)
	switch {
	case !errors.Is(err, io.EOF):
		return msg, err
	case p.exitsInTime():
		return nil, fmt.Errorf("its server ended (%v)", p.state)
	}
	return nil, errors.New("its server closed its output")
}

// Write sends msg. If it fails, the line was not written whole, so the server cannot
// have acted on it.
func (p *processTransport) Write(ctx context.Context, msg jsonrpc.Message) error {
	if err := p.stdioTransport.Write(ctx, msg); err != nil {
		return &unsentError{cause: errors.New("its server has stopped reading"), broken: true}
	}
	return nil
}

// Close ends the server and all that it started. It closes the server's input, then
// asks it to terminate, then kills it, with a grace period between the steps.
func (p *processTransport) Close() error {
	err := p.stdioTransport.Close()
	if !p.exitsInTime() {
		p.group.terminate()
	}
	if !p.exitsInTime() {
		p.group.kill()
	}
	<-p.exited
	return err
}

func (p *processTransport) exitsInTime() bool {
	select {
	case <-p.exited:
		return true
	case <-time.After(gracePeriod):
		return false
	}
}
