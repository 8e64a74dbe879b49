package weirredis

import (
	"context"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/state"
)

func (m *member) SetReport(note []byte) {
	key, field := m.key("notes"), strconv.FormatUint(m.process, 16)
	stored := m.dated(note[:min(len(note), state.MaxReport)])
	m.mu.Lock()
	m.note = stored
	m.mu.Unlock()
	_ = m.pipeline(key, func(ctx context.Context, p redis.Pipeliner) { // It is posted again soon.
		if len(note) == 0 {
			p.HDel(ctx, key, field)
		} else {
			p.HSet(ctx, key, field, stored)
			p.PExpire(ctx, key, state.ReportTTL)
		}
	})
}

func (m *member) Reports() (notes [][]byte) {
	key := m.key("notes")
	all, err := ask(m.link, key, m.bulk(), func(ctx context.Context) (map[string]string, error) {
		return m.client.HGetAll(ctx, key).Result()
	})
	if err != nil {
		m.mu.Lock()
		all = map[string]string{"": string(m.note)}
		m.mu.Unlock()
	}
	var lapsed []string
	for process, stored := range all {
		if note, age, ok := m.undated([]byte(stored)); ok && len(note) > 0 && age <= state.ReportTTL {
			notes = append(notes, note)
		} else {
			lapsed = append(lapsed, process)
		}
	}
	if len(lapsed) > 0 {
		_ = m.pipeline(key, func(ctx context.Context, p redis.Pipeliner) { p.HDel(ctx, key, lapsed...) }) // Or next time.
	}
	return notes
}
