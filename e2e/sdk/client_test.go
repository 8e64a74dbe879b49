package sdk

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	openaioption "github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"google.golang.org/genai"

	"github.com/weir/weir/weirtest"
)

// A call is a line of a client's input, and an outcome a line of its output.
type call struct {
	Dialect weirtest.Dialect `json:"dialect"`
	Prompt  string           `json:"prompt"`
	Stream  bool             `json:"stream"`
}

type outcome struct {
	Text  string `json:"text"`
	Error string `json:"error"`
}

// serveCalls is the twin of node/client.mjs, on the official Go SDKs.
func serveCalls() error {
	for dec := json.NewDecoder(os.Stdin); dec.More(); {
		var c call
		if err := dec.Decode(&c); err != nil {
			return err
		}
		if err := json.NewEncoder(os.Stdout).Encode(sdks{}.make(context.Background(), c)); err != nil {
			return err
		}
	}
	return nil
}

// sdks makes calls with default settings, but for the HTTP client if one is set.
// Keys and base URLs come from the environment.
type sdks struct{ http *http.Client }

func (s sdks) make(ctx context.Context, c call) outcome {
	ask := map[weirtest.Dialect]func(context.Context, call, *strings.Builder) error{
		weirtest.Chat: s.chat, weirtest.Responses: s.responses, weirtest.Messages: s.messages, weirtest.Gemini: s.gemini,
	}[c.Dialect]
	var text strings.Builder
	if err := ask(ctx, c, &text); err != nil {
		return outcome{text.String(), err.Error()}
	}
	return outcome{Text: text.String()}
}

func (c call) model() string { return fmt.Sprint("model-", c.Dialect) }

// noRetries is the variable that turns off the SDKs' own retries.
const noRetries = "E2E_NO_RETRIES"

func (s sdks) openAI() *openai.Client {
	return new(openai.NewClient(options(s, openaioption.WithHTTPClient(s.http), openaioption.WithMaxRetries(0))...))
}

func (s sdks) anthropic() *anthropic.Client {
	return new(anthropic.NewClient(options(s, anthropicoption.WithHTTPClient(s.http), anthropicoption.WithMaxRetries(0))...))
}

// options picks those of an SDK's options that apply.
func options[Option any](s sdks, withHTTP, withoutRetries Option) (list []Option) {
	if s.http != nil {
		list = append(list, withHTTP)
	}
	if os.Getenv(noRetries) != "" {
		list = append(list, withoutRetries)
	}
	return list
}

func (c call) chatParams() openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{Model: c.model(), Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(c.Prompt)}}
}

func (s sdks) chat(ctx context.Context, c call, text *strings.Builder) error {
	api := s.openAI().Chat.Completions
	if !c.Stream {
		answer, err := api.New(ctx, c.chatParams())
		if err == nil {
			text.WriteString(answer.Choices[0].Message.Content)
		}
		return err
	}
	stream := api.NewStreaming(ctx, c.chatParams())
	defer stream.Close()
	for stream.Next() {
		for _, choice := range stream.Current().Choices {
			text.WriteString(choice.Delta.Content)
		}
	}
	return stream.Err()
}

func (c call) responsesParams() responses.ResponseNewParams {
	return responses.ResponseNewParams{Model: c.model(), Input: responses.ResponseNewParamsInputUnion{OfString: openai.String(c.Prompt)}}
}

func (s sdks) responses(ctx context.Context, c call, text *strings.Builder) error {
	api := s.openAI().Responses
	if !c.Stream {
		answer, err := api.New(ctx, c.responsesParams())
		if err == nil {
			text.WriteString(answer.OutputText())
		}
		return err
	}
	stream := api.NewStreaming(ctx, c.responsesParams())
	defer stream.Close()
	for stream.Next() {
		if event := stream.Current(); event.Type == "response.output_text.delta" {
			text.WriteString(event.Delta)
		}
	}
	return stream.Err()
}

func (c call) messagesParams() anthropic.MessageNewParams {
	return anthropic.MessageNewParams{
		Model: c.model(), MaxTokens: 100,
		Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(c.Prompt))},
	}
}

func (s sdks) messages(ctx context.Context, c call, text *strings.Builder) error {
	api := s.anthropic().Messages
	if !c.Stream {
		answer, err := api.New(ctx, c.messagesParams())
		if err == nil {
			text.WriteString(answer.Content[0].Text)
		}
		return err
	}
	stream := api.NewStreaming(ctx, c.messagesParams())
	defer stream.Close()
	for stream.Next() {
		text.WriteString(stream.Current().Delta.Text)
	}
	return stream.Err()
}

func (s sdks) gemini(ctx context.Context, c call, text *strings.Builder) error {
	client, err := genai.NewClient(ctx, &genai.ClientConfig{HTTPClient: s.http})
	if err != nil {
		return err
	}
	if !c.Stream {
		answer, err := client.Models.GenerateContent(ctx, c.model(), genai.Text(c.Prompt), nil)
		if err == nil {
			text.WriteString(answer.Text())
		}
		return err
	}
	for chunk, err := range client.Models.GenerateContentStream(ctx, c.model(), genai.Text(c.Prompt), nil) {
		if err != nil {
			return err
		}
		text.WriteString(chunk.Text())
	}
	return nil
}
