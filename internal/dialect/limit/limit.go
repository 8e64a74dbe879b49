// Package limit reads what a reply says about rate limits: the limits that its
// headers announce, and how long it asks the caller to wait.
//
// Headers are recognised by their names and not by who sent them, since proxies
// and compatible servers borrow each other's.
//
// The functions that read a wait return zero for one that is absent, malformed,
// past or over a year. The caller then backs off as usual.
package limit

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/policy"
)

const (
	day = 24 * time.Hour

	// maxLimits is the most limits that are read from one reply.
	maxLimits = 8
)

// Read returns every limit that h announces. The header's keys are canonical.
func Read(h http.Header, now time.Time) []policy.LimitHeaders {
	var openAI, anthropic, lists bool
	for name := range h {
		openAI = openAI || strings.HasPrefix(name, "X-Ratelimit-Remaining-")
		anthropic = anthropic || strings.HasPrefix(name, "Anthropic-Ratelimit-")
		lists = lists || name == "X-Ratelimit-Remaining" || strings.HasPrefix(name, "Ratelimit")
	}
	r := reader{header: h, now: now}
	if openAI {
		r.openAI()
	}
	if anthropic {
		r.anthropic()
		r.subscription()
	}
	if lists {
		r.genericHeaders("X-Ratelimit-")
		r.genericHeaders("Ratelimit-")
		r.ietf()
	}
	return r.found
}

// reader collects the limits that one reply announces.
type reader struct {
	header http.Header
	now    time.Time
	server time.Time // the server's clock, once it has been needed
	found  []policy.LimitHeaders
}

// names are the headers that describe one limit.
type names struct{ limit, remaining, reset string }

func (r *reader) get(name string) string {
	if values := r.header[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// readNamed reads the limit that the named headers describe.
func (r *reader) readNamed(n names, unit policy.Unit, window time.Duration) (policy.LimitHeaders, bool) {
	remaining := r.get(n.remaining)
	if remaining == "" {
		return policy.LimitHeaders{}, false
	}
	announced, ok := r.parse(r.get(n.limit), remaining, r.get(n.reset))
	announced.Unit, announced.Window = unit, window
	return announced, ok
}

// announced parses the values of a limit's three headers, of which only remaining is
// required. It returns false for a limit of -1 (Azure's "unknown") or 0 (Brave's
// "unlimited").
func (r *reader) parse(limit, remaining, reset string) (policy.LimitHeaders, bool) {
	var announced policy.LimitHeaders
	var ok bool
	if announced.Remaining, ok = number(remaining); !ok {
		return announced, false
	}
	if limit != "" {
		if announced.Limit, _ = number(limit); announced.Limit == 0 {
			return announced, false
		}
		announced.Remaining = min(announced.Remaining, announced.Limit)
	}
	announced.Reset, announced.Grain = r.reset(reset)
	return announced, true
}

// reset returns the time until a limit resets, and the precision (grain) of that
// time.
func (r *reader) reset(value string) (reset, grain time.Duration) {
	const unixDigits = 10
	switch {
	case value == "":
		return 0, 0
	case strings.HasSuffix(value, "s"):
		return ParseWait(value, r.now), time.Millisecond
	case len(value) >= unixDigits && !strings.Contains(value[:unixDigits], "."):
		// An instant is only as precise as the Date that it is measured from.
		return ParseWait(value, r.clock()), time.Second
	case strings.Contains(value, "."):
		return ParseWait(value, r.now), time.Millisecond
	}
	return ParseWait(value, r.now), time.Second
}

// clock returns the server's time. Date is rounded down to a second, so this
// machine's clock is the better one where the two agree.
func (r *reader) clock() time.Time {
	if r.server.IsZero() {
		r.server = ServerTime(r.header, r.now)
		if ahead := r.now.Sub(r.server); ahead >= 0 && ahead < time.Second {
			r.server = r.now
		}
	}
	return r.server
}

// add keeps a limit. The policy cannot tell apart two limits with the same unit
// and window, so only the one with less left is kept.
func (r *reader) add(announced policy.LimitHeaders) {
	for i, known := range r.found {
		if known.Unit == announced.Unit && known.Window == announced.Window {
			if announced.Remaining < known.Remaining {
				r.found[i] = announced
			}
			return
		}
	}
	if r.found == nil {
		r.found = make([]policy.LimitHeaders, 0, 3)
	}
	if len(r.found) < maxLimits {
		r.found = append(r.found, announced)
	}
}

// number reads a count, which is finite and not negative.
func number(value string) (float64, bool) {
	if value == "" {
		return 0, false
	}
	n, err := strconv.ParseFloat(value, 64)
	if err != nil || !(n >= 0 && n < 1e18) {
		return 0, false
	}
	return n, true
}
