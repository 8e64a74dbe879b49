package weir_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
)

func TestProgramHearsOfAnAlarmByHookLoggerAndStatus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		heard := make(chan weir.Event, 10)
		w, err := weir.Open(weir.Options{
			State: t.TempDir(), Logger: slog.New(slog.NewJSONHandler(&log, nil)),
			Alarms: weir.Alarms{OpenFor: time.Minute}, OnEvent: func(e weir.Event) { heard <- e },
		})
		if err != nil {
			t.Fatal(err)
		}
		defer w.Close()
		d := w.Dependency("rates", weir.Policy{})
		for range 5 {
			_, _ = weir.Do(t.Context(), d, func(context.Context) (int, error) { return 0, errors.New("private words") })
		}

		if trip, alarm := <-heard, <-heard; trip.Kind != weir.EventTrip || alarm.Kind != weir.EventAlarm || alarm.Time.Sub(trip.Time) < time.Minute {
			t.Errorf("heard %+v and %+v", trip, alarm)
		}
		if st := w.StatusSince(time.Hour); len(st.Alarms) != 1 || st.Dependencies[0].History[0].FailedCalls != 5 {
			t.Errorf("%+v", st)
		}
		stored, _ := json.Marshal(w.Events())
		w.Close()
		if got := log.String() + string(stored); !strings.Contains(got, `"level":"WARN","msg":"rates is down`) || strings.Contains(got, "private") {
			t.Error(got)
		}
	})
}

func TestSenselessAlarmsAreRefusedWithoutQuotingTheWebhook(t *testing.T) {
	for cause, alarms := range map[string]weir.Alarms{
		"OpenFor": {OpenFor: -1}, "ErrorRate": {ErrorRate: 25}, "Webhook": {Webhook: "hooks.example/hush"}, "Command": {Command: []string{""}},
	} {
		if _, err := weir.Open(weir.Options{State: t.TempDir(), Alarms: alarms}); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: %v", cause, err)
		}
	}
}

func TestStatusListsHoldsWaitingCallsAndTheTiersThatAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := open(t, t.TempDir())
		held := w.Dependency("held", weir.Policy{WhenOpen: weir.Wait})
		if _, err := w.Trip("held", 20*time.Second); err != nil {
			t.Fatal(err)
		}
		ends := time.Now().Add(20 * time.Second)
		if _, err := weir.First(t.Context(), weir.From(held, returns(1, nil)), weir.Local("table", returns(2, nil))); err != nil {
			t.Fatal(err)
		}
		var call sync.WaitGroup
		defer call.Wait()
		call.Go(func() { _, _ = weir.Do(as("patient"), held, returns(1, nil)) })
		time.Sleep(5 * time.Second)

		st := w.Status()
		if h := st.Holds; len(h) != 1 || h[0].Pattern != "held" || !h[0].Until.Equal(ends) {
			t.Errorf("holds: %+v", h)
		}
		if got := st.Waiting; len(got) != 1 || got[0].Agent != "patient" || got[0].Dependency != "held" {
			t.Errorf("waiting: %+v", got)
		}
		if d := st.Dependencies[0]; d.Circuit != "open" || d.Reason != "a hold to be lifted" || !maps.Equal(d.FallbackTiers, map[string]uint64{"table": 1}) {
			t.Errorf("%+v", d)
		}
		if w.Reset("held"); len(w.Status().Holds) != 0 {
			t.Errorf("after a reset, holds: %+v", w.Status().Holds)
		}
	})
}
