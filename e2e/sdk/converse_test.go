package sdk

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/packages/param"
	"github.com/openai/openai-go/v3/responses"
	"google.golang.org/genai"

	"github.com/weir/weir/weirtest"
)

// conversations are the twins of node/converse.mjs. Each streams a conversation
// until the model calls no tool, and sends back all that its SDK gathered.
var conversations = map[weirtest.Dialect]func(context.Context) (string, error){
	weirtest.Chat: converseInChat, weirtest.Responses: converseInResponses,
	weirtest.Messages: converseInMessages, weirtest.Gemini: converseInGemini,
}

var (
	opening    = call{Dialect: "first", Prompt: "Look up some words."}
	wordSchema = map[string]any{"type": "object", "properties": map[string]any{"word": map[string]any{"type": "string"}}}
)

func capitals(arguments string) string {
	var a struct{ Word string }
	if err := json.Unmarshal([]byte(arguments), &a); err != nil {
		return err.Error()
	}
	return strings.ToUpper(a.Word)
}

func converseInChat(ctx context.Context) (string, error) {
	params := opening.chatParams()
	params.Tools = append(params.Tools, openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{Name: "look_up", Parameters: wordSchema}))
	for {
		var answer openai.ChatCompletionAccumulator
		stream := sdks{}.openAI().Chat.Completions.NewStreaming(ctx, params)
		for stream.Next() {
			if !answer.AddChunk(stream.Current()) {
				return "", fmt.Errorf("the SDK rejected %s", stream.Current().RawJSON())
			}
		}
		if err := stream.Err(); err != nil {
			return "", err
		}
		m := answer.Choices[0].Message
		if answer.Choices[0].FinishReason != "tool_calls" {
			return m.Content, nil
		}
		params.Messages = append(params.Messages, m.ToParam())
		for _, c := range m.ToolCalls {
			params.Messages = append(params.Messages, openai.ToolMessage(capitals(c.Function.Arguments), c.ID))
		}
	}
}

func converseInResponses(ctx context.Context) (string, error) {
	type item = responses.ResponseInputItemUnionParam
	params := responses.ResponseNewParams{Model: opening.model(), Store: openai.Bool(false)}
	params.Tools = append(params.Tools, responses.ToolParamOfFunction("look_up", wordSchema, false))
	input := &params.Input.OfInputItemList
	*input = append(*input, responses.ResponseInputItemParamOfMessage(opening.Prompt, "user"))
	for {
		var answer responses.Response
		stream := sdks{}.openAI().Responses.NewStreaming(ctx, params)
		for stream.Next() {
			answer = stream.Current().Response
		}
		if stream.Err() != nil || answer.Status != "completed" {
			return "", errors.Join(stream.Err(), fmt.Errorf("the status is %q", answer.Status))
		}
		var results []item
		for _, out := range answer.Output {
			*input = append(*input, param.Override[item](json.RawMessage(out.RawJSON())))
			if c := out.AsFunctionCall(); out.Type == "function_call" {
				result := fmt.Sprintf(`{"type":"function_call_output","call_id":%q,"output":%q}`, c.CallID, capitals(c.Arguments))
				results = append(results, param.Override[item](json.RawMessage(result)))
			}
		}
		if *input = append(*input, results...); len(results) == 0 {
			return answer.OutputText(), nil
		}
	}
}

func converseInMessages(ctx context.Context) (string, error) {
	params := opening.messagesParams()
	params.Tools = append(params.Tools, anthropic.ToolUnionParamOfTool(anthropic.ToolInputSchemaParam{Properties: wordSchema["properties"]}, "look_up"))
	for {
		var answer anthropic.Message
		stream := sdks{}.anthropic().Messages.NewStreaming(ctx, params)
		for stream.Next() {
			if err := answer.Accumulate(stream.Current()); err != nil {
				return "", err
			}
		}
		if err := stream.Err(); err != nil {
			return "", err
		}
		if answer.StopReason != "tool_use" {
			return answer.Content[len(answer.Content)-1].Text, nil
		}
		var results []anthropic.ContentBlockParamUnion
		for _, b := range answer.Content {
			if b.Type == "tool_use" {
				results = append(results, anthropic.NewToolResultBlock(b.ID, capitals(string(b.Input)), false))
			}
		}
		params.Messages = append(params.Messages, answer.ToParam(), anthropic.NewUserMessage(results...))
	}
}

func converseInGemini(ctx context.Context) (string, error) {
	client, err := genai.NewClient(ctx, nil)
	if err != nil {
		return "", err
	}
	tool := &genai.Tool{FunctionDeclarations: []*genai.FunctionDeclaration{{Name: "look_up", ParametersJsonSchema: wordSchema}}}
	chat, err := client.Chats.Create(ctx, opening.model(), &genai.GenerateContentConfig{Tools: []*genai.Tool{tool}}, nil)
	if err != nil {
		return "", err
	}
	var text string
	for next := []*genai.Part{{Text: opening.Prompt}}; len(next) > 0; {
		stream := chat.SendStream(ctx, next...)
		next, text = nil, ""
		for chunk, err := range stream {
			if err != nil {
				return "", err
			}
			for _, part := range chunk.Candidates[0].Content.Parts {
				if c := part.FunctionCall; c != nil {
					next = append(next, genai.NewPartFromFunctionResponse(c.Name, map[string]any{"output": strings.ToUpper(fmt.Sprint(c.Args["word"]))}))
				} else if !part.Thought {
					text += part.Text
				}
			}
		}
	}
	return text, nil
}
