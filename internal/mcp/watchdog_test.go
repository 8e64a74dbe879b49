package mcp

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/tidwall/gjson"
)

// watched is a connection with a watchdog, on a simulated clock.
type watched struct {
	*testing.T
	conn   *connection
	server *peer
	began  time.Time
}

const toolTimeout = 10 * time.Minute

func watch(t *testing.T, test func(*watched)) {
	synctest.Test(t, func(t *testing.T) {
		conn, in, out := pipeConnection(t)
		test(&watched{t, conn, newPeer(t, in, out), time.Now()})
	})
}

// call calls the tool named after effect, and gives up after patience.
func (w *watched) call(effect Effect, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(w.Context(), patience)
	defer cancel()
	limit := timeout{after: toolTimeout}
	_, err := w.conn.do(ctx, &exchange{
		Request: &jsonrpc.Request{ID: newID(), Method: methodCallTool}, timeouts: timeouts{limit, limit}, tool: string(effect), effect: effect,
	})
	return err
}

// serveInTurn handles one message at a time, and takes so long over each tool call.
func (w *watched) serveInTurn(work time.Duration) {
	for line := range w.server.lines {
		request := gjson.Parse(line)
		if request.Get("method").Str == methodCallTool {
			time.Sleep(work)
		}
		if request.Get("id").Exists() {
			w.server.reply(request, "{}")
		}
	}
}

// wantEnd waits for the watchdog to end the connection, which must be between from and to.
func (w *watched) wantEnd(from, to time.Duration) {
	w.Helper()
	sleep(w.conn.ctx, to)
	if at := time.Since(w.began); !errors.Is(context.Cause(w.conn.ctx), errHung) || at < from || at > to {
		w.Errorf("after %v the connection's error is %v; want a hang found between %v and %v", at, context.Cause(w.conn.ctx), from, to)
	}
}

func TestServerThatTakesOneCallAtATimeIsNotTakenForHung(t *testing.T) {
	for _, effect := range []Effect{ReadOnly, Write} {
		for _, work := range []time.Duration{4 * time.Second, 2 * time.Minute, 9 * time.Minute} {
			watch(t, func(w *watched) {
				go w.serveInTurn(work)
				var calls sync.WaitGroup
				for range 10 {
					calls.Go(func() { equal(w.T, "error", w.call(effect, 24*time.Hour), nil) })
					synctest.Wait()
				}
				calls.Wait()
				equal(w.T, "time", time.Since(w.began), 10*work)
			})
		}
	}
}

func TestServerThatStopsAnsweringPingsDuringAReadIsEnded(t *testing.T) {
	watch(t, func(w *watched) {
		go func() {
			w.server.expect(methodCallTool)
			for range 4 {
				w.server.answer("{}", methodPing)
			}
		}()
		equal(t, "error", w.call(ReadOnly, time.Hour), errHung)
		w.wantEnd(4*pingEvery+pingTimeout, 4*pingEvery+time.Minute)
	})
}

// timedCopier makes copies of a server on which any read takes so long, and counts them.
type timedCopier struct {
	work   time.Duration
	copies atomic.Int32
}

func (*timedCopier) isOverdue(*exchange) bool { return true }

func (c *timedCopier) answersOnCopy(ctx context.Context, _ *exchange) bool {
	c.copies.Add(1)
	return sleep(ctx, c.work)
}

func (w *watched) copyTakes(work time.Duration) (copies *atomic.Int32) {
	c := &timedCopier{work: work}
	w.conn.copier = c
	return &c.copies
}

func TestServerThatNeverAnsweredAPingIsEndedOnceItsCopyAnswers(t *testing.T) {
	watch(t, func(w *watched) {
		w.copyTakes(time.Second)
		equal(t, "error", w.call(ReadOnly, time.Hour), errHung)
		w.wantEnd(pingEvery+pingTimeout, time.Minute)
	})
}

func TestSlowReadIsTriedOnOneCopyAndIsNoSlowerForIt(t *testing.T) {
	watch(t, func(w *watched) {
		const work = 2 * time.Minute
		copies := w.copyTakes(work)
		go w.serveInTurn(work)
		for range 3 {
			equal(t, "error", w.call(ReadOnly, time.Hour), nil)
		}
		equal(t, "time", time.Since(w.began), 3*work)
		equal(t, "copies", copies.Load(), 1)
	})
}

func TestServerThatMayHoldStateIsNotJudgedByACopy(t *testing.T) {
	watch(t, func(w *watched) {
		copies := w.copyTakes(time.Second)
		go w.serveInTurn(2 * time.Minute)
		equal(t, "the write's error", w.call(Write, time.Hour), nil)
		equal(t, "the read's error", w.call(ReadOnly, time.Hour), nil)
		equal(t, "copies", copies.Load(), 0)
	})
}

func TestHungServerIsEndedOnceItsCallerGivesUp(t *testing.T) {
	for _, patience := range []time.Duration{5 * time.Second, time.Minute} {
		watch(t, func(w *watched) {
			equal(t, "error", w.call(ReadOnly, patience), context.DeadlineExceeded)
			w.wantEnd(max(patience, pingTimeout), max(patience, pingEvery+pingTimeout)+pingEvery)
		})
	}
}

func TestLaterCallsDoNotKeepAHungServer(t *testing.T) {
	for effect, by := range map[Effect]time.Duration{ReadOnly: 2 * time.Minute, Write: spareWritesFor + 3*time.Minute} {
		watch(t, func(w *watched) {
			for w.conn.ctx.Err() == nil && time.Since(w.began) < by {
				_ = w.call(effect, time.Minute) // It can only fail.
			}
			w.wantEnd(time.Minute, by)
		})
	}
}

func TestUnansweredWriteSparesItsServerForAWhile(t *testing.T) {
	watch(t, func(w *watched) {
		equal(t, "error", w.call(Write, time.Minute), context.DeadlineExceeded)
		w.wantEnd(time.Minute+spareWritesFor, 2*time.Minute+spareWritesFor)
	})
}

func TestWriteThatIsAnsweredLateSparesItsServerNoLonger(t *testing.T) {
	watch(t, func(w *watched) {
		equal(t, "error", w.call(Write, time.Second), context.DeadlineExceeded)
		w.server.answer("{}", methodCallTool)
		synctest.Wait()
		equal(t, "error", w.call(ReadOnly, time.Second), context.DeadlineExceeded)
		w.wantEnd(pingTimeout, time.Minute)
	})
}

func TestIdleServerIsNotPinged(t *testing.T) {
	watch(t, func(w *watched) {
		go w.server.answer("{}", methodCallTool)
		equal(t, "error", w.call(Write, time.Second), nil)
		time.Sleep(time.Hour)
		equal(t, "messages", len(w.server.lines), 0)
	})
}
