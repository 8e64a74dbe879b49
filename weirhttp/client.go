package weirhttp

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/internal/dialect/limit"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/words"
)

const (
	// defaultClientTimeout is how long Node's fetch, and so most clients, waits for headers.
	defaultClientTimeout = 5 * time.Minute
	// maxPingInterval is the longest that an open stream goes without a ping. It is
	// under the minute of silence that proxies commonly allow.
	maxPingInterval = 45 * time.Second
)

// client is what the program that called a model API is known to tolerate. The zero
// client is one that weir knows nothing about.
type client struct {
	// timeout is how long it waits for headers. Zero means unknown.
	timeout time.Duration
	// timeoutWith102 is how long it waits while it is sent "102 Processing". Zero
	// means that it must not be sent any: some clients take a 102 for the answer.
	timeoutWith102 time.Duration
	// announced is the timeout that the request itself names, if it does.
	announced time.Duration
	// maxRetryAfter is the longest Retry-After that it obeys. Zero means any.
	maxRetryAfter time.Duration
	// prefers503 says that it shows its user the message of a 503 but not that of a
	// 429, and retries a 503 for longer.
	prefers503 bool
	// noPings says that pings do it harm, and that it waits without them.
	noPings bool
}

// recogniseClient returns what is usual for the program that sent h.
func recogniseClient(h http.Header) client {
	agent, sdk := h.Get("User-Agent"), h.Get("X-Stainless-Lang")
	switch {
	case strings.HasPrefix(agent, "claude-cli/"):
		return client{timeout: defaultClientTimeout, maxRetryAfter: time.Minute}
	case strings.HasPrefix(agent, "codex"):
		return client{timeout: 12 * time.Minute, maxRetryAfter: 10 * time.Minute, prefers503: true}
	case strings.HasPrefix(agent, "GeminiCLI"):
		return client{timeout: time.Minute, timeoutWith102: policy.Forever, maxRetryAfter: 4 * time.Minute}
	case strings.HasPrefix(agent, "opencode/"):
		return client{timeout: defaultClientTimeout, maxRetryAfter: 10 * time.Minute}
	case strings.Contains(agent, "google-genai-sdk/") && strings.Contains(agent, "gl-go/"):
		return client{noPings: true} // Its Chat leaves a turn out of the history if a chunk is empty.
	case sdk == "js":
		return client{timeout: defaultClientTimeout, timeoutWith102: 10 * time.Minute, maxRetryAfter: time.Minute}
	case sdk != "":
		return client{timeout: 10 * time.Minute, maxRetryAfter: time.Minute}
	case strings.Contains(agent, "ai-sdk/"), agent == "node", agent == "undici":
		return client{timeout: defaultClientTimeout, timeoutWith102: policy.Forever, maxRetryAfter: time.Minute}
	}
	return client{}
}

// newClient returns what the sender of h tolerates. A configured timeout replaces the
// one that is usual for the client, but not a shorter one that the request announces.
func newClient(h http.Header, configured time.Duration) client {
	c := recogniseClient(h)
	if configured != 0 {
		c.timeout = configured
		if c.timeoutWith102 <= configured {
			c.timeoutWith102 = 0
		}
	}
	for _, name := range [...]string{"X-Stainless-Timeout", "X-Stainless-Read-Timeout", "X-Server-Timeout"} {
		announced := limit.ParseWait(h.Get(name), time.Time{})
		if announced == 0 {
			continue
		}
		c.announced = max(c.announced, announced)
		// A longer timeout is believed too, except from Node, whose fetch gives up by
		// itself whatever the SDK has been told.
		if configured == 0 && h.Get("X-Stainless-Lang") != "js" {
			c.timeout = announced
		}
		c.timeout = min(cmp.Or(c.timeout, announced), announced)
		if c.timeoutWith102 != 0 {
			c.timeoutWith102 = announced
		}
	}
	return c
}

// shortlyBefore leaves time for a response to reach the client before d is up.
func shortlyBefore(d time.Duration) time.Duration { return d - min(d/10, 15*time.Second) }

// openAfter returns how long a stream's headers can be held back.
func (c client) openAfter() time.Duration {
	return shortlyBefore(cmp.Or(c.timeout, defaultClientTimeout))
}

// pingInterval returns the longest gap between two pings, or two 102s.
func (c client) pingInterval() time.Duration { return min(c.openAfter(), maxPingInterval) }

// retryAfter returns the wait to ask of the client, in whole seconds. It may be less
// than wait. That costs the provider nothing, since the retry then waits in weir.
func (c client) retryAfter(wait time.Duration) time.Duration {
	wait = (wait + time.Second - 1).Truncate(time.Second)
	return min(wait, cmp.Or(c.maxRetryAfter, wait))
}

