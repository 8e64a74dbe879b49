package drill

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"time"
)

// AgentCommand is the hidden subcommand of `weir drill` that runs [Agent].
const AgentCommand = "agent"

// A greeting is an agent's first line: the Anthropic and OpenAI base URLs that
// it was started with, which under `weir run` are its gateway's.
type greeting struct{ Anthropic, OpenAI string }

// An outcome is the line that an agent writes as each call ends.
type outcome struct {
	Error     string        // empty if the call was answered
	Disclosed bool          // the answer said that it came from the fallback
	Took      time.Duration // retries included
	Wait      time.Duration // Took, less the provider's own latency
}

// Agent is the life of one process of a swarm. It greets, reads its job, waits
// for the signal to begin and then reports on each call, all in lines of JSON.
// It returns when in is closed, so it cannot outlive the drill, and until then
// other agents can share its gateway.
func Agent(ctx context.Context, in io.Reader, out io.Writer) error {
	dec, enc := json.NewDecoder(in), json.NewEncoder(out)
	if err := enc.Encode(greeting{os.Getenv("ANTHROPIC_BASE_URL"), os.Getenv("OPENAI_BASE_URL")}); err != nil {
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
		j.run(ctx, &http.Client{Transport: &http.Transport{}}, func(o outcome) {
			mu.Lock()
			defer mu.Unlock()
			_ = enc.Encode(o) // fails only if the drill has gone, which closes in too
		})
	})
	_, err := io.Copy(io.Discard, in)
	return err
}

func (j job) run(ctx context.Context, client *http.Client, report func(outcome)) {
	var wg sync.WaitGroup
	for _, c := range j.Calls {
		if !sleep(ctx, j.Think) {
			break
		}
		wg.Go(func() {
			start := time.Now()
			var o outcome
			if header, err := j.ask(ctx, client, c.Prompt); err != nil {
				o.Error = err.Error()
			} else {
				o.Disclosed = header.Get("Weir-Degraded") == "fallback" && header.Get("Weir-Source") == backupTier
			}
			o.Took = time.Since(start)
			o.Wait = o.Took - c.Latency
			report(o)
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
