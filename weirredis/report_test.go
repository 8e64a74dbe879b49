package weirredis

import (
	"testing"

	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/internal/testkit/storetest"
)

func TestUnchangedReportIsRenewedWithAnExchangeOrElseAlone(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, redistest.Options{}).Client()
	a := newUnsubscribed(client, 1)
	p := a.cell.process
	wasSent := func() bool { return client.Del(t.Context(), p.key("reports")).Val() == 1 }

	if p.SetReport([]byte("waiting")); !wasSent() {
		t.Error("a new report was not sent at once")
	}
	if p.SetReport([]byte("waiting")); wasSent() {
		t.Error("the same report had a round trip of its own")
	}
	if a.read(t); !wasSent() {
		t.Error("an exchange did not take the report along")
	}
	if a.read(t); wasSent() {
		t.Error("a report was renewed that had not been set again")
	}
	p.report.due.Run = p.sendReportAlone
	p.SetReport([]byte("waiting"))
	storetest.Eventually(t, "with no exchange, the report is renewed alone", wasSent)
}
