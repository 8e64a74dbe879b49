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

// Ending is how a program ended.
type Ending struct {
	// Status is its exit status, as a shell would report it.
	Status int
	// signal is what killed it, if anything did.
	signal os.Signal
}

// Run runs a program on this process's own standard streams until it ends. If
// it could not be started, the Ending says so too, as a shell would. Signals
// that would end this process are the program's from here on.
func Run(args, env []string) (Ending, error) {
	cmd := exec.Command(args[0], args[1:]...)
	if errors.Is(cmd.Err, exec.ErrDot) {
		cmd.Err = nil // the user named the program, and their shell would find it
	}
	cmd.Env = env
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr

	ending, err := supervise(cmd)
	if err == nil {
		return ending, nil
	}
	if errors.Is(err, exec.ErrNotFound) {
		return Ending{Status: statusNotFound}, fmt.Errorf("%s: command not found", args[0])
	}
	ending.Status = statusCannotRun
	if errors.Is(err, fs.ErrNotExist) {
		ending.Status = statusNotFound
	}
	for cause := err; cause != nil; cause = errors.Unwrap(cause) {
		err = cause // the wrappers only repeat the name
	}
	return ending, fmt.Errorf("%s: %w", args[0], err)
}
