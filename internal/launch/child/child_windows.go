package child

import (
	"os"
	"os/exec"
	"os/signal"

	"golang.org/x/sys/windows"
)

// supervise runs cmd. The console sends Ctrl-C to every process on it, so this
// one has only to outlive it.
func supervise(cmd *exec.Cmd) (Ending, error) {
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	if err := cmd.Run(); cmd.ProcessState == nil {
		return Ending{}, err
	}
	return Ending{Status: cmd.ProcessState.ExitCode()}, nil
}

// Repeat does nothing: on Windows, the status is all there is to an ending.
func (Ending) Repeat() {}

// LineMode reports whether the console is reading whole lines, as it does not
// while a program draws on all of it. That is a mode of its input, whichever
// of its streams is asked about.
func LineMode(*os.File) bool {
	var mode uint32
	err := windows.GetConsoleMode(windows.Handle(os.Stdin.Fd()), &mode)
	return err == nil && mode&windows.ENABLE_LINE_INPUT != 0
}
