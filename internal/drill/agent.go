package drill

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/weirtest"
)

// AgentCommand is the hidden subcommand of `weir drill` that runs [Agent].
const AgentCommand = "agent"

// baseURLs is the first line that an agent writes: the Anthropic and OpenAI base
// URLs in its environment. Under `weir run` they point at its gateway, which is
// how the drill learns the gateway's address.
type baseURLs struct{ Anthropic, OpenAI string }

// A callReport is the line that an agent writes as each call ends.
type callReport struct {
	Error     string        // empty if the call was answered
	Disclosed bool          // the answer said that it came from the fallback
	Took      time.Duration // retries included
	Wait      time.Duration // Took, less the provider's own latency
}

// Agent is the main function of one agent process. It talks to the drill in
// lines of JSON: it writes its base URLs, reads its job, waits for the message
// to begin, and then reports each call.
//
// It returns when in is closed, rather than after its last call. That keeps its
// gateway running for the other agents that share it, and means that it cannot
// outlive the drill.
func Agent(ctx context.Context, in io.Reader, out io.Writer) error {
	dec, enc := json.NewDecoder(in), json.NewEncoder(out)
	if err := enc.Encode(baseURLs{os.Getenv("ANTHROPIC_BASE_URL"), os.Getenv("OPENAI_BASE_URL")}); err != nil {
		return err
	}
	var j job
	for _, message := range []any{&j, &struct{}{}} {
		if err := dec.Decode(message); err != nil {
			return fmt.Errorf("reading instructions from the drill: %w", err)
		}
	}

	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var mu sync.Mutex
	wg.Go(func() {
		j.run(ctx, &http.Client{Transport: &http.Transport{}}, func(call callReport) {
			mu.Lock()
			defer mu.Unlock()
			_ = enc.Encode(call) // fails only if the drill has gone, which closes in too
		})
	})
	_, err := io.Copy(io.Discard, in)
	return err
}

func (j job) run(ctx context.Context, client *http.Client, report func(callReport)) {
	if !sleep(ctx, j.Delay) {
		return
	}
	var wg sync.WaitGroup
	for _, c := range j.Calls {
		if !sleep(ctx, j.Think) {
			break
		}
		wg.Go(func() {
			start := time.Now()
			var call callReport
			if header, err := j.ask(ctx, client, c.Prompt); err != nil {
				call.Error = err.Error()
			} else {
				call.Disclosed = header.Get("Weir-Degraded") == "fallback" && header.Get("Weir-Source") == backupTier
			}
			call.Took = time.Since(start)
			call.Wait = call.Took - c.Latency
			report(call)
		})
		if !j.Together {
			wg.Wait()
		}
	}
	wg.Wait()
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// endpoint returns where to send calls in dialect d.
func (b baseURLs) endpoint(d weirtest.Dialect) Endpoint {
	if d == weirtest.Messages {
		return Endpoint{URL: b.Anthropic}
	}
	return Endpoint{URL: strings.TrimSuffix(b.OpenAI, "/v1")}
}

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
