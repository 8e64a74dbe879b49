package drill

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/weirtest"
)

// A process is a running [Agent], perhaps under `weir run`.
type process struct {
	cmd    *exec.Cmd
	in     io.WriteCloser
	out    *json.Decoder
	stderr bytes.Buffer // readable once stop has returned
	stop   func()
}

// patience is how long a process may take to end after it is told to.
const patience = 5 * time.Second

func start(cmd *exec.Cmd) (*process, error) {
	p := &process{cmd: cmd}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if p.in, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	p.out, cmd.Stderr = json.NewDecoder(out), &p.stderr
	cmd.Cancel, cmd.WaitDelay = p.in.Close, patience
	p.stop = sync.OnceFunc(func() {
		p.in.Close()
		defer time.AfterFunc(patience, func() { _ = cmd.Process.Kill() }).Stop()
		_ = cmd.Wait() // an agent is judged by what it reported
	})
	return p, cmd.Start()
}

func (p *process) send(message any) error { return p.explain(json.NewEncoder(p.in).Encode(message)) }

func (p *process) receive(message any) error { return p.explain(p.out.Decode(message)) }

// explain adds the process's last words to a failure to talk to it.
func (p *process) explain(err error) error {
	if err == nil {
		return nil
	}
	p.stop()
	return fmt.Errorf("an agent ended early (%w): %s", err, strings.TrimSpace(p.stderr.String()))
}

// endpoint is the greeting's base for a dialect.
func (g greeting) endpoint(d weirtest.Dialect) Endpoint {
	if d == weirtest.Messages {
		return Endpoint{URL: g.Anthropic}
	}
	return Endpoint{URL: strings.TrimSuffix(g.OpenAI, "/v1")}
}
