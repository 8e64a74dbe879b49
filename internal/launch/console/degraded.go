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

// maxSubjects bounds how many subjects are counted separately. A subject
// includes a model's name, and callers can send any number of those.
const maxSubjects = 256

// DegradedCounts counts degraded answers by their [Subject]. The zero value is
// ready to use, and it is safe for concurrent use.
type DegradedCounts struct {
	mu      sync.Mutex
	entries map[string]*subjectCount // by subject
}

type subjectCount struct {
	answers    uint64
	lastNotice time.Time
}

// Subject describes where a degraded answer came from and what it replaced, as
// in "from groq/llama in place of openai/gpt-4o". It is worded to follow "3
// answers".
func Subject(d weirhttp.Degradation) string {
	switch d.Kind {
	case weirhttp.Stale:
		return "from the cache in place of " + d.Asked
	case weirhttp.Similar:
		return "to a similar question in place of " + d.Asked
	}
	return "from " + d.Source + " in place of " + d.Asked
}

// Add counts a degraded answer, and returns a notice to show the user. It
// returns "" if it has returned a notice on the same subject within remindAfter.
func (c *DegradedCounts) Add(d weirhttp.Degradation) (notice string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	subject := Subject(d)
	if c.entries == nil {
		c.entries = map[string]*subjectCount{}
	}
	if c.entries[subject] == nil && len(c.entries) >= maxSubjects {
		subject = "from other tiers"
	}
	e := cmp.Or(c.entries[subject], new(subjectCount))
	c.entries[subject] = e
	if e.answers++; time.Since(e.lastNotice) < remindAfter {
		return ""
	}
	e.lastNotice = time.Now()
	if len(d.Reasons) == 0 {
		return d.Notice()
	}
	return d.Notice() + " (" + strings.Join(d.Reasons, "; ") + ")"
}

// Summary returns a line for each subject.
func (c *DegradedCounts) Summary() (lines []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, subject := range slices.Sorted(maps.Keys(c.entries)) {
		lines = append(lines, words.Count(c.entries[subject].answers, "answer")+" "+subject)
	}
	return lines
}
