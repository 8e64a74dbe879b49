//go:build linux

package agents

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/weir/weir/e2e/harness"
	"github.com/weir/weir/weirtest"
)

// interactive has the task start its agent's screen, past the questions of a first run.
func (k *task) interactive() {
	k.env = append(k.env, "TERM=xterm-256color")
	switch k.name {
	case claude.name:
		k.args = []string{prompt}
		k.write(".claude.json", `{"hasCompletedOnboarding":true,"customApiKeyResponses":{"approved":[%q]},
			"projects":{%q:{"hasTrustDialogAccepted":true}}}`, key, k.path("project"))
	case codex.name:
		k.args = []string{"--sandbox", "danger-full-access", prompt}
		k.write(".codex/auth.json", `{"auth_mode":"apikey","OPENAI_API_KEY":%q}`, key)
		k.write(".codex/config.toml", "projects.%q.trust_level = 'trusted'", k.path("project"))
	case gemini.name:
		k.args = []string{"--skip-trust", "-i", prompt}
		k.write(".gemini/settings.json", `{"security":{"auth":{"selectedType":"gemini-api-key"}}}`)
	case opencode.name:
		k.args = []string{"--prompt", prompt}
	}
}

// watch reads a terminal until it closes or shows text, and answers the one
// question that agents insist on: where the cursor is.
func watch(terminal *os.File, text string) string {
	var screen []byte
	for buf := make([]byte, 1<<16); !bytes.Contains(screen, []byte(text)); {
		n, err := terminal.Read(buf)
		if err != nil {
			break
		}
		if bytes.Contains(buf[:n], []byte("\x1b[6n")) {
			fmt.Fprint(terminal, "\x1b[1;1R")
		}
		screen = append(screen, buf[:n]...)
	}
	return string(screen)
}

// onScreen runs the agent on a terminal until that shows one text, and then ends
// it and reads on until the other.
func (k *task) onScreen(awaited, last string) (during, after string) {
	k.limit = 2 * time.Minute
	cmd := k.command()
	var terminal *os.File
	harness.Check(k.t, k.internet.Do(func() (err error) {
		terminal, err = pty.StartWithSize(cmd, &pty.Winsize{Cols: 200, Rows: 50})
		return err
	}))
	defer terminal.Close()

	during = watch(terminal, awaited)
	_ = cmd.Process.Signal(syscall.SIGTERM) // if it has ended, the screen will show why
	after = watch(terminal, last)
	_ = cmd.Wait() // each agent has its own status for SIGTERM
	return during, after
}

// Codex's sessions share a background server, which here has started without weir.
func TestCodexDoesNotLeaveItsCallsToItsSharedServer(t *testing.T) {
	t.Parallel()
	k := newTask(t, codex)
	k.interactive()
	// Its updater would outlive it.
	k.write(".codex/app-server-daemon/settings.json", `{"updater":{"autoUpdateEnabled":false}}`)
	daemon := func(action string) {
		harness.Check(t, k.internet.Run(k.program("env", "codex", "app-server", "daemon", action)))
	}
	daemon("start")
	defer daemon("stop")
	if during, _ := k.onScreen(k.word, "never printed"); !strings.Contains(during, k.word) || k.totals().Calls < 2 {
		t.Errorf("%d calls passed through weir, and the screen was:\n%q", k.totals().Calls, during)
	}
}

// The wait is long enough that a headless run would be told of it.
func TestFullScreenAgentWaitsUndisturbed(t *testing.T) {
	forEachAgent(t, func(t *testing.T, a agent) {
		k := newTask(t, a, weirtest.Fault{Effect: weirtest.Throttle(12*time.Second, weirtest.RetryAfter), When: isTurn, Count: 1})
		k.interactive()
		during, after := k.onScreen(k.word, "1 retry")
		if !strings.Contains(during, k.word) || strings.Contains(during, "weir:") {
			t.Errorf("want the word on the agent's screen and nothing of weir's, got:\n%q\n%s", during, k.diagnostics())
		}
		if !strings.Contains(after, "1 retry") {
			t.Errorf("want weir's summary once the agent had ended, got:\n%q", after)
		}
	})
}
