// Package child runs a program so that, to its terminal and to whoever started
// weir, it seems to have been run directly.
package child

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"time"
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
func Run(args, env []string) (Exit, error) { return NewFamily().Run(args, env) }

// Family identifies a program and every process that descends from it, even one that
// has left its session and lost its parent. It is the time at which it was made, in
// nanoseconds. Each system has its own way to mark the members and to find them.
type Family int64

// NewFamily returns a family that has no members yet.
func NewFamily() Family { return Family(time.Now().UnixNano()) }

// Run is like the function Run, and makes the program the first member of f.
func (f Family) Run(args, env []string) (Exit, error) {
	exit, err := f.supervise(args, env)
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

// command returns a command that has this process's standard streams.
func command(args, env []string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	if errors.Is(cmd.Err, exec.ErrDot) {
		cmd.Err = nil // the user named the program, and their shell would find it
	}
	cmd.Env = env
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return cmd
}
