package sdk

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/openai/openai-go/v3"
	"google.golang.org/genai"

	"github.com/weir/weir/e2e/harness"
	"github.com/weir/weir/weirtest"
)

func echo(r *weirtest.Request) weirtest.Answer { return weirtest.Answer{Text: r.Prompt} }

// The other tests prove nothing unless the SDKs take weirtest for a provider.
func TestSDKsReadTheSimulatedProvider(t *testing.T) {
	t.Parallel()
	p, calls := weirtest.Start(t, weirtest.Config{Answer: echo}), everyKindOfCall()
	for _, c := range clients(t) {
		for i, got := range c.run(t, harness.Env(t, pointAt(p.URL())...), calls) {
			if got != (outcome{Text: calls[i].Prompt}) {
				t.Errorf("%s, %s: %+v", c.name, calls[i].Prompt, got)
			}
		}
	}
}

// pointProcessAt sends this process's own SDKs to url, and hides from them every
// setting of the user's.
func pointProcessAt(t *testing.T, url string) {
	t.Helper()
	env := harness.Env(t, pointAt(url)...)
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		t.Setenv(name, "") // so that it is restored
		os.Unsetenv(name)
	}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
}

func TestSDKsAssembleTheSimulatedToolCalls(t *testing.T) {
	const arguments = `{"path":"a b c"}`
	p := weirtest.Start(t, weirtest.Config{Answer: func(*weirtest.Request) weirtest.Answer {
		return weirtest.Answer{Text: "Let me look.", ToolCalls: []weirtest.ToolCall{{Name: "ls"}, {Name: "cat", Arguments: arguments}}}
	}})
	pointProcessAt(t, p.URL())
	ctx, c := t.Context(), call{Dialect: "any", Prompt: "hi"}
	check := func(d weirtest.Dialect, name, got string) {
		if name != "cat" || got != arguments {
			t.Errorf("%s: the second call is %s(%s)", d, name, got)
		}
	}

	var chat openai.ChatCompletionAccumulator
	for s := (sdks{}).openAI().Chat.Completions.NewStreaming(ctx, c.chatParams()); s.Next(); {
		chat.AddChunk(s.Current())
	}
	function := chat.Choices[0].Message.ToolCalls[1].Function
	check(weirtest.Chat, function.Name, function.Arguments)

	response, err := sdks{}.openAI().Responses.New(ctx, c.responsesParams())
	if err != nil {
		t.Fatal(err)
	}
	item := response.Output[2].AsFunctionCall()
	check(weirtest.Responses, item.Name, item.Arguments)

	var message anthropic.Message
	for s := (sdks{}).anthropic().Messages.NewStreaming(ctx, c.messagesParams()); s.Next(); {
		if err := message.Accumulate(s.Current()); err != nil {
			t.Fatal(err)
		}
	}
	check(weirtest.Messages, message.Content[2].Name, string(message.Content[2].Input))

	google, err := genai.NewClient(ctx, nil)
	if err != nil {
		t.Fatal(err)
	}
	answer, err := google.Models.GenerateContent(ctx, c.model(), genai.Text(c.Prompt), nil)
	if err != nil {
		t.Fatal(err)
	}
	second := answer.FunctionCalls()[1]
	check(weirtest.Gemini, second.Name, fmt.Sprintf(`{"path":%q}`, second.Args["path"]))
}
