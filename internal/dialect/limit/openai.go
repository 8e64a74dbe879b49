package limit

import (
	"cmp"
	"strings"
	"time"

	"github.com/weir/weir/internal/policy"
)

// openAI reads the headers named x-ratelimit-{limit,remaining,reset}-SUFFIX.
func (r *reader) openAI() {
	const prefix = "X-Ratelimit-"
	for name := range r.header {
		suffix, ok := strings.CutPrefix(name, prefix+"Remaining-")
		if !ok {
			continue
		}
		unit, window, ok := meaning(suffix)
		if !ok {
			continue
		}
		reading, ok := r.reading(r.get(prefix+"Limit-"+suffix), r.get(name), r.get(prefix+"Reset-"+suffix))
		if !ok {
			continue
		}
		reading.Unit = unit
		reading.Window = cmp.Or(window, r.renewal(unit), r.usualWindow(reading))
		r.add(reading)
	}
}

// meaning reads a suffix. Mistral's and Cerebras's name their window.
func meaning(suffix string) (unit policy.Unit, window time.Duration, ok bool) {
	what, per, _ := strings.Cut(strings.TrimPrefix(suffix, "Project-"), "-")
	switch what {
	case "Requests", "Req":
		unit = policy.Requests
	case "Tokens":
		unit = policy.Tokens
	default:
		return 0, 0, false
	}
	switch per {
	case "Second":
		window = time.Second
	case "Minute":
		window = time.Minute
	case "Hour":
		window = time.Hour
	case "Day":
		window = day
	case "Month":
		window = 30 * day
	}
	return unit, window, window != 0 || per == ""
}

// renewal returns the window that Azure states for a unit, or zero.
func (r *reader) renewal(unit policy.Unit) time.Duration {
	if unit == policy.Requests {
		return ParseWait(r.get("X-Ratelimit-Renewalperiod-Requests"), r.now)
	}
	return ParseWait(r.get("X-Ratelimit-Renewalperiod-Tokens"), r.now)
}

// usualWindow returns the window of a limit that states none.
func (r *reader) usualWindow(reading policy.Reading) time.Duration {
	if reading.Unit != policy.Requests {
		return time.Minute
	}
	// Older Azure deployments give no limit, and count over 1 or 10 seconds.
	if reading.Limit == 0 {
		return 0
	}
	// Groq's requests are per day under the name that OpenAI uses per minute.
	// Behind a proxy, only the pace of the refill gives that away.
	used := max(reading.Limit-reading.Remaining, 1)
	refill := (reading.Reset - reading.Grain).Seconds() * reading.Limit / used
	if r.get("X-Groq-Region") != "" || reading.Grain < time.Second && refill > day.Seconds()/2 {
		return day
	}
	return time.Minute
}
