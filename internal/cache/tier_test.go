package cache_test

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/cache"
	"github.com/weir/weir/internal/testkit/cachetest"
)

func TestTierIsAStore(t *testing.T) {
	cachetest.Run(t, func(t *testing.T) (a, b cache.Store) {
		dir, log := t.TempDir(), slog.New(slog.DiscardHandler)
		return cache.NewTier(cache.OpenFiles(dir), log), cache.NewTier(cache.OpenFiles(dir), log)
	})
}

func TestBrokenStoreCostsOneWarningInTenMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		notAFolder := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(notAFolder, nil, 0o600); err != nil {
			t.Fatal(err)
		}
		var log strings.Builder
		tier := cache.NewTier(cache.OpenFiles(notAFolder), slog.New(slog.NewTextHandler(&log, nil)))
		for i, want := range []int{1, 1, 1, 2, 2} {
			err := tier.Put(cache.NewKey("a"), nil, time.Hour)
			if got := strings.Count(log.String(), "answers are not being kept"); err == nil || got != want {
				t.Errorf("after %d minutes: error %v and %d warnings; want an error and %d", 4*i, err, got, want)
			}
			time.Sleep(4 * time.Minute)
		}
	})
}

func TestTooLargeAnAnswerIsNoCauseForAWarning(t *testing.T) {
	var log strings.Builder
	tier := cache.NewTier(cache.OpenFiles(t.TempDir()), slog.New(slog.NewTextHandler(&log, nil)))
	err := tier.Put(cache.NewKey("a"), make([]byte, cache.MaxValue+1), time.Hour)
	if !errors.Is(err, cache.ErrTooLarge) || log.Len() > 0 {
		t.Errorf("error %v, log %q; want ErrTooLarge and an empty log", err, &log)
	}
}
