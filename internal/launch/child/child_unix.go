//go:build unix

package child

import (
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// supervise starts cmd in this process's group, so that it has the terminal
// whenever this job does, and stands in for it until it ends.
func supervise(cmd *exec.Cmd) (Ending, error) {
	// One that was ignored at the start, as under nohup, must stay so: catching
	// it here would give the program the default action.
	passed := slices.DeleteFunc([]os.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGTSTP,
	}, signal.Ignored)
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, passed...)
	// A closed standard error must not end the gateway under the program.
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE)

	// Linux ties the program's life to the thread that starts it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr = tiedToParent()

	if err := cmd.Start(); err != nil {
		return Ending{}, err
	}
	defer cmd.Process.Release() //nolint:errcheck // the program has ended, so there is nothing to undo

	// The witness comes second, or it could hear a signal that the program missed.
	group := witness{signals: passed}
	group.start()
	defer group.stop()
	return relay(cmd.Process, signals, &group), nil
}

// settle is ample time for a signal that has been sent to take effect.
const settle = 250 * time.Millisecond

// relay passes signals down to the program, and its stops up to the shell.
func relay(program *os.Process, signals <-chan os.Signal, group *witness) Ending {
	states := make(chan unix.WaitStatus)
	go watch(program.Pid, states)

	var (
		stopped, askedToStop bool
		resumed              time.Time        // when this process last came out of a stop
		leftBehind           <-chan time.Time // fires if the program did not come out with it
	)
	for {
		select {
		case s := <-signals:
			heard := group.heard(s)
			if s == unix.SIGTSTP && time.Since(resumed) < settle {
				continue // late news of the stop that has just ended
			}
			// A second Ctrl-C makes most agents quit, so none may be doubled.
			if !heard {
				_ = program.Signal(s) // it fails only if the program has just ended
			}
			askedToStop = s == unix.SIGTSTP
		case <-leftBehind:
			_ = program.Signal(unix.SIGCONT)
		case state := <-states:
			switch {
			case state.Exited():
				return Ending{Status: state.ExitStatus()}
			case state.Signaled():
				return Ending{Status: 128 + int(state.Signal()), signal: state.Signal()}
			}
			stopped, leftBehind = !state.Continued(), nil
		}
		// A shell takes the terminal back only when its own child stops. Any
		// other stop is left alone: whoever continues the program would not know
		// to continue weir.
		if stopped && (askedToStop || inForeground()) {
			raise(unix.SIGSTOP)
			stopped, askedToStop, resumed, leftBehind = false, false, time.Now(), time.After(settle)
		}
	}
}

// raise signals this process, and waits, as another thread may be the one to
// take the signal.
func raise(s syscall.Signal) {
	_ = unix.Kill(os.Getpid(), s) // a process may always signal itself
	time.Sleep(settle)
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

// Repeat kills this process with the signal that killed the program, since a
// shell stops a loop for a death by Ctrl-C but not for status 130. It returns
// if there was none, or if Go would answer that signal with a stack dump.
func (e Ending) Repeat() {
	switch e.signal {
	case unix.SIGHUP, unix.SIGINT, unix.SIGTERM, unix.SIGKILL:
		signal.Reset(e.signal)
		raise(e.signal.(syscall.Signal))
	}
}

// LineMode reports whether a terminal is reading whole lines, as it does not
// while a program draws on all of it.
func LineMode(terminal *os.File) bool {
	modes, err := unix.IoctlGetTermios(int(terminal.Fd()), getModes)
	return err == nil && modes.Lflag&unix.ICANON != 0
}
