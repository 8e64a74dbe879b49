package watch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
)

const (
	// sendTimeout bounds one delivery.
	sendTimeout = 10 * time.Second
	// staleAfter is the age at which an alarm that was never delivered is dropped.
	staleAfter = time.Hour
)

// cursors holds, for each kind of alarm, how much of the event log has been
// delivered to a destination. With a single cursor, a process that has turned one
// kind off would move it past alarms that other processes want delivered.
type cursors [alarmKinds]state.Cursor

var _ [state.NumWords - 1 - alarmKinds]struct{} // The lease and the cursors must fit in a row.

func cursorWord(kind int) state.Word { return leaseWord + 1 + state.Word(kind) }

func cursorsOf(row state.CounterSet) (p cursors) {
	for kind := range p {
		p[kind] = state.Cursor(row.Word(cursorWord(kind)))
	}
	return p
}

// A destination is somewhere that alarms are sent.
type destination interface {
	// send returns why it failed, without secrets, and whether to try again.
	send(ctx context.Context, e *Event) (again bool, err error)
}

// notifier delivers alarms from the event log to one destination. All the processes
// that have that destination share its cursors, and deliver under a leader lease. So
// an alarm arrives once and in order, whichever process raised it.
type notifier struct {
	*Monitor
	to     destination
	job    string // the name of its row in state.Leases
	ctx    context.Context
	cancel func()
	loop   *periodic
}

func (m *Monitor) newNotifier(to destination) *notifier {
	n := &notifier{Monitor: m, to: to, job: "deliver " + digest(to)}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.loop = runEvery(m.every, n.deliverPending)
	return n
}

// close stops n, after one last try at what is waiting if finish is set.
func (n *notifier) close(finish bool) {
	defer n.cancel()
	defer time.AfterFunc(exitTimeout, n.cancel).Stop()
	if n.loop.stop(); finish {
		n.deliverPending()
	}
}

// deliverPending delivers the alarms that are waiting, unless another process holds
// the lease.
func (n *notifier) deliverPending() {
	row := n.store.CounterSet(state.Leases, n.job)
	for n.ctx.Err() == nil {
		delivered := cursorsOf(row)
		e, next := n.pending(delivered)
		if e == nil {
			n.advance(row, next)
			return
		}
		mine, ok := acquireLease(row, n.store.Now(), sendTimeout*3/2)
		if !ok {
			return
		}
		var backoff time.Duration
		if cursorsOf(row) == delivered { // Otherwise another process may have just delivered it.
			if backoff = n.deliver(e); backoff == 0 {
				n.advance(row, next)
			}
		}
		// Release the lease, or after a failure keep it as a backoff for all processes.
		row.SwapWord(leaseWord, mine, uint64(n.store.Now().Add(backoff)))
	}
}

// pending returns the first event that n should deliver, if there is one, and the
// cursor after all that it has read.
func (n *notifier) pending(delivered cursors) (*Event, state.Cursor) {
	cursor := delivered[stateKind]
	for kind := range delivered {
		if n.alarms.wants(kind) {
			cursor = min(cursor, delivered[kind])
		}
	}
	fresh := n.store.Seek(state.EventLog, n.store.Now().Add(-staleAfter))
	for _, entry := range n.store.Entries(state.EventLog, max(cursor, fresh)) {
		cursor = entry.Next
		e, ok := decodeEvent(entry)
		if kind := kindOf(e.Alarm); ok && e.Alarm != "" && n.alarms.wants(kind) && cursor > delivered[kind] {
			return &e, cursor
		}
	}
	return nil, cursor
}

// advance moves the cursor of each kind that n delivers up to next.
func (n *notifier) advance(row state.CounterSet, next state.Cursor) {
	for kind := range alarmKinds {
		if !n.alarms.wants(kind) {
			continue
		}
		// A swap is tried again only if another process has moved the cursor meanwhile.
		for word, tried := cursorWord(kind), uint64(next); ; {
			from := row.Word(word)
			if from >= uint64(next) || from == tried || row.SwapWord(word, from, uint64(next)) {
				break
			}
			tried = from
		}
	}
}

// deliver returns how long to wait before trying again, or zero if e is done with.
func (n *notifier) deliver(e *Event) time.Duration {
	ctx, cancel := context.WithTimeout(n.ctx, sendTimeout)
	defer cancel()
	again, err := n.to.send(ctx, e)
	if err == nil {
		return 0
	}
	n.log.Warn("an alarm could not be delivered", "cause", err, "retrying", again)
	if !again {
		return 0
	}
	age := n.store.Now().Sub(policy.Instant(e.Time.UnixNano()))
	return min(max(age/2, n.every), longestLease/2)
}

// message is e's text for someone who has no other context.
func message(e *Event) string {
	if e.Kind == Cleared {
		return "weir all clear: " + e.Text
	}
	return "weir alarm: " + e.Text
}

// payload is the JSON that a destination gets: e, with the given text.
func payload(e Event, text string) *bytes.Reader {
	e.Text = text
	data, _ := json.Marshal(e) // Strings always encode.
	return bytes.NewReader(append(data, '\n'))
}

// webhook is a URL. Its path and query are secrets, so no error may quote them.
type webhook string

func (w webhook) send(ctx context.Context, e *Event) (again bool, err error) {
	// Slack takes a name such as <!channel> for markup, and these escapes for text.
	text := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(message(e))
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, string(w), payload(*e, text))
	if err != nil {
		return false, errors.New("the webhook is not a URL")
	}
	req.Header.Set("Content-Type", "application/json")
	req.Close = true
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	resp, err := client.Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	if err != nil {
		return true, fmt.Errorf("webhook: %w", err)
	}
	resp.Body.Close()
	if status := resp.StatusCode; status >= http.StatusMultipleChoices {
		again = status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
		return again, fmt.Errorf("the webhook answered %d", status)
	}
	return false, nil
}

// command is a program and its arguments, to which nothing is ever added.
type command []string

// send never asks for another try, since a command that failed may have done its work.
func (c command) send(ctx context.Context, e *Event) (again bool, err error) {
	cmd := exec.CommandContext(ctx, c[0], c[1:]...)
	cmd.Stdin, cmd.WaitDelay = payload(*e, message(e)), time.Second
	cmd.Env = append(os.Environ(),
		"WEIR_ALARM="+e.Alarm, "WEIR_ALARM_KIND="+string(e.Kind),
		"WEIR_ALARM_DEPENDENCY="+e.Dependency, "WEIR_ALARM_TEXT="+message(e))
	if err := cmd.Run(); err != nil {
		return false, fmt.Errorf("%s: %w", c[0], err)
	}
	return false, nil
}
