//go:build unix

package child

import (
	"io"
	"os/exec"
	"time"
)

// witness tells a signal that was sent to the whole process group, such as a
// terminal's Ctrl-C, from one that was sent to this process alone. Go does not
// say who sent a signal, so a shell is kept idle in the group: it answers
// every line until a signal ends it.
type witness struct {
	shell   *exec.Cmd // nil where there is no shell
	ask     io.Writer
	answers io.Reader
}

const witnessScript = `trap exit HUP INT QUIT TERM USR1 USR2 TSTP; while read -r line; do echo; done`

func (w *witness) start() {
	shell := exec.Command("/bin/sh", "-c", witnessScript, "weir-signal-witness")
	shell.Env = []string{}
	ask, askErr := shell.StdinPipe()
	answers, answersErr := shell.StdoutPipe()
	if askErr == nil && answersErr == nil && shell.Start() == nil {
		*w = witness{shell, ask, answers}
	}
}

// heard reports whether the group has had a signal since the last call.
func (w *witness) heard() bool {
	if w.shell == nil {
		return false
	}
	// A shell that has been stopped would never answer.
	process := w.shell.Process
	stuck := time.AfterFunc(time.Second, func() { _ = process.Kill() })
	_, err := io.WriteString(w.ask, "\n")
	if err == nil {
		_, err = w.answers.Read(make([]byte, 1))
	}
	inTime := stuck.Stop()
	if err == nil && inTime {
		return false
	}
	w.stop()
	w.start()
	return inTime
}

func (w *witness) stop() {
	if w.shell != nil {
		_ = w.shell.Process.Kill() // it may have ended already
		_ = w.shell.Wait()         // and its status says nothing more
		w.shell = nil
	}
}
