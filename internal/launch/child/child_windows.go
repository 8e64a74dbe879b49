package child

import (
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/windows"
)

// supervise runs a program. The console sends Ctrl-C to every process on it, so this
// one has only to outlive it.
func (f Family) supervise(args, env []string) (Exit, error) {
	cmd := command(args, env)
	f.join()
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	if err := cmd.Run(); cmd.ProcessState == nil {
		return Exit{}, err
	}
	return Exit{Status: cmd.ProcessState.ExitCode()}, nil
}

// Detach makes cmd outlive this process's console.
func Detach(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.DETACHED_PROCESS | windows.CREATE_NEW_PROCESS_GROUP}
}

// Reraise does nothing, since Windows programs are not killed by signals.
func (Exit) Reraise() {}

// LineMode reports whether the console is in line-input mode, which a program
// that draws a full-screen interface turns off. The mode belongs to standard
// input, so the argument is ignored.
func LineMode(*os.File) bool {
	var mode uint32
	err := windows.GetConsoleMode(windows.Handle(os.Stdin.Fd()), &mode)
	return err == nil && mode&windows.ENABLE_LINE_INPUT != 0
}
