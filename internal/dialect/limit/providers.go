package limit

import (
	"cmp"
	"strconv"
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
		unit, window, ok := parseSuffix(suffix)
		if !ok {
			continue
		}
		announced, ok := r.parse(r.get(prefix+"Limit-"+suffix), r.get(name), r.get(prefix+"Reset-"+suffix))
		if !ok {
			continue
		}
		announced.Unit = unit
		announced.Window = cmp.Or(window, r.renewal(unit), r.usualWindow(announced))
		r.add(announced)
	}
}

// parseSuffix reads the end of a header's name, such as Tokens or Req-Minute. Only
// Mistral's and Cerebras's name a window.
func parseSuffix(suffix string) (unit policy.Unit, window time.Duration, ok bool) {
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
func (r *reader) usualWindow(announced policy.LimitHeaders) time.Duration {
	if announced.Unit != policy.Requests {
		return time.Minute
	}
	// Older Azure deployments give no limit, and count over 1 or 10 seconds.
	if announced.Limit == 0 {
		return 0
	}
	// Groq's requests are per day under the name that OpenAI uses per minute.
	// A proxy may drop Groq's own header. Then the only sign is that, at the rate
	// that the reset implies, the whole limit would take over half a day to refill.
	used := max(announced.Limit-announced.Remaining, 1)
	refill := (announced.Reset - announced.Grain).Seconds() * announced.Limit / used
	if r.get("X-Groq-Region") != "" || announced.Grain < time.Second && refill > day.Seconds()/2 {
		return day
	}
	return time.Minute
}

// anthropic reads the limits of an API key. Those of the priority tier and of fast
// mode are left out, because they do not apply to a model's other calls.
func (r *reader) anthropic() {
	const (
		requests = "Anthropic-Ratelimit-Requests-"
		input    = "Anthropic-Ratelimit-Input-Tokens-"
		output   = "Anthropic-Ratelimit-Output-Tokens-"
		tokens   = "Anthropic-Ratelimit-Tokens-"
	)
	var limits [policy.Share]float64
	for _, l := range [...]struct {
		names
		unit policy.Unit
	}{
		{names{requests + "Limit", requests + "Remaining", requests + "Reset"}, policy.Requests},
		{names{input + "Limit", input + "Remaining", input + "Reset"}, policy.InputTokens},
		{names{output + "Limit", output + "Remaining", output + "Reset"}, policy.OutputTokens},
		{names{tokens + "Limit", tokens + "Remaining", tokens + "Reset"}, policy.Tokens},
	} {
		announced, ok := r.readNamed(l.names, l.unit, time.Minute)
		// Unless a workspace has a limit of its own, "tokens" only repeats the
		// tighter of input and output, or their sum.
		in, out := limits[policy.InputTokens], limits[policy.OutputTokens]
		repeats := l.unit == policy.Tokens && in+out > 0 &&
			(announced.Limit == in || announced.Limit == out || announced.Limit == in+out)
		if ok && !repeats {
			limits[l.unit] = announced.Limit
			r.add(announced)
		}
	}
}

// subscription reads the windows of a Claude subscription. Each gives the fraction
// that has been used, so its limit is 1.
func (r *reader) subscription() {
	const prefix = "Anthropic-Ratelimit-Unified-"
	// With paid overage, calls go on after a window is used up.
	if strings.HasPrefix(r.get(prefix+"Overage-Status"), "allowed") {
		return
	}
	for name := range r.header {
		stem, ok := strings.CutSuffix(name, "Utilization")
		if !ok || !strings.HasPrefix(stem, prefix) {
			continue
		}
		used, ok := number(r.get(name))
		window := windowNamed(stem[len(prefix):])
		if !ok || window == 0 {
			continue
		}
		reset, grain := r.reset(r.get(stem + "Reset"))
		r.add(policy.LimitHeaders{
			Unit: policy.Share, Limit: 1, Remaining: max(1-used, 0),
			Window: window, Reset: reset, Grain: grain, Stepped: true,
		})
	}
}

// windowNamed reads the length at the start of a name such as 5h or 7d_oi.
func windowNamed(name string) time.Duration {
	i := strings.IndexAny(name, "hd")
	if i < 0 {
		return 0
	}
	n, err := strconv.ParseUint(name[:i], 10, 8)
	if err != nil {
		return 0
	}
	if name[i] == 'h' {
		return time.Duration(n) * time.Hour
	}
	return time.Duration(n) * day
}
