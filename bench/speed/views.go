package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/dashboard"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/metrics"
	"github.com/weir/weir/internal/ui"
)

// used returns an engine whose dependencies have each had a call, and the name of
// the last.
func (b *bench) used(dependencies int) (_ *engine.Engine, name string) {
	w := b.open()
	for i := range dependencies {
		name = fmt.Sprint("tool-", i)
		d := w.Dependency(name, weir.Policy{Limits: weir.Limits{Concurrency: 10}})
		_, err := weir.Do(b.ctx, d, func(context.Context) (int, error) { return 1, nil })
		b.Check(err)
	}
	return engine.Of(w), name
}

func (b *bench) status(dependencies int) contender {
	e, last := b.used(dependencies)
	return local("status", func() error {
		if s := e.Status(); !strings.Contains(ui.ScreenOf(io.Discard).Status(s, s.Time), last) {
			return fmt.Errorf("%s is missing", last)
		}
		return nil
	})
}

func (b *bench) metrics(dependencies int) contender {
	e, last := b.used(dependencies)
	h := metrics.New(e, "bench")
	b.Cleanup(h.Close)
	return local("metrics", get(h, "/metrics", last))
}

func (b *bench) dashboard(dependencies int) contender {
	e, _ := b.used(dependencies)
	return local("dashboard", get(dashboard.Handler{Engine: e}, "/?data", fmt.Sprintf(`"all_dependencies":%d,`, dependencies)))
}

// get returns the job of fetching a page that must mention want.
func get(h http.Handler, target, want string) func() error {
	return func() error {
		page := httptest.NewRecorder()
		h.ServeHTTP(page, httptest.NewRequest(http.MethodGet, target, nil))
		if !bytes.Contains(page.Body.Bytes(), []byte(want)) {
			return fmt.Errorf("%s does not mention %s", target, want)
		}
		return nil
	}
}
