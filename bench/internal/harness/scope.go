package harness

import (
	"fmt"
	"os"
	"runtime"
	"slices"
)

// Scope stands in for a testing.TB, so that a benchmark program can use servers
// that were written for tests. It is not safe for concurrent use.
type Scope struct {
	cleanups []func()
	err      error
}

// Run calls f with a new Scope, and then the scope's cleanups. It returns f's
// error, or the one given to Fatalf or Check.
func Run(f func(*Scope) error) error {
	s := new(Scope)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		s.err = f(s)
	}()
	<-ended
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
	return s.err
}

// Helper does nothing.
func (*Scope) Helper() {}

// Cleanup has f called when the scope ends, before those given earlier.
func (s *Scope) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

// Fatalf ends the scope with an error.
func (s *Scope) Fatalf(format string, args ...any) {
	s.err = fmt.Errorf(format, args...)
	runtime.Goexit()
}

// Fatal is Fatalf without a format.
func (s *Scope) Fatal(args ...any) { s.Fatalf("%s", fmt.Sprint(args...)) }

// Skipf is Fatalf: a benchmark that cannot run has failed.
func (s *Scope) Skipf(format string, args ...any) { s.Fatalf(format, args...) }

// Check ends the scope with err, unless that is nil.
func (s *Scope) Check(err error) {
	if err != nil {
		s.Fatalf("%w", err)
	}
}

// TempDir returns a new folder, which lasts as long as the scope.
func (s *Scope) TempDir() string {
	dir, err := os.MkdirTemp("", "weir-bench-")
	s.Check(err)
	s.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}
