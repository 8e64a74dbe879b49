package harness

import (
	"os"
	"os/exec"
	"testing"
	"time"
)

// Check ends the test with err, unless that is nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Need finds a program, without which the test is skipped, or in CI fails.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil && os.Getenv("CI") == "" {
		t.Skipf("%s is not installed", program)
	}
	Check(t, err)
	return path
}

// Poll reports whether done comes to hold, within a time that is ample on a busy
// machine.
func Poll(done func() bool) bool {
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// Eventually ends the test unless done comes to hold.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	if !Poll(done) {
		t.Fatal("gave up waiting for " + what)
	}
}
