package swarm

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// statusOverloaded is Anthropic's status for a lack of capacity.
const statusOverloaded = 529

func (api API) path() string {
	if api == Chat {
		return "/v1/chat/completions"
	}
	return "/v1/messages"
}

func (api API) requestHeader(key string) http.Header {
	if api == Chat {
		return http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + key}}
	}
	return http.Header{"Content-Type": {"application/json"}, "X-Api-Key": {key}, "Anthropic-Version": {"2023-06-01"}}
}

func (api API) replyHeader() http.Header {
	if api == Chat {
		return http.Header{"Openai-Organization": {"org-swarm"}}
	}
	return http.Header{"Anthropic-Organization-Id": {"org-swarm"}}
}

// setHint says how long to wait. OpenAI adds the milliseconds.
func (api API) setHint(h http.Header, wait time.Duration) {
	h.Set("Retry-After", strconv.Itoa(int(math.Ceil(wait.Seconds()))))
	if api == Chat {
		h.Set("Retry-After-Ms", strconv.FormatInt(wait.Milliseconds()+1, 10))
	}
}

// errorBody returns the body of a failure. A 429 does not say which limit it is for.
func (api API) errorBody(status int) io.ReadCloser {
	kind, code, message := "api_error", "server_error", "Internal server error"
	switch status {
	case http.StatusTooManyRequests:
		kind, code, message = "rate_limit_error", "rate_limit_exceeded", "Too many requests. Please try again later."
	case statusOverloaded, http.StatusServiceUnavailable:
		kind, message = "overloaded_error", "Overloaded"
	}
	body := `{"type":"error","error":{"type":"` + kind + `","message":"` + message + `"}}`
	if api == Chat {
		body = `{"error":{"message":"` + message + `","type":"` + code + `","param":null,"code":"` + code + `"}}`
	}
	return io.NopCloser(strings.NewReader(body))
}

const chatChunk = `data: {"id":"chatcmpl-1","object":"chat.completion.chunk","choices":`

// opening returns the events that come before an answer's content.
func (api API) opening(model string, u usage) string {
	if api == Chat {
		return chatChunk + `[{"index":0,"delta":{"role":"assistant","content":""},"finish_reason":null}]}` + "\n\n"
	}
	return fmt.Sprintf(`event: message_start
data: {"type":"message_start","message":{"id":"msg_1","type":"message","role":"assistant","model":%q,"content":[],"stop_reason":null,"usage":{"input_tokens":%d,"cache_creation_input_tokens":%d,"cache_read_input_tokens":%d,"output_tokens":1}}}

event: content_block_start
data: {"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}

`, model, u.plain, u.written, u.read)
}

// content returns an event with some of an answer's text.
func (api API) content() string {
	if api == Chat {
		return chatChunk + `[{"index":0,"delta":{"content":"Working. "},"finish_reason":null}]}` + "\n\n"
	}
	return `event: content_block_delta
data: {"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"Working. "}}

`
}

// closing returns the events that end an answer.
func (api API) closing(u usage) string {
	if api == Chat {
		input := u.read + u.uncached()
		return fmt.Sprintf(chatChunk+`[{"index":0,"delta":{},"finish_reason":"stop"}]}

`+chatChunk+`[],"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d,"prompt_tokens_details":{"cached_tokens":%d,"cache_write_tokens":%d}}}

data: [DONE]

`, input, u.output, input+u.output, u.read, u.written)
	}
	return fmt.Sprintf(`event: content_block_stop
data: {"type":"content_block_stop","index":0}

event: message_delta
data: {"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":%d}}

event: message_stop
data: {"type":"message_stop"}

`, u.output)
}

// isWholeAnswer reports whether a stream got as far as the reason why it stopped.
func isWholeAnswer(stream []byte) bool {
	return bytes.Contains(stream, []byte(`"stop_reason":"end_turn"`)) || bytes.Contains(stream, []byte(`"finish_reason":"stop"`))
}

// A piece is some of a stream, and the time at which it is sent.
type piece struct {
	at   time.Time
	text string
}

// A stream is a reply's body, which gives each piece when its time has come.
type stream struct {
	ctx    context.Context
	cancel context.CancelFunc
	pieces []piece
}

func (s *stream) Read(p []byte) (int, error) {
	if len(s.pieces) == 0 {
		return 0, io.EOF
	}
	next := &s.pieces[0]
	if err := sleep(s.ctx, time.Until(next.at)); err != nil {
		return 0, err
	}
	n := copy(p, next.text)
	if next.text = next.text[n:]; next.text == "" {
		s.pieces = s.pieces[1:]
	}
	return n, nil
}

func (s *stream) Close() error {
	s.cancel()
	return nil
}

// sleep waits for d, or fails as soon as ctx has ended.
func sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		timer := time.NewTimer(d)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
