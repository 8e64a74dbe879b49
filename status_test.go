package weir_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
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
