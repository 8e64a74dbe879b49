// Package child runs a program so that, to its terminal and to whoever started
// weir, it seems to have been run directly.
package child

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
)

// The statuses with which shells report a program that could not be started.
const (
	statusCannotRun = 126
	statusNotFound  = 127
)

// Exit is how a program ended.
type Exit struct {
	// Status is its exit status, as a shell would report it.
	Status int
	// signal is what killed it, if anything did.
	signal os.Signal
}

// Run runs a program on this process's standard streams until it ends. If the
// program cannot be started, Run returns an error and the status that a shell
// would report. From the call onwards, signals that would end this process are
// passed to the program instead.
func Run(args, env []string) (Exit, error) {
	cmd := exec.Command(args[0], args[1:]...)
	if errors.Is(cmd.Err, exec.ErrDot) {
		cmd.Err = nil // the user named the program, and their shell would find it
	}
	cmd.Env = env
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr

	exit, err := supervise(cmd)
	if err == nil {
		return exit, nil
	}
	if errors.Is(err, exec.ErrNotFound) {
		return Exit{Status: statusNotFound}, fmt.Errorf("%s: command not found", args[0])
	}
	exit.Status = statusCannotRun
	if errors.Is(err, fs.ErrNotExist) {
		exit.Status = statusNotFound
	}
	for cause := err; cause != nil; cause = errors.Unwrap(cause) {
		err = cause // the wrappers only repeat the name
	}
	return exit, fmt.Errorf("%s: %w", args[0], err)
}
