package weirredis

import (
	"log/slog"
	"testing"
	"time"

	"github.com/weir/weir/internal/testkit/redistest"
)

func TestMachinesWhoseClocksDifferGoByRedis(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, redistest.Options{}).Client()
	for _, wrongBy := range []time.Duration{-7 * time.Minute, 7 * time.Minute} {
		l := newLink(client, 10*time.Second, slog.Default())
		for range 2 { // At start, and again as if Redis's own clock had been set.
			l.origin.Add(int64(wrongBy))
			before := time.Now()
			l.probe("{key}", l.timeout)
			// The server is on this machine, so its clock is the test's.
			if now := time.Unix(0, int64(l.now())); now.Before(before.Add(-time.Millisecond)) || now.After(time.Now()) {
				t.Errorf("from %v wrong, the clock is off by %v", wrongBy, time.Until(now))
			}
		}
	}
}
