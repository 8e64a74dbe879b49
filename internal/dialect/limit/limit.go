// Package limit reads the limits that a reply's headers announce.
//
// Headers are recognised by their names and not by who sent them, since proxies
// and compatible servers borrow each other's.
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

	// maxReadings bounds what one reply can announce.
	maxReadings = 8
)

// Read returns every limit that h announces. The header's keys are canonical.
func Read(h http.Header, now time.Time) []policy.Reading {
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
		r.triples("X-Ratelimit-")
		r.triples("Ratelimit-")
		r.ietf()
	}
	return r.readings
}

// reader gathers the readings of one reply.
type reader struct {
	header   http.Header
	now      time.Time
	server   time.Time // the server's clock, once it has been needed
	readings []policy.Reading
}

// names are the headers that describe one limit.
type names struct{ limit, remaining, reset string }

func (r *reader) get(name string) string {
	if values := r.header[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// named reads the limit that the named headers describe.
func (r *reader) named(n names, unit policy.Unit, window time.Duration) (policy.Reading, bool) {
	remaining := r.get(n.remaining)
	if remaining == "" {
		return policy.Reading{}, false
	}
	reading, ok := r.reading(r.get(n.limit), remaining, r.get(n.reset))
	reading.Unit, reading.Window = unit, window
	return reading, ok
}

// reading makes a Reading of three values, of which only remaining is needed.
// A limit of -1 (unknown, for Azure) or 0 (unlimited, for Brave) gives none.
func (r *reader) reading(limit, remaining, reset string) (policy.Reading, bool) {
	var reading policy.Reading
	var ok bool
	if reading.Remaining, ok = number(remaining); !ok {
		return reading, false
	}
	if limit != "" {
		if reading.Limit, _ = number(limit); reading.Limit == 0 {
			return reading, false
		}
		reading.Remaining = min(reading.Remaining, reading.Limit)
	}
	reading.Reset, reading.Grain = r.reset(reset)
	return reading, true
}

// reset reads a time of reset, and how precisely it was given.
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

// add keeps a reading. Of two with one unit and window, which the policy could
// not tell apart, it keeps the one with less left.
func (r *reader) add(reading policy.Reading) {
	for i, known := range r.readings {
		if known.Unit == reading.Unit && known.Window == reading.Window {
			if reading.Remaining < known.Remaining {
				r.readings[i] = reading
			}
			return
		}
	}
	if r.readings == nil {
		r.readings = make([]policy.Reading, 0, 3)
	}
	if len(r.readings) < maxReadings {
		r.readings = append(r.readings, reading)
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
