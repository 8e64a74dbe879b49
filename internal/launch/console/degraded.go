package console

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/internal/words"
	"github.com/weir/weir/weirhttp"
)

// maxSubjects bounds what a Ledger tells apart. Callers choose the names of models.
const maxSubjects = 256

// Ledger counts degraded answers. It is safe for concurrent use.
type Ledger struct {
	mu      sync.Mutex
	entries map[string]*entry // by subject
}

type entry struct {
	answers uint64
	told    time.Time
}

// Subject says what stood in for what, in words that follow "answers".
func Subject(d weirhttp.Degradation) string {
	switch d.Kind {
	case weirhttp.Stale:
		return "from the cache in place of " + d.Asked
	case weirhttp.Similar:
		return "to a similar question in place of " + d.Asked
	}
	return "from " + d.Source + " in place of " + d.Asked
}

// Add counts an answer. It returns a notice of it, with its reasons, if none on
// that subject has been returned lately, and else "".
func (l *Ledger) Add(d weirhttp.Degradation) (notice string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	subject := Subject(d)
	if l.entries == nil {
		l.entries = map[string]*entry{}
	}
	if l.entries[subject] == nil && len(l.entries) >= maxSubjects {
		subject = "from other tiers"
	}
	e := cmp.Or(l.entries[subject], new(entry))
	l.entries[subject] = e
	if e.answers++; time.Since(e.told) < remindAfter {
		return ""
	}
	e.told = time.Now()
	if len(d.Reasons) == 0 {
		return d.Notice()
	}
	return d.Notice() + " (" + strings.Join(d.Reasons, "; ") + ")"
}

// Summary returns a line for each subject.
func (l *Ledger) Summary() (lines []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, subject := range slices.Sorted(maps.Keys(l.entries)) {
		lines = append(lines, words.Count(l.entries[subject].answers, "answer")+" "+subject)
	}
	return lines
}
