package limit

import (
	"cmp"
	"strings"
	"time"

	"github.com/weir/weir/internal/policy"
)

// item is a member of a list, such as `"burst";q=100;w=60`.
type item string

func (it item) value() string {
	value, _, _ := strings.Cut(string(it), ";")
	return strings.Trim(value, `" `)
}

func (it item) param(name string) string {
	for param := range strings.SplitSeq(string(it), ";") {
		if key, value, _ := strings.Cut(param, "="); strings.TrimSpace(key) == name {
			return strings.Trim(value, `" `)
		}
	}
	return ""
}

// list returns the first few items of a header that is a list. If it has fewer,
// the rest are empty.
func (r *reader) list(name string) (items [maxLimits]item) {
	rest := strings.Join(r.header[name], ",")
	for i := range items {
		var text string
		text, rest, _ = strings.Cut(rest, ",")
		items[i] = item(text)
	}
	return items
}

// genericHeaders reads PREFIX{Limit,Remaining,Reset}, as GitHub, OpenRouter and
// many others send them. Brave's are lists, with an item for each window.
func (r *reader) genericHeaders(prefix string) {
	limits, resets, policies := r.list(prefix+"Limit"), r.list(prefix+"Reset"), r.list(prefix+"Policy")
	for i, remaining := range r.list(prefix + "Remaining") {
		announced, ok := r.parse(limits[i].value(), remaining.value(), resets[i].value())
		if !ok {
			continue
		}
		announced.Window = cmp.Or(r.window(policies[i]), r.window(limits[i]), r.gitHubWindow())
		announced.Stepped = announced.Grain != 0
		r.add(announced)
	}
}

func (r *reader) window(it item) time.Duration { return ParseWait(it.param("w"), r.now) }

func (r *reader) gitHubWindow() time.Duration {
	switch resource := r.get("X-Ratelimit-Resource"); {
	case resource == "":
		return 0
	case strings.HasSuffix(resource, "search"):
		return time.Minute
	}
	return time.Hour
}

// ietf reads the RateLimit and RateLimit-Policy fields of the IETF draft.
func (r *reader) ietf() {
	policies := r.list("Ratelimit-Policy")

	// An earlier draft has one limit, as "limit=100, remaining=50, reset=5".
	old := item(strings.ReplaceAll(r.get("Ratelimit"), ",", ";"))
	if announced, ok := r.parse(old.param("limit"), old.param("remaining"), old.param("reset")); ok {
		announced.Window, announced.Stepped = r.window(policies[0]), announced.Grain != 0
		r.add(announced)
	}

	for _, state := range r.list("Ratelimit") {
		var rule item
		for _, p := range policies {
			if p.value() == state.value() {
				rule = p
				break
			}
		}
		announced, ok := r.parse(rule.param("q"), state.param("r"), state.param("t"))
		if unit := rule.param("qu"); ok && (unit == "" || unit == "requests") {
			announced.Window, announced.Stepped = r.window(rule), announced.Grain != 0
			r.add(announced)
		}
	}
	for _, rule := range policies {
		if n, _ := number(rule.param("q")); n > 0 && rule.param("qu") == "concurrent-requests" {
			r.add(policy.LimitHeaders{Unit: policy.InFlight, Limit: n, Remaining: n})
		}
	}
}
