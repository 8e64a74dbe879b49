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

// groupMonitor tells whether a signal was sent to the whole process group, like
// a terminal's Ctrl-C, or to this process alone.
//
// Go does not report who sent a signal. So the monitor keeps an idle shell in
// the group, which prints the number of each signal that it receives. To query
// it, the monitor writes a line, and the shell replies with an empty one. A
// shell runs pending traps before its next command, so every signal that it had
// received is printed before that reply.
type groupMonitor struct {
	signals []os.Signal

	shell   *exec.Cmd // nil where there is no shell
	ask     io.Writer
	answers *bufio.Scanner
	got     map[string]int // how often each number was printed and not yet asked about
	asked   time.Time
}

// monitorScript traps the signals that its arguments name. The shell's read
// fails both at the end of input and when a trap interrupts it; $trapped tells
// which.
const monitorScript = `for n; do trap "trapped=1; echo $n" "$n"; done
while trapped=; do if read -r line; then echo; elif [ -z "$trapped" ]; then exit; fi; done`

func number(s os.Signal) string { return fmt.Sprintf("%d", s) }

func (m *groupMonitor) start() {
	shell := exec.Command("/bin/sh", "-c", monitorScript, "weir-signal-monitor")
	for _, s := range m.signals {
		shell.Args = append(shell.Args, number(s))
	}
	shell.Env = []string{}
	ask, askErr := shell.StdinPipe()
	answers, answersErr := shell.StdoutPipe()
	if askErr == nil && answersErr == nil && shell.Start() == nil {
		m.shell, m.ask, m.answers, m.got = shell, ask, bufio.NewScanner(answers), map[string]int{}
	}
}

// received reports whether the whole group got s, a signal that this process has
// just received. In doubt it reports false, since forwarding a signal twice does
// less harm than losing it.
func (m *groupMonitor) received(s os.Signal) bool {
	if m.shell == nil {
		return false
	}
	// The kernel merges identical pending signals, so the shell may have counted
	// more than this process was given. Old counts are such leftovers.
	if time.Since(m.asked) > time.Second {
		clear(m.got)
	}
	defer func() { m.asked = time.Now() }()

	// A shell that has been stopped would never answer.
	process := m.shell.Process
	defer time.AfterFunc(2*time.Second, func() { _ = process.Kill() }).Stop()

	fmt.Fprintln(m.ask) // if this fails, so does the read
	for m.answers.Scan() {
		if line := m.answers.Text(); line != "" {
			m.got[line]++
			continue
		}
		times := m.got[number(s)]
		m.got[number(s)] = max(times-1, 0)
		return times > 0
	}
	m.stop()
	m.start()
	return false
}

func (m *groupMonitor) stop() {
	if m.shell != nil {
		_ = m.shell.Process.Kill() // it may have ended already
		_ = m.shell.Wait()         // and its status says nothing more
		m.shell = nil
	}
}
