package weirtest

import (
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"
)

// A reading is the state of one announced limit.
type reading struct {
	limit     int
	remaining float64
	untilFull time.Duration
	per       time.Duration
}

// announce describes the limits as they stand just after a call was judged.
func announce(h http.Header, d Dialect, meters []*meter, now time.Duration) {
	readings := map[Unit]reading{}
	for _, m := range meters {
		r := reading{m.N, m.allowance.Remaining(now), m.allowance.UntilFull(now), m.Per}
		if other, ok := readings[m.Unit]; !m.Silent && (!ok || r.remaining < other.remaining) {
			readings[m.Unit] = r
		}
	}
	switch d {
	case Chat, Responses:
		announceOpenAI(h, readings)
	case Messages:
		announceAnthropic(h, readings)
	case Plain:
		announceIETF(h, readings)
	case Gemini:
	}
}

func announceOpenAI(h http.Header, readings map[Unit]reading) {
	for _, unit := range []Unit{Requests, Tokens} {
		if r, ok := readings[unit]; ok {
			h.Set("X-Ratelimit-Limit-"+string(unit), strconv.Itoa(r.limit))
			h.Set("X-Ratelimit-Remaining-"+string(unit), strconv.Itoa(int(r.remaining)))
			h.Set("X-Ratelimit-Reset-"+string(unit), r.untilFull.Truncate(time.Millisecond).String())
		}
	}
}

// announceAnthropic rounds tokens to the nearest thousand, and drops the
// fraction of a second from the moment at which a limit is full.
func announceAnthropic(h http.Header, readings map[Unit]reading) {
	in, hasIn := readings[InputTokens]
	out, hasOut := readings[OutputTokens]
	if _, ok := readings[Tokens]; !ok && hasIn && hasOut {
		readings[Tokens] = reading{in.limit + out.limit, in.remaining + out.remaining, max(in.untilFull, out.untilFull), in.per}
	}
	for unit, r := range readings {
		if unit.isTokens() {
			r.remaining = math.Round(r.remaining/1000) * 1000
		}
		prefix := "Anthropic-Ratelimit-" + string(unit)
		h.Set(prefix+"-Limit", strconv.Itoa(r.limit))
		h.Set(prefix+"-Remaining", strconv.Itoa(int(r.remaining)))
		h.Set(prefix+"-Reset", time.Now().Add(r.untilFull).UTC().Format(time.RFC3339))
	}
}

func announceIETF(h http.Header, readings map[Unit]reading) {
	if r, ok := readings[Requests]; ok {
		h.Set("Ratelimit-Policy", fmt.Sprintf(`"default";q=%d;w=%d`, r.limit, wholeSeconds(r.per)))
		h.Set("Ratelimit", fmt.Sprintf(`"default";r=%d;t=%d`, int(r.remaining), wholeSeconds(r.untilFull)))
	}
}
