package weirhttp

import (
	"context"

	"github.com/weir/weir/internal/engine"
)

// mayHedge reports whether two copies of t may be under way at once. An attempt at a
// live stream returns at its first content, so one that has not returned has given none.
// A caller's own signature may go stale before a hedge would leave.
func (t *target) mayHedge() bool {
	return t.Events != nil && t.route.upstream.Stream == Live && t.repeatable && !t.Stateful && t.upload == nil && t.signedUntil.IsZero()
}

// hedgedAttempt is [target.attempt], with a second copy if the first seems to hang.
func (t *target) hedgedAttempt(ctx context.Context, turn *engine.Attempt, p *progress) reply {
	if !t.mayHedge() {
		return t.attempt(ctx, turn, p)
	}
	return engine.Hedged(ctx, turn, func(ctx context.Context, turn *engine.Attempt) (reply, engine.Reply) {
		r := t.attempt(ctx, turn, p)
		return r, r.Reply
	}, func(r reply) { r.close() })
}
