//go:build linux

package agents

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/weir/weir/weirtest"
)

const tierKey = "made-up-for-the-tier"

// newOutage returns a task whose provider is down, and a fallback at another
// origin that speaks api.
func newOutage(t *testing.T, a agent, api string) (*task, *weirtest.Provider) {
	k := newTask(t, a, weirtest.Fault{Effect: weirtest.Status(a.overloaded)})
	backup := weirtest.New(weirtest.Config{Strict: true, Reasoning: true, Answer: func(r *weirtest.Request) weirtest.Answer {
		answer := k.answer(r)
		for i, c := range answer.ToolCalls {
			answer.ToolCalls[i] = asOffered(r, c)
		}
		return answer
	}})
	k.write("weir.yaml", "upstreams: {backup: {url: %s, api: %s, key_env: TIER_KEY}}", k.internet.ServePlain(backup), api)
	k.env, k.flags = append(k.env, "TIER_KEY="+tierKey), []string{"--fallback", "backup/spare"}
	return k, backup
}

// asOffered makes a call fit its tool as the fallback was told of it. Only
// Responses has groups of tools, and tools that take free text.
func asOffered(r *weirtest.Request, c weirtest.ToolCall) weirtest.ToolCall {
	for _, tool := range r.Tools {
		if tool.Name == c.Name || strings.HasSuffix(tool.Name, "_"+c.Name) {
			if c.Name = tool.Name; !tool.Custom && !strings.HasPrefix(c.Arguments, "{") {
				c.Arguments = fmt.Sprintf(`{"input":%q}`, c.Arguments)
			}
			break
		}
	}
	return c
}

func TestAgentFinishesOnAFallbackOfAnotherDialect(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		agent
		api string
	}{{claude, "openai"}, {claude, "gemini"}, {claude, "anthropic"}, {codex, "openai"}, {codex, "anthropic"}, {codex, "gemini"}, {gemini, "anthropic"}, {opencode, "openai"}} {
		t.Run(c.name+" on "+c.api, func(t *testing.T) {
			t.Parallel()
			k, backup := newOutage(t, c.agent, c.api)
			k.finish()
			for _, want := range []string{"could not answer, so backup/spare did.", "answers from backup/spare in place of"} {
				if !strings.Contains(k.stderr.String(), want) {
					t.Errorf("want %q in\n%s", want, k.diagnostics())
				}
			}
			if strings.Contains(k.stderr.String(), "rerouted") {
				t.Errorf("Codex was told of another model:\n%s", k.diagnostics())
			}
			for _, e := range backup.Log() {
				if r := e.Request; r.Key != tierKey || strings.Contains(fmt.Sprint(r.URL, r.Header), key) || e.Result == weirtest.Invalid {
					t.Errorf("the fallback got %s with %v: %s", r.URL, r.Header, e.Result)
				}
			}
			k.wantTurns("/", key)
		})
	}
}

func TestClaudeShowsTheNoticeUnderItsAnswerAndRunsTheUsersHooks(t *testing.T) {
	t.Parallel()
	k, _ := newOutage(t, claude, "openai")
	k.interactive()
	const hooks = `{"hooks":{"Stop":[{"hooks":[{"type":"command","command":"touch %s"}]}]}}`
	k.write(".claude/settings.json", hooks, k.path("from-file"))
	k.args = append([]string{"--settings", fmt.Sprintf(hooks, k.path("from-flag"))}, k.args...)
	during, after := k.onScreen("backup/spare", "in place of")
	if !strings.Contains(during, k.word) || !strings.Contains(during, "backup/spare") || strings.Contains(during, "in place of") {
		t.Errorf("want the answer and then the notice on the agent's screen, got:\n%q", during)
	}
	if !strings.Contains(after, "from backup/spare in place of") {
		t.Errorf("want weir's summary once the agent had ended, got:\n%q", after)
	}
	for _, name := range []string{"from-file", "from-flag"} {
		if _, err := os.Stat(k.path(name)); err != nil {
			t.Errorf("the user's hook did not run: %v", err)
		}
	}
}
