package watch

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/queue"
	"github.com/weir/weir/internal/policy/record"
	"github.com/weir/weir/internal/state"
)

// inbox is a destination that refuses everything until a time.
type inbox struct {
	opens time.Time

	mu    sync.Mutex
	tries int
	got   []string
}

// GoString keeps its name the same while its contents change.
func (*inbox) GoString() string { return "inbox" }

func (in *inbox) send(ctx context.Context, e *Event) (bool, error) {
	time.Sleep(time.Second)
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.tries++; time.Now().Before(in.opens) {
		return true, errors.New("shut")
	}
	in.got = append(in.got, e.Text)
	return false, ctx.Err()
}

func (in *inbox) expect(t *testing.T, want ...string) {
	t.Helper()
	in.mu.Lock()
	defer in.mu.Unlock()
	if !slices.Equal(in.got, want) {
		t.Errorf("got %q in %d tries, want %q", in.got, in.tries, want)
	}
}

// process starts a Monitor on dir, with to as its destination if that is not nil.
func process(t *testing.T, dir string, a Alarms, to *inbox) (w *Monitor, exit func()) {
	quiet := slog.New(slog.DiscardHandler)
	store := state.OpenFile(dir, quiet)
	w = newMonitor(store, Options{Alarms: a, Logger: quiet})
	if to != nil {
		w.notifiers = []*notifier{w.newNotifier(to)}
	}
	w.evaluator = runEvery(w.every, w.evaluate)
	exit = sync.OnceFunc(func() { w.Close(true); store.Close() })
	t.Cleanup(exit)
	return w, exit
}

func TestAlarmOfAProcessWithNoDestinationIsDeliveredOnceByThoseWithOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, in := t.TempDir(), &inbox{}
		for range 4 {
			process(t, dir, Alarms{Trips: policy.Off}, in)
		}
		bare, _ := process(t, dir, Alarms{}, nil)
		bare.Record(Event{Kind: Trip, Text: "no alarm"})
		bare.Record(Event{Kind: Raised, Alarm: "open", Text: "raised"})
		bare.Record(Event{Kind: Raised, Alarm: "trips", Text: "turned off"})
		bare.Record(Event{Kind: Cleared, Alarm: "open", Text: "cleared"})
		time.Sleep(time.Minute)
		process(t, dir, Alarms{Trips: policy.Off}, in)
		time.Sleep(time.Minute)
		in.expect(t, "raised", "cleared")
	})
}

func TestAlarmThatOneProcessHasTurnedOffIsStillDeliveredByAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, in := t.TempDir(), &inbox{}
		noTrips, _ := process(t, dir, Alarms{Trips: policy.Off}, in)
		process(t, dir, Alarms{OpenFor: policy.Forever}, in)
		for _, name := range []string{"trips", "open", "spent"} {
			noTrips.Record(Event{Kind: Raised, Alarm: name, Text: name})
		}
		time.Sleep(time.Minute)
		in.expect(t, "open", "spent", "trips")
	})
}

func TestOnlyAProcessWithNoSettingsForAlarmsDefersToOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		process(t, dir, Alarms{Trips: policy.Off}, nil)
		bare, _ := process(t, dir, Alarms{}, nil)
		caller, _ := process(t, dir, Alarms{Command: []string{"page-me"}}, nil)
		time.Sleep(time.Minute)
		if !bare.defersToOthers() || caller.defersToOthers() {
			t.Errorf("with no settings it defers: %v; with a destination: %v", bare.defersToOthers(), caller.defersToOthers())
		}
	})
}

func TestFailedDeliveryIsRetriedInOrderByALaterProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, in := t.TempDir(), &inbox{opens: time.Now().Add(10 * time.Minute)}
		first, exit := process(t, dir, Alarms{}, in)
		first.Record(Event{Kind: Raised, Alarm: "open", Text: "raised"})
		first.Record(Event{Kind: Cleared, Alarm: "open", Text: "cleared"})
		time.Sleep(time.Minute)
		exit()
		for range 4 {
			process(t, dir, Alarms{}, in)
		}
		time.Sleep(20 * time.Minute)
		if in.expect(t, "raised", "cleared"); in.tries > 20 {
			t.Errorf("%d tries", in.tries)
		}
	})
}

func TestProcessThatLivesForAMomentRaisesAndDeliversBeforeItGoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := &inbox{}
		w, exit := process(t, t.TempDir(), Alarms{}, in)
		p := policy.ForModels()
		state.NewReplica(w.store, w.store.Cell(state.ID{Upstream: "up"})).Update(func(r *record.Record, now policy.Instant) {
			call, me := &policy.Call{ID: 1}, &queue.Entry{Process: 1}
			ticket, _ := r.Admit(&p, call, me, now)
			r.Settle(&p, call, &ticket, &policy.Result{Outcome: policy.Spent, Status: 429, Hint: 6 * time.Hour}, me, 0, now)
		})
		w.Record(Event{Kind: Trip})
		exit()
		in.expect(t, "up has no credit or quota left: it is due back in 6h (status 429)")
	})
}

func TestWebhookIsRetriedOnlyWhereThatCouldHelpAndIsNeverQuoted(t *testing.T) {
	status := make(chan int, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(<-status)
	}))
	defer server.Close()
	hook := webhook(server.URL + "/hush")
	for code, want := range map[int]bool{204: false, 307: false, 404: false, 429: true, 503: true} {
		status <- code
		if again, err := hook.send(t.Context(), &Event{}); again != want || (err == nil) != (code == 204) {
			t.Errorf("%d: again %v, %v", code, again, err)
		}
	}
	server.Close()
	if again, err := hook.send(t.Context(), &Event{}); !again || err == nil || strings.Contains(err.Error(), "hush") {
		t.Errorf("with nobody there: again %v, %v", again, err)
	}
}

func TestAnyEventFitsTheLogAndIsPrintable(t *testing.T) {
	long := strings.Repeat("<\x00\xff\"", 2000)
	e := Event{Text: long, Dependency: long, Agent: long, Tier: long, Skipped: slices.Repeat([]Skip{{long, long}}, 100)}
	if data := e.encode(); len(data) > state.MaxEntry || bytes.Contains(data, []byte(`\u0000`)) || !strings.HasPrefix(e.Text, "<\ufffd") {
		t.Errorf("%d bytes: %s", len(data), data)
	}
}
