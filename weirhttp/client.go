package weirhttp

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/weir/weir/internal/dialect/hint"
	"github.com/weir/weir/internal/policy"
)

const (
	// usualPatience is how long Node's fetch, and so most clients, waits for headers.
	usualPatience = 5 * time.Minute
	// longestQuiet is the longest that an open stream goes without a ping. It is
	// under the minute that proxies commonly allow.
	longestQuiet = 45 * time.Second
)

// client is what a caller of a model API is known to tolerate.
type client struct {
	// patience is how long it waits for headers. Zero means unknown.
	patience time.Duration
	// prodded is how long it waits while it is sent 102s. Zero means that they
	// are of no use, or worse: some clients take a 102 for the answer.
	prodded time.Duration
	// ceiling is the longest advice to wait that it follows. Zero means any.
	ceiling time.Duration
	// hides429 says that it shows the person a 503's message but not a 429's,
	// and retries a 503 for longer.
	hides429 bool
	// pingless says that pings do it harm, and that it waits without them.
	pingless bool
}

// recogniseClient judges a caller by its headers.
func recogniseClient(h http.Header) client {
	agent, sdk := h.Get("User-Agent"), h.Get("X-Stainless-Lang")
	switch {
	case strings.HasPrefix(agent, "claude-cli/"):
		return client{patience: usualPatience, ceiling: time.Minute}
	case strings.HasPrefix(agent, "codex"):
		return client{patience: 12 * time.Minute, ceiling: 10 * time.Minute, hides429: true}
	case strings.HasPrefix(agent, "GeminiCLI"):
		return client{patience: time.Minute, prodded: policy.Forever, ceiling: 4 * time.Minute}
	case strings.HasPrefix(agent, "opencode/"):
		return client{patience: usualPatience, ceiling: 10 * time.Minute}
	case strings.Contains(agent, "google-genai-sdk/") && strings.Contains(agent, "gl-go/"):
		return client{pingless: true} // its Chat leaves a turn with an empty chunk out of the history
	case sdk == "js":
		return client{patience: usualPatience, prodded: 10 * time.Minute, ceiling: time.Minute}
	case sdk != "":
		return client{patience: 10 * time.Minute, ceiling: time.Minute}
	case strings.Contains(agent, "ai-sdk/"), agent == "node", agent == "undici":
		return client{patience: usualPatience, prodded: policy.Forever, ceiling: time.Minute}
	}
	return client{}
}

// judgeClient returns what the sender of h tolerates. A patience other than
// zero replaces what is usual for it, but not a timeout that it announces.
func judgeClient(h http.Header, patience time.Duration) client {
	c := recogniseClient(h)
	if patience != 0 {
		c.patience = patience
		if c.prodded <= patience {
			c.prodded = 0
		}
	}
	for _, name := range [...]string{"X-Stainless-Timeout", "X-Stainless-Read-Timeout", "X-Server-Timeout"} {
		timeout := hint.Parse(h.Get(name), time.Time{})
		if timeout == 0 {
			continue
		}
		if patience == 0 && h.Get("X-Stainless-Lang") != "js" {
			c.patience = timeout // only Node has a shorter limit beneath the SDK's
		}
		c.patience = min(cmp.Or(c.patience, timeout), timeout)
		if c.prodded != 0 {
			c.prodded = timeout
		}
	}
	return c
}

// shortlyBefore leaves time for an answer to arrive before d is up.
func shortlyBefore(d time.Duration) time.Duration { return d - min(d/10, 15*time.Second) }

// hold returns how long a stream's headers can be held back.
func (c client) hold() time.Duration { return shortlyBefore(cmp.Or(c.patience, usualPatience)) }

// quiet returns the longest gap between signs of life.
func (c client) quiet() time.Duration { return min(c.hold(), longestQuiet) }

// advise returns the wait to ask of the client, in whole seconds. Coming back
// early costs the provider nothing, since the call then waits in weir.
func (c client) advise(wait time.Duration) time.Duration {
	wait = (wait + time.Second - 1).Truncate(time.Second)
	return min(wait, cmp.Or(c.ceiling, wait))
}
