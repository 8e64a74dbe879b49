package differential

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	openaioption "github.com/openai/openai-go/v3/option"
	"google.golang.org/genai"

	"github.com/weir/weir/weirtest"
)

// modelWork is work with model APIs, through their official SDKs.
func modelWork() map[string]httpWork {
	thinks := weirtest.Config{Latency: weirtest.Range{Min: longPause}}
	stalls := func(at weirtest.Point) weirtest.Config {
		return weirtest.Config{Faults: []weirtest.Fault{{Effect: weirtest.Stall(at, longPause)}}}
	}
	says := func(text string) weirtest.Config {
		return weirtest.Config{Answer: func(*weirtest.Request) weirtest.Answer { return weirtest.Answer{Text: text} }}
	}
	return map[string]httpWork{
		"thinking before a whole answer":       {chat, provider(thinks), 1},
		"thinking before a stream's content":   {streamMessage, provider(stalls(weirtest.BeforeContent)), 1},
		"thinking in the middle of a stream":   {streamGemini, provider(stalls(weirtest.AfterContent)), 1},
		"eight streams that think, then eight": {inTurn(atOnce(8, streamMessage), atOnce(8, chat)), provider(firstEight(stalls(weirtest.BeforeContent))), 16},
		"a long streamed answer":               {streamMessage, provider(says(strings.Repeat("word ", 20_000))), 1},
		"a large whole answer":                 {chat, provider(says(strings.Repeat("word ", 2<<20))), 1},
		"a large prompt":                       {largePrompt(30 << 20), serve(answerWithDigest), 1},
		"a prompt too large to keep":           {largePrompt(70 << 20), serve(answerWithDigest), 1},
		"a file uploaded to OpenAI":            {uploadToOpenAI, serve(receiveOpenAIFile), 1},
		"a file uploaded to Gemini":            {uploadToGemini, serve(receiveGeminiFile), 4},
		"speech": {speak, serve(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "audio/mpeg")
			_, _ = io.Copy(w, &slowReader{noise(1 << 20), 10 * time.Millisecond}) // the client reports a failure
		}), 1},
		"a Realtime WebSocket": {func(ctx context.Context) (string, error) {
			return converse(ctx, os.Getenv("OPENAI_BASE_URL")+"/realtime?model=gpt-realtime")
		}, serve(echoMessages), 1},
		"a Gemini Live WebSocket": {func(ctx context.Context) (string, error) {
			return converse(ctx, os.Getenv("GOOGLE_GEMINI_BASE_URL")+"/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent?key=made-up")
		}, serve(echoMessages), 1},
	}
}

func provider(c weirtest.Config) func() http.Handler {
	return func() http.Handler { return weirtest.New(c) }
}

func firstEight(c weirtest.Config) weirtest.Config {
	c.Faults[0].Count = 8
	return c
}

func inTurn(first, second func(context.Context) (string, error)) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		before, err := first(ctx)
		if err != nil {
			return before, err
		}
		after, err := second(ctx)
		return before + "\n" + after, err
	}
}

// The SDKs' own retries are off, since they would hide a failure.

func openAI() *openai.Client { return new(openai.NewClient(openaioption.WithMaxRetries(0))) }

func chat(ctx context.Context) (string, error) { return ask(ctx, "Hello") }

func ask(ctx context.Context, prompt string) (string, error) {
	answer, err := openAI().Chat.Completions.New(ctx, openai.ChatCompletionNewParams{
		Model: "m", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(prompt)},
	})
	if err != nil {
		return "", err
	}
	return digest(strings.NewReader(answer.Choices[0].Message.Content + answer.Choices[0].FinishReason))
}

func largePrompt(size int) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) { return ask(ctx, strings.Repeat("x", size)) }
}

func answerWithDigest(w http.ResponseWriter, r *http.Request) {
	body, _ := digest(r.Body) // a body cut short has another digest
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"object":"chat.completion","choices":[{"index":0,"message":{"role":"assistant","content":%q},"finish_reason":"stop"}]}`, body)
}

func streamMessage(ctx context.Context) (string, error) {
	client := anthropic.NewClient(anthropicoption.WithMaxRetries(0))
	stream := client.Messages.NewStreaming(ctx, anthropic.MessageNewParams{
		Model: "m", MaxTokens: 64_000, Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("Hello"))},
	})
	defer stream.Close()
	var text strings.Builder
	for stream.Next() {
		event := stream.Current()
		fmt.Fprint(&text, event.Type, event.Delta.Text, event.Delta.StopReason)
	}
	if err := stream.Err(); err != nil {
		return "", err
	}
	return digest(strings.NewReader(text.String()))
}

func streamGemini(ctx context.Context) (result string, _ error) {
	client, err := genai.NewClient(ctx, nil)
	if err != nil {
		return "", err
	}
	for chunk, err := range client.Models.GenerateContentStream(ctx, "m", genai.Text("Hello"), nil) {
		if err != nil {
			return result, err
		}
		result += chunk.Text() + "|"
	}
	return result, nil
}

func speak(ctx context.Context) (string, error) {
	resp, err := openAI().Audio.Speech.New(ctx, openai.AudioSpeechNewParams{Model: "m", Input: "Hello"})
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	return digest(resp.Body)
}

func uploadToOpenAI(ctx context.Context) (string, error) {
	file, err := openAI().Files.New(ctx, openai.FileNewParams{File: noise(80 << 20), Purpose: openai.FilePurposeBatch})
	if err != nil {
		return "", err
	}
	return file.ID, nil
}

func receiveOpenAIFile(w http.ResponseWriter, r *http.Request) {
	parts, err := r.MultipartReader()
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var id string
	for part, err := parts.NextPart(); err == nil; part, err = parts.NextPart() {
		content, _ := digest(part) // a part cut short has another digest
		id += content + ";"
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"id":%q}`, id)
}

// uploadToGemini opens an upload, and sends it in three chunks.
func uploadToGemini(ctx context.Context) (string, error) {
	client, err := genai.NewClient(ctx, nil)
	if err != nil {
		return "", err
	}
	file, err := client.Files.Upload(ctx, noise(20<<20), &genai.UploadFileConfig{MIMEType: "video/mp4"})
	if err != nil {
		return "", err
	}
	return file.Name, nil
}

func receiveGeminiFile(w http.ResponseWriter, r *http.Request) {
	chunk, _ := digest(r.Body) // a chunk cut short has another digest
	switch command := r.Header.Get("X-Goog-Upload-Command"); {
	case !strings.HasPrefix(r.URL.Path, "/upload/"):
		http.Error(w, "no such path: "+r.URL.Path, http.StatusNotFound)
	case command == "start":
		w.Header().Set("X-Goog-Upload-Url", "http://"+r.Host+"/upload/v1beta/files?upload_id=1&upload_protocol=resumable")
		w.Header().Set("X-Goog-Upload-Status", "active")
	case strings.Contains(command, "finalize"):
		w.Header().Set("X-Goog-Upload-Status", "final")
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"file":{"name":"files/%s at %s"}}`, chunk, r.Header.Get("X-Goog-Upload-Offset"))
	default:
		w.Header().Set("X-Goog-Upload-Status", "active")
	}
}
