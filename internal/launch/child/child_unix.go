//go:build unix

package child

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// supervise starts a program in this process's group, so that it has the terminal
// whenever this job does. It forwards signals to the program until that ends.
func (f Family) supervise(args, env []string) (Exit, error) {
	// A signal that was ignored when weir started, as under nohup, is not caught. If
	// it were, the program would inherit the default action instead of ignoring it.
	keepIgnoring()
	passed := slices.DeleteFunc([]os.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGTSTP,
	}, signal.Ignored)
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, passed...)
	// A closed standard error must not end the gateway under the program.
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE)

	// On Linux the program is killed when the thread that started it ends, so that
	// thread must live as long as the program.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd, err := f.start(args, env)
	if err != nil {
		return Exit{}, err
	}
	defer cmd.Process.Release() //nolint:errcheck // the program has ended, so there is nothing to undo

	// The monitor starts after the program. Otherwise it could receive a signal that
	// the program missed, and that signal would not be forwarded.
	group := groupMonitor{signals: passed}
	group.start()
	defer group.stop()
	return relay(cmd.Process, signals, &group), nil
}

// keepIgnoring ignores the signals that this process is known to have inherited as
// ignored, so that the program inherits that too.
//
// Go's runtime keeps SIGHUP and SIGINT ignored, and leaves SIGTSTP alone. It replaces
// the action of most others before weir's code runs, and does not say what it was.
func keepIgnoring() {
	// A shell without job control ignores both for a command that ends in &.
	if signal.Ignored(unix.SIGINT) {
		signal.Ignore(unix.SIGQUIT)
	}
	if isIgnored(unix.SIGTSTP) {
		signal.Ignore(unix.SIGTSTP)
	}
}

// start starts a program. As in a shell, a text file that the system cannot run,
// because it has no #! line, is taken to be a shell script.
func (f Family) start(args, env []string) (*exec.Cmd, error) {
	start := func(cmd *exec.Cmd) error {
		cmd.SysProcAttr = tiedToParent()
		return f.startMember(cmd)
	}
	cmd := command(args, env)
	err := start(cmd)
	if errors.Is(err, unix.ENOEXEC) && isText(cmd.Path) {
		cmd = command(slices.Concat([]string{"/bin/sh", "--", cmd.Path}, args[1:]), env)
		err = start(cmd)
	}
	return cmd, err
}

// isText reports whether a file's first line has no zero byte. That is how shells tell
// a script from a program for another machine.
func isText(name string) bool {
	file, err := os.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	line, _ := bufio.NewReader(file).ReadSlice('\n') // the start of a long line is enough
	return !slices.Contains(line, 0)
}

// Detach makes cmd outlive this process's terminal, and keeps that terminal's signals
// from it.
func Detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }

// signalDelay is ample time for a signal that has been sent to take effect.
const signalDelay = 250 * time.Millisecond

// relay forwards signals to the program until it ends. When the program is
// suspended, relay suspends this process too, so that the shell sees the job
// stop.
func relay(program *os.Process, signals <-chan os.Signal, group *groupMonitor) Exit {
	states := make(chan unix.WaitStatus)
	go watch(program.Pid, states)

	var (
		stopped, askedToStop bool
		resumed              time.Time        // when this process last came out of a stop
		resumeProgram        <-chan time.Time // fires if the program stays stopped after this process resumes
	)
	for {
		select {
		case s := <-signals:
			groupReceived := group.received(s)
			if s == unix.SIGTSTP && time.Since(resumed) < signalDelay {
				continue // this signal caused the stop that has just ended
			}
			// A signal sent to the whole group has reached the program already. It must not
			// be sent twice, because a second Ctrl-C makes most agents quit.
			if !groupReceived {
				_ = program.Signal(s) // it fails only if the program has just ended
			}
			askedToStop = s == unix.SIGTSTP
		case <-resumeProgram:
			_ = program.Signal(unix.SIGCONT)
		case state := <-states:
			switch {
			case state.Exited():
				return Exit{Status: state.ExitStatus()}
			case state.Signaled():
				return Exit{Status: 128 + int(state.Signal()), signal: state.Signal()}
			}
			stopped, resumeProgram = !state.Continued(), nil
		}
		// A shell takes the terminal back only when its own child, weir, stops. So weir
		// stops too if it was asked to, or if it is in the foreground. In any other case
		// it keeps running, since whoever later continues the program would not know to
		// continue weir.
		if stopped && (askedToStop || inForeground()) {
			raise(unix.SIGSTOP)
			stopped, askedToStop, resumed, resumeProgram = false, false, time.Now(), time.After(signalDelay)
		}
	}
}

// raise signals this process, and waits, as another thread may be the one to
// take the signal.
func raise(s syscall.Signal) {
	_ = unix.Kill(os.Getpid(), s) // a process may always signal itself
	time.Sleep(signalDelay)
}

// watch reports each change in a child's state, up to its end.
func watch(pid int, states chan<- unix.WaitStatus) {
	for {
		var state unix.WaitStatus
		if _, err := unix.Wait4(pid, &state, unix.WUNTRACED|unix.WCONTINUED, nil); err == unix.EINTR {
			continue
		}
		states <- state
		if state.Exited() || state.Signaled() {
			return
		}
	}
}

// inForeground reports whether this process's group has its terminal.
func inForeground() bool {
	tty, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer tty.Close()
	foreground, err := unix.IoctlGetInt(int(tty.Fd()), unix.TIOCGPGRP)
	own, _ := unix.Getpgid(0) // cannot fail for the caller
	return err == nil && foreground == own
}

// Reraise kills this process with the signal that killed the program. This
// matters because a shell breaks out of a loop when its child dies of SIGINT,
// but not when the child exits with status 130. It returns if no signal killed
// the program, or if Go would print a stack dump for that signal.
func (e Exit) Reraise() {
	switch e.signal {
	case unix.SIGHUP, unix.SIGINT, unix.SIGTERM, unix.SIGKILL:
		signal.Reset(e.signal)
		raise(e.signal.(syscall.Signal))
	}
}

// LineMode reports whether a terminal is in canonical (line-buffered) mode. A
// program that draws a full-screen interface turns that mode off.
func LineMode(terminal *os.File) bool {
	modes, err := unix.IoctlGetTermios(int(terminal.Fd()), getModes)
	return err == nil && modes.Lflag&unix.ICANON != 0
}
