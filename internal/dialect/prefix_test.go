package dialect_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/testkit/dialecttest"
)

// shared returns the size of the longest prefix that a and b both list.
func shared(a, b policy.Prompt) int {
	for _, p := range slices.Backward(a) {
		if slices.Contains(b, p) {
			return p.Size
		}
	}
	return 0
}

func TestNextTurnBeginsWithTheWholeOfTheLast(t *testing.T) {
	const (
		rules, ask, say = `"Be brief, and be right."`, `"Why is the sky blue at noon?"`, `"Because air scatters blue light."`
		marker          = `,"cache_control":{"type":"ephemeral","ttl":"1h"}`
	)
	for name, turns := range map[string][2]string{
		"the system prompt comes last": {
			`{"messages":[{"role":"user","content":` + ask + `}],"system":` + rules + `}`,
			`{"messages":[{"role":"user","content":` + ask + `},{"role":"assistant","content":` + say + `}],"system":` + rules + `}`,
		},
		"the cache's marker moves, and its block becomes a string": {
			`{"messages":[{"role":"user","content":[{"type":"text","text":` + ask + marker + `}]}]}`,
			`{"messages":[{"role":"user","content":` + ask + `},{"role":"assistant","content":[{"type":"text","text":` + say + marker + `}]}]}`,
		},
		"settings and the billing line change": {
			`{"metadata":{"user_id":"a"},"system":[{"text":"x-anthropic-billing-header: cch=1"},{"text":` + rules + `}],"messages":[{"content":` + ask + `}]}`,
			`{"metadata":{"user_id":"b"},"system":[{"text":"x-anthropic-billing-header: cch=2"},{"text":` + rules + `}],"messages":[{"content":` + ask + `},{"content":` + say + `}]}`,
		},
		"Responses": {
			`{"instructions":` + rules + `,"input":[{"content":` + ask + `}]}`,
			`{"input":[{"content":` + ask + `},{"output":` + say + `}],"instructions":` + rules + `}`,
		},
		"Gemini": {
			`{"contents":[{"parts":[{"text":` + ask + `}]}],"systemInstruction":{"parts":[{"text":` + rules + `}]}}`,
			`{"contents":[{"parts":[{"text":` + ask + `}]},{"parts":[{"text":` + say + `}]}],"systemInstruction":{"parts":[{"text":` + rules + `}]}}`,
		},
	} {
		first, next := measure(turns[0]).Prompt, measure(turns[1]).Prompt
		if len(first) == 0 || shared(first, next) != first.Whole().Size || next.Whole().Size <= first.Whole().Size {
			t.Errorf("%s: %v does not go on from %v", name, next, first)
		}
	}
}

func TestPromptsShareOnlyWhatPrecedesTheirFirstDifference(t *testing.T) {
	var text strings.Builder
	for i := range 60_000 {
		fmt.Fprint(&text, i, " ")
	}
	prompt := func(tool, question string) policy.Prompt {
		return measure(`{"messages":[{"content":"` + text.String() + question + `"}],"tools":[{"name":"` + tool + `"}]}`).Prompt
	}
	one := prompt("grep", "Why?")
	if got := shared(one, prompt("grep", strings.Repeat("How? ", 100_000))); got < text.Len()*9/10 || got > text.Len() {
		t.Errorf("two questions about a text of %d bytes share %d", text.Len(), got)
	}
	if got := shared(one, prompt("find", "Why?")); got != 0 {
		t.Errorf("prompts with different tools share %d bytes", got)
	}
	if len(one) > 128 {
		t.Errorf("%d prefixes are listed", len(one))
	}
}

func TestRecordedToolConversationsAreRecognised(t *testing.T) {
	all, pairs := dialecttest.Recordings(t), 0
	for i, next := range all[1:] {
		if last := all[i]; last.Name == next.Name && strings.HasSuffix(last.Name, "-tools") && last.URL == next.URL && len(next.Request) > len(last.Request) {
			pairs++
			a, b := measure(last.Request).Prompt, measure(next.Request).Prompt
			if got := shared(a, b); got < a.Whole().Size-len("assistant") {
				t.Errorf("%s: the next turn shares %d of %d bytes", last.Name, got, a.Whole().Size)
			}
		}
	}
	if pairs == 0 {
		t.Error("no recording has two turns")
	}
}
