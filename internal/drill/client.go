package drill

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/weir/weir/weirtest"
)

// The retries of OpenAI's and Anthropic's SDKs, as they are by default.
const (
	sdkRetries     = 2
	sdkBackoff     = 500 * time.Millisecond
	sdkJitter      = 0.25
	sdkLongestHint = time.Minute
)

const madeUpKey = "sk-weir-drill-not-a-real-key"

// A generation is a request that both Chat Completions and Messages accept.
type generation struct {
	Model     string    `json:"model"`
	MaxTokens int       `json:"max_tokens"`
	Messages  []message `json:"messages"`
}

type message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// ask makes one call as an official SDK would, and returns the last reply's headers.
func (j job) ask(ctx context.Context, client *http.Client, prompt string) (http.Header, error) {
	body, err := json.Marshal(generation{"drill", 100, []message{{"user", prompt}}})
	if err != nil {
		return nil, err
	}
	for retry := 0; ; retry++ {
		status, header, err := j.attempt(ctx, client, body, retry)
		if err == nil || retry == sdkRetries || !retryable(status, header) || !sleep(ctx, retryDelay(header, retry)) {
			return header, err
		}
	}
}

// attempt returns a zero status if no whole reply came.
func (j job) attempt(ctx context.Context, client *http.Client, body []byte, retry int) (int, http.Header, error) {
	req, err := j.request(ctx, body)
	if err != nil {
		return 0, nil, err
	}
	req.Header.Set("X-Stainless-Retry-Count", strconv.Itoa(retry))
	resp, err := client.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	switch {
	case err != nil:
		return 0, nil, err
	case resp.StatusCode != http.StatusOK:
		err = errors.New(resp.Status)
	case !bytes.Contains(answer, []byte(weirtest.DefaultText)):
		err = errors.New("200 without the answer")
	}
	return resp.StatusCode, resp.Header, err
}

func (j job) request(ctx context.Context, body []byte) (*http.Request, error) {
	path, header := "/v1/chat/completions", http.Header{"Authorization": {"Bearer " + madeUpKey}}
	if j.Dialect == weirtest.Messages {
		path, header = "/v1/messages", http.Header{"X-Api-Key": {madeUpKey}, "Anthropic-Version": {"2023-06-01"}}
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, j.Endpoint.URL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header = header
	header.Set("Content-Type", "application/json")
	header.Set("Weir-Agent", j.Name)
	if j.Priority != "" {
		header.Set("Weir-Priority", j.Priority)
	}
	for name, value := range j.Endpoint.Header {
		header.Set(name, value)
	}
	return req, nil
}

func retryable(status int, h http.Header) bool {
	if should, err := strconv.ParseBool(h.Get("X-Should-Retry")); err == nil {
		return should
	}
	switch status {
	case 0, http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests:
		return true
	}
	return status >= http.StatusInternalServerError
}

func retryDelay(h http.Header, retry int) time.Duration {
	for _, hint := range []string{h.Get("Retry-After-Ms") + "ms", h.Get("Retry-After") + "s"} {
		if d, err := time.ParseDuration(hint); err == nil && d >= 0 && d <= sdkLongestHint {
			return d
		}
	}
	return time.Duration(float64(sdkBackoff<<retry) * (1 - sdkJitter*rand.Float64()))
}
