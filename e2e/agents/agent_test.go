//go:build linux

package agents

import (
	"fmt"
	"testing"

	"github.com/weir/weir/weirtest"
)

const (
	prompt = "Tell me the word in word.txt."
	key    = "made-up-key"
)

// agent is one coding agent, as a user with an API key runs it.
type agent struct {
	name string
	// args give it the task, without a screen.
	args []string
	env  []string
	// overloaded is the status of its provider when that has no capacity.
	overloaded int
	// read returns its way to read a file.
	read func(path string) weirtest.ToolCall
}

func call(tool, arguments string) func(string) weirtest.ToolCall {
	return func(path string) weirtest.ToolCall {
		return weirtest.ToolCall{Name: tool, Arguments: fmt.Sprintf(arguments, path)}
	}
}

var (
	claude = agent{
		name:       "claude",
		args:       []string{"-p", prompt},
		env:        []string{"ANTHROPIC_API_KEY=" + key},
		overloaded: 529,
		read:       call("Read", `{"file_path":%q}`),
	}
	codex = agent{
		name: "codex",
		// Its plugins and apps would spend half a minute looking for the network.
		args:       []string{"--disable", "plugins", "--disable", "apps", "exec", "--skip-git-repo-check", "--sandbox", "danger-full-access", prompt},
		env:        []string{"CODEX_API_KEY=" + key},
		overloaded: 503,
		read:       call("exec", `text(await tools.exec_command({cmd: "cat %s"}))`),
	}
	gemini = agent{
		name:       "gemini",
		args:       []string{"--skip-trust", "-p", prompt},
		env:        []string{"GEMINI_API_KEY=" + key},
		overloaded: 503,
		read:       call("read_file", `{"file_path":%q}`),
	}
	opencode = agent{
		name:       "opencode",
		args:       []string{"run", prompt},
		env:        []string{"ANTHROPIC_API_KEY=" + key},
		overloaded: 529,
		read:       call("read", `{"filePath":%q}`),
	}
)

// forEachAgent runs a parallel subtest for each agent.
func forEachAgent(t *testing.T, test func(*testing.T, agent)) {
	t.Parallel()
	for _, a := range []agent{claude, codex, gemini, opencode} {
		t.Run(a.name, func(t *testing.T) {
			t.Parallel()
			test(t, a)
		})
	}
}
