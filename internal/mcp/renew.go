package mcp

import (
	"context"
	"errors"
	"time"
)

// renewSession finds out whether an HTTP server that has answered on conn with an error
// status has lost the session. If so, it replaces conn and returns true.
//
// The protocol says 404 for a session that is gone, but servers use any status, the 503
// of an outage included. A session may hold the user's work, so an outage must not cost
// it. It is given up only when the server accepts a new one and still refuses the old.
func (b *backend) renewSession(ctx context.Context, conn *connection) bool {
	if conn.transport.SessionID() == "" {
		return false
	}
	b.renewing.Lock()
	defer b.renewing.Unlock()
	if conn.ctx.Err() != nil { // Another request has renewed it meanwhile.
		return true
	}
	// A server that is down is not asked again for each of the calls that it fails.
	if time.Since(b.refusedAt) < gracePeriod || !refusesPing(conn) {
		return false
	}
	fresh, err := b.connect(ctx)
	if err != nil {
		return false
	}
	giveUp := time.AfterFunc(shortTimeout, func() { fresh.end(nil) })
	if err = b.role.setUp(fresh); !giveUp.Stop() || err != nil {
		b.refusedAt = time.Now()
	} else if refusesPing(conn) { // The outage may have ended just after the first ping.
		b.successor.Store(fresh)
		conn.end(errSessionEnded)
		return true
	}
	fresh.end(nil)
	if fresh.answered.Load() {
		b.role.onEnd(fresh)
	}
	go fresh.transport.Close()
	return false
}

// refusesPing reports whether a ping on conn gets an HTTP error status.
func refusesPing(conn *connection) bool {
	_, err := conn.query(conn.ctx, methodPing, nil, timeout{after: shortTimeout})
	_, refused := errors.AsType[*statusError](err)
	return refused || conn.ctx.Err() != nil
}
