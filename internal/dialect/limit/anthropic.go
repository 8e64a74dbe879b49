package limit

import (
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/policy"
)

// anthropic reads the limits of an API key. Those of the priority tier and of
// fast mode are left out: they do not bind a model's other calls.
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
		reading, ok := r.named(l.names, l.unit, time.Minute)
		// Unless a workspace has a limit of its own, "tokens" only repeats the
		// tighter of input and output, or their sum.
		in, out := limits[policy.InputTokens], limits[policy.OutputTokens]
		repeats := l.unit == policy.Tokens && in+out > 0 &&
			(reading.Limit == in || reading.Limit == out || reading.Limit == in+out)
		if ok && !repeats {
			limits[l.unit] = reading.Limit
			r.add(reading)
		}
	}
}

// subscription reads the windows of a Claude subscription, as shares of 1.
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
		r.add(policy.Reading{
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
