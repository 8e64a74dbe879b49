// Command weir keeps AI agents working through rate limits and outages.
package main

import (
	"errors"
	"os"
	"strconv"

	"github.com/weir/weir/internal/ui"
)

func main() {
	err := newRoot().Execute()
	if err == nil {
		return
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		os.Exit(int(status))
	}
	ui.PrintError(os.Stderr, err)
	os.Exit(1)
}

// exitStatus is an error that ends weir with that status and prints nothing:
// the command has already said all that there is to say.
type exitStatus int

func (s exitStatus) Error() string { return "exit status " + strconv.Itoa(int(s)) }
