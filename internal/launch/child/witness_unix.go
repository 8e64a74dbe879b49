//go:build unix

package child

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"
)

// witness tells a signal that was sent to the whole process group, such as a
// terminal's Ctrl-C, from one that was sent to this process alone. Go does not
// say who sent a signal, so a shell is kept idle in the group. It prints the
// number of each signal that it gets, and answers a line with an empty one. A
// shell runs its traps between commands, so that answer follows them all.
type witness struct {
	signals []os.Signal

	shell   *exec.Cmd // nil where there is no shell
	ask     io.Writer
	answers *bufio.Scanner
	got     map[string]int // how often each number was printed and not yet asked about
	asked   time.Time
}

// A read fails at the end of input, and also when a trap interrupts it.
const witnessScript = `for n; do trap "trapped=1; echo $n" "$n"; done
while trapped=; do if read -r line; then echo; elif [ -z "$trapped" ]; then exit; fi; done`

func number(s os.Signal) string { return fmt.Sprintf("%d", s) }

func (w *witness) start() {
	shell := exec.Command("/bin/sh", "-c", witnessScript, "weir-signal-witness")
	for _, s := range w.signals {
		shell.Args = append(shell.Args, number(s))
	}
	shell.Env = []string{}
	ask, askErr := shell.StdinPipe()
	answers, answersErr := shell.StdoutPipe()
	if askErr == nil && answersErr == nil && shell.Start() == nil {
		w.shell, w.ask, w.answers, w.got = shell, ask, bufio.NewScanner(answers), map[string]int{}
	}
}

// heard reports whether the group had s, which this process has just had. In
// doubt it says no: a signal passed on twice does less harm than one lost.
func (w *witness) heard(s os.Signal) bool {
	if w.shell == nil {
		return false
	}
	// What is left from a while ago was merged with another on its way here.
	if time.Since(w.asked) > time.Second {
		clear(w.got)
	}
	defer func() { w.asked = time.Now() }()

	// A shell that has been stopped would never answer.
	process := w.shell.Process
	defer time.AfterFunc(2*time.Second, func() { _ = process.Kill() }).Stop()

	fmt.Fprintln(w.ask) // if this fails, so does the read
	for w.answers.Scan() {
		if line := w.answers.Text(); line != "" {
			w.got[line]++
			continue
		}
		times := w.got[number(s)]
		w.got[number(s)] = max(times-1, 0)
		return times > 0
	}
	w.stop()
	w.start()
	return false
}

func (w *witness) stop() {
	if w.shell != nil {
		_ = w.shell.Process.Kill() // it may have ended already
		_ = w.shell.Wait()         // and its status says nothing more
		w.shell = nil
	}
}
