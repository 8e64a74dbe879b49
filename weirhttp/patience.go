package weirhttp

import (
	"net/http"
	"time"

	"github.com/weir/weir/internal/engine"
)

// noteWait hears from the engine that the call waits. Only then does a caller
// whose answer is not a stream need looking after.
func (c *call) noteWait(w engine.Wait) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wait = w
	if c.client.patience == 0 || c.target.Events != nil {
		return
	}
	next := min(c.client.quiet(), c.patience()) - time.Since(c.start)
	switch {
	case c.timer == nil:
		c.timer = time.AfterFunc(next, c.keepWaiting)
	case time.Since(c.start) >= c.patience():
		c.timer.Reset(0)
	}
}

// prods reports whether 102s will keep the caller waiting.
func (c *call) prods() bool {
	return c.served != nil && c.client.prodded > c.client.patience && c.target.req.ProtoAtLeast(1, 1)
}

// patience returns how long the call can go without an answer.
func (c *call) patience() time.Duration {
	if c.prods() {
		return shortlyBefore(c.client.prodded)
	}
	return shortlyBefore(c.client.patience)
}

// keepWaiting sends a 102 if that helps, and refuses the call when its caller is
// about to give up: a refusal says why, and when to come back. An attempt in
// flight is left to finish, as it would be without weir.
func (c *call) keepWaiting() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.over {
		return
	}
	next := c.client.quiet()
	if left := c.patience() - time.Since(c.start); left > 0 {
		next = min(next, left)
	} else if !c.idleFrom.IsZero() {
		c.cancel(&engine.Refusal{
			Code: engine.WaitExceeded, Dependency: c.target.name(), Reason: c.wait.Reason,
			RetryAfter: max(time.Until(c.wait.Until), time.Second), Message: c.heard,
		})
		return
	}
	if c.prods() {
		_ = c.served.inform(http.StatusProcessing, nil) // a caller that has gone ends the context
	}
	c.timer.Reset(next)
}
