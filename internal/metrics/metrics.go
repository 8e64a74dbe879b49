// Package metrics serves the swarm's figures to Prometheus.
package metrics

import (
	"compress/gzip"
	"hash/crc32"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/common/expfmt"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/watch"
)

// The figures are the whole swarm's, so two gateways that both gave them would
// be counted twice by any sum. One gateway at a time is the reporter: the first
// to be scraped, for as long as it goes on being scraped.
const (
	// firstTerm outlasts Prometheus's default interval of a minute.
	firstTerm = 75 * time.Second
	// Later terms are two and a half of the intervals seen, within these bounds.
	shortestTerm, longestTerm = 5 * time.Second, 5 * time.Minute

	// reporterWord holds the second at which the term ends, and then the reporter.
	reporterWord state.Word = 0
)

// Handler is one gateway's /metrics. It is safe for concurrent use.
type Handler struct {
	engine *engine.Engine
	id     uint32

	mu      sync.Mutex
	scraped time.Time
}

// New returns a Handler. name must differ between gateways, and should stay the
// same when one restarts.
func New(e *engine.Engine, name string) *Handler {
	return &Handler{engine: e, id: crc32.ChecksumIEEE([]byte(name))}
}

// ServeHTTP gives the figures if this gateway is the reporter, or if the query
// holds "all", which has no bearing on who is.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	reporting := r.URL.Query().Has("all") || h.claim()
	s := sheet{families: map[string]*family{}}
	s.gauge("weir_reporting", "1 if this gateway gives the swarm's figures. Only one on a state does at a time, unless asked for /metrics?all.", flag(reporting))
	if reporting {
		s.status(h.engine.Status())
	}
	s.about()
	s.gauge("weir_state_unusable", "1 if this gateway cannot use the shared state, and keeps its own.", flag(h.engine.Store().Problem() != nil))

	w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
	w.Header().Set("Vary", "Accept-Encoding")
	out := io.Writer(w)
	if acceptsGzip(r.Header) {
		w.Header().Set("Content-Encoding", "gzip")
		compressed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
		defer compressed.Close()
		out = compressed
	}
	_ = s.write(out) // it fails only if the scraper has gone
}

// acceptsGzip reports whether h asks for gzip outright, as scrapers do.
func acceptsGzip(h http.Header) bool {
	return slices.Contains(strings.Split(strings.ReplaceAll(h.Get("Accept-Encoding"), " ", ""), ","), "gzip")
}

func (h *Handler) duty() state.Ledger { return h.engine.Store().Ledger(state.Duties, "report metrics") }

// claim reports whether this gateway is the reporter, and if so renews its term.
func (h *Handler) claim() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	now, term := watch.TimeOf(h.engine.Store().Now()), firstTerm
	if !h.scraped.IsZero() {
		term = min(max(now.Sub(h.scraped)*5/2, shortestTerm), longestTerm)
	}
	h.scraped = now

	duty := h.duty()
	word := duty.Word(reporterWord)
	left, mine := time.Unix(int64(word>>32), 0).Sub(now), uint32(word) == h.id
	if left > longestTerm { // The clock has been set back.
		left = 0
	}
	// A second scraper makes one interval look short, and must not end the term.
	ends := now.Add(max(term, left))
	return (mine || left <= 0) && duty.SwapWord(reporterWord, word, uint64(ends.Unix())<<32|uint64(h.id))
}

// Close lets another gateway be the reporter at once.
func (h *Handler) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.scraped.IsZero() {
		return
	}
	duty := h.duty()
	if word := duty.Word(reporterWord); uint32(word) == h.id {
		duty.SwapWord(reporterWord, word, 0)
	}
}
