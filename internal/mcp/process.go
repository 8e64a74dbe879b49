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

// grace is how long a server gets to end after its input closes, and again
// after it is asked to.
const grace = time.Second

// process is a connection to a server that this process started.
type process struct {
	*stream
	group  *group
	exited chan struct{}
	state  *os.ProcessState // set before exited closes
}

// startProcess runs s's command in env. What it prints besides messages goes to stderr.
func startProcess(s *Server, env []string, stderr io.Writer) (*process, error) {
	if _, err := os.Stat(s.Dir); s.Dir != "" && err != nil {
		return nil, fmt.Errorf("its folder cannot be used: %w", rootCause(err))
	}
	cmd := exec.Command(s.Command[0], s.Command[1:]...)
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = s.Dir, stderr, grace
	cmd.Env = append([]string{}, env...) // never nil, which would mean all of this process's
	cmd.Env = append(cmd.Env, assignments(s.Env)...)
	// Unlike StdoutPipe's, this pipe can be read to its end after the server's.
	output, serversEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer serversEnd.Close()
	cmd.Stdout = serversEnd

	p := &process{exited: make(chan struct{})}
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
	p.stream = newStream(output, input, func(line []byte) { fmt.Fprintf(stderr, "%s\n", line) })
	go func() {
		_ = cmd.Wait() // the state says it all
		p.state = cmd.ProcessState
		p.group.kill()
		close(p.exited)
		// A daemon that has left the group may still hold the pipe open.
		time.AfterFunc(grace, func() { output.Close() })
	}()
	return p, nil
}

// Read returns the next message or, once there are no more, how the server ended.
func (p *process) Read(ctx context.Context) (jsonrpc.Message, error) {
	msg, err := p.stream.Read(ctx)
	switch {
	case !errors.Is(err, io.EOF):
		return msg, err
	case p.endsInTime():
		return nil, fmt.Errorf("its server ended (%v)", p.state)
	}
	return nil, errors.New("its server closed its output")
}

// Write sends msg. A line that was not written whole was never a request.
func (p *process) Write(ctx context.Context, msg jsonrpc.Message) error {
	if err := p.stream.Write(ctx, msg); err != nil {
		return &unsentError{cause: errors.New("its server has stopped reading"), broken: true}
	}
	return nil
}

// Close ends the server, and all that it started, as gently as it allows.
func (p *process) Close() error {
	err := p.stream.Close()
	if !p.endsInTime() {
		p.group.terminate()
	}
	if !p.endsInTime() {
		p.group.kill()
	}
	<-p.exited
	return err
}

func (p *process) endsInTime() bool {
	select {
	case <-p.exited:
		return true
	case <-time.After(grace):
		return false
	}
}
