package weirredis

import (
	"bytes"
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/timer"
)

// A process with waiting calls sets the same report regularly, to keep it from expiring.
// It exchanges a record at least as often, so the renewal goes along with that, and saves
// Redis a round trip.

// renewAloneAfter is the age at which a report is renewed without waiting for an exchange.
const renewAloneAfter = state.ReportTTL - time.Second

// ownReport is the last report that this process has set.
type ownReport struct {
	mu      sync.Mutex
	data    []byte
	sent    time.Time
	pending bool           // it has been set again since it was sent
	due     timer.Earliest // runs sendReportAlone, while it is pending
}

func (p *process) SetReport(report []byte) {
	r, report := &p.report, report[:min(len(report), state.MaxReport)]
	r.mu.Lock()
	isNew := !bytes.Equal(report, r.data)
	r.data, r.pending = bytes.Clone(report), true
	if !isNew {
		r.due.Within(renewAloneAfter - time.Since(r.sent))
	}
	r.mu.Unlock()
	if isNew {
		p.sendReportAlone()
	}
}

// sendReport adds the commands that store the report to pipe, if it is pending.
func (p *process) sendReport(ctx context.Context, pipe redis.Pipeliner) {
	r := &p.report
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.pending {
		return
	}
	r.sent, r.pending = time.Now(), false
	r.due.Stop()
	if key, field := p.key("reports"), strconv.FormatUint(p.id, 16); len(r.data) == 0 {
		pipe.HDel(ctx, key, field)
	} else {
		pipe.HSet(ctx, key, field, p.withTime(r.data))
		pipe.PExpire(ctx, key, state.ReportTTL)
	}
}

// sendReportAlone sends a pending report in a round trip of its own.
func (p *process) sendReportAlone() {
	_ = p.pipeline(p.key("reports"), p.sendReport) // It is set again soon.
}

func (p *process) Reports() (reports [][]byte) {
	key := p.key("reports")
	all, err := ask(p.link, key, p.bulk(), func(ctx context.Context) (map[string]string, error) {
		return p.client.HGetAll(ctx, key).Result()
	})
	if err != nil {
		p.report.mu.Lock()
		defer p.report.mu.Unlock()
		if len(p.report.data) == 0 {
			return nil
		}
		return [][]byte{p.report.data}
	}
	var expired []string
	for id, stored := range all {
		if report, age, ok := p.splitTime([]byte(stored)); ok && len(report) > 0 && age <= state.ReportTTL {
			reports = append(reports, report)
		} else {
			expired = append(expired, id)
		}
	}
	if len(expired) > 0 {
		_ = p.pipeline(key, func(ctx context.Context, pipe redis.Pipeliner) { pipe.HDel(ctx, key, expired...) }) // Failing that, the next reader does.
	}
	return reports
}
