package mcp

import (
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/weir/weir/internal/cache"
	"github.com/weir/weir/internal/engine"
)

// shelf is one server's part of the cache.
type shelf struct {
	engine   *engine.Engine
	log      *slog.Logger
	key      cache.Key
	staleFor time.Duration
	warning  sync.Once
}

func (s *shelf) get(k cache.Key) (cache.Entry, bool) {
	return s.engine.Cache().Get(s.key.With(k.String()), s.staleFor)
}

// put stores value without holding up the caller.
func (s *shelf) put(k cache.Key, value []byte) {
	s.engine.Later(func() {
		err := s.engine.Cache().Put(s.key.With(k.String()), value, s.staleFor)
		if err != nil && !errors.Is(err, cache.ErrTooLarge) {
			s.warning.Do(func() { s.log.Warn("answers are not being cached: " + err.Error()) })
		}
	})
}