// progress is how a call is getting on while it has no answer. The call's goroutine
// writes it, and the timers that keep the client from timing out read it.
type progress struct {
	// caller never changes. It is nil unless the call came through ServeHTTP.
	caller *connection

	mu           sync.Mutex
	attempts     int
	waited       time.Duration // before the latest attempt
	waitingSince time.Time     // zero during an attempt
	wait         engine.Wait   // the latest
	lastError    string        // in the primary's own words
	current      *target       // of the attempt in flight, if there is one
	header       http.Header   // of that attempt's reply, if the primary has accepted a stream
	timer        *time.Timer   // runs call.checkTimeout
	finished     bool
}

func (p *progress) attemptStarted(t *target) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.attempts++
	p.current, p.waited, p.waitingSince = t, p.waitedLocked(), time.Time{}
}

func (p *progress) isFirstAttempt() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.attempts == 1
}

func (p *progress) streamAccepted(h http.Header) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.header = h
}

func (p *progress) attemptFailed(message string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current.primary == nil {
		p.lastError = message
	}
	p.current, p.header, p.waitingSince = nil, nil, time.Now()
}

func (p *progress) finish() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.finished = true
	if p.timer != nil {
		p.timer.Stop()
	}
}

// snapshot returns the call's cost so far, and a copy of the headers of the reply that is
// arriving, if there is one.
func (p *progress) snapshot() (engine.Report, http.Header) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return engine.Report{Attempts: p.attempts, Waited: p.waitedLocked()}, p.header.Clone()
}

func (p *progress) waitedLocked() time.Duration {
	if p.waitingSince.IsZero() {
		return p.waited
	}
	return p.waited + time.Since(p.waitingSince)
}

// onWait is called by the engine each time that the call begins to wait. It starts to
// watch the client's timeout, so a call that never waits needs no timer. A streamed
// call that can be pinged is looked after by its [streamWriter] instead.
func (c *call) onWait(w engine.Wait) {
	p := &c.progress
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wait = w
	limit, _ := c.refuseAfter()
	switch elapsed := time.Since(c.start); {
	case limit == policy.Forever || c.canPing():
	case p.timer == nil:
		p.timer = time.AfterFunc(min(c.client.pingInterval(), limit)-elapsed, c.checkTimeout)
	case elapsed >= limit:
		p.timer.Reset(0) // The time ran out during an attempt, which has now failed.
	}
}

// sends102 reports whether "102 Processing" will keep the client waiting for longer.
func (c *call) sends102() bool {
	return c.progress.caller != nil && c.client.timeoutWith102 > c.client.timeout && c.target.req.ProtoAtLeast(1, 1)
}

// canPing reports whether the call is a stream that can be opened early and kept alive.
func (c *call) canPing() bool {
	return c.wantsStream() && c.target.Events.Ping() != "" && !c.client.noPings
}

// refuseAfter returns how long the call can go without an answer, and why no longer.
func (c *call) refuseAfter() (limit time.Duration, why error) {
	limit = policy.Forever
	if timeout := c.client.timeout; timeout != 0 {
		if c.sends102() {
			timeout = c.client.timeoutWith102
		}
		limit, why = shortlyBefore(timeout), clientTimeoutError{timeout}
	}
	if until := c.target.signedUntil; !until.IsZero() && until.Sub(c.start) < limit {
		return until.Sub(c.start), errStaleSignature
	}
	return limit, why
}

// clientTimeoutError says that a client is about to give up.
type clientTimeoutError struct{ timeout time.Duration }

func (e clientTimeoutError) Error() string {
	return fmt.Sprintf("the client's own timeout of %s is about to run out; raise it in the client to wait for longer", words.ExactDuration(e.timeout))
}

// sentAwayError is a refusal for the client's sake: weir itself would have waited longer.
type sentAwayError struct {
	refusal *engine.Refusal
	why     error
}

func (e *sentAwayError) Error() string {
	return e.refusal.Error() + ". The wait ended because " + e.why.Error() + "."
}

func (e *sentAwayError) Unwrap() error { return e.refusal }

// sentAway returns the error that ends the call's wait. It must be called with
// c.progress.mu held, or once the call has finished.
func (c *call) sentAway(why error) error {
	p := &c.progress
	retryAfter := max(time.Until(p.wait.Until), time.Second)
	if errors.Is(why, errStaleSignature) {
		retryAfter = time.Second // The rest of the wait can be spent in weir.
	}
	return &sentAwayError{why: why, refusal: &engine.Refusal{
		Code: engine.WaitExceeded, Dependency: c.target.name(), Reason: p.wait.Reason, RetryAfter: retryAfter, Message: p.lastError,
	}}
}

// checkTimeout sends a 102 if that helps, and refuses the call when its client is about
// to give up, since a refusal can say why and when to come back. An attempt in flight
// is left to finish, as it would be without weir.
func (c *call) checkTimeout() {
	p := &c.progress
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.finished {
		return
	}
	next := c.client.pingInterval()
	limit, why := c.refuseAfter()
	if left := limit - time.Since(c.start); left > 0 {
		next = min(next, left)
	} else if !p.waitingSince.IsZero() {
		c.cancel(c.sentAway(why))
		return
	}
	if c.sends102() {
		_ = c.progress.caller.writeInterim(http.StatusProcessing, nil) // It cannot fail.
	}
	p.timer.Reset(next)
}
