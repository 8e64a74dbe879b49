package fault

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/internal/dialect/limit"
	"github.com/weir/weir/internal/policy"
)

// secondaryWait is what GitHub asks for after a secondary limit with no hint.
const secondaryWait = time.Minute

// tooMany judges a 429, which may mean "in a moment", "not today" or "never".
func (j *judge) tooMany() policy.Outcome {
	if outcome, ok := j.googleQuota(); ok {
		return outcome
	}
	if j.Header.Get("Anthropic-Ratelimit-Unified-Status") == "rejected" {
		return j.subscription()
	}
	if j.Model && j.neverFits() {
		return policy.DoesNotFit
	}

	used := j.usedUp()
	if used.Stepped || used.Window > time.Hour {
		j.result.Hint = cmp.Or(j.result.Hint, untilNext(used))
	}
	if j.Header.Get("X-Ratelimit-Remaining") == "" { // Together sends the reset alone
		j.result.Hint = cmp.Or(j.result.Hint, limit.ParseWait(j.Header.Get("X-Ratelimit-Reset"), j.clock))
	}
	switch {
	case j.says("secondary rate", "abuse detection"):
		j.result.Hint = cmp.Or(j.result.Hint, secondaryWait)
	case used.Window >= time.Hour && j.result.Hint > time.Minute:
		return policy.Spent
	case j.Model:
		return j.byWording()
	}
	return policy.Throttled
}

func (j *judge) byWording() policy.Outcome {
	switch {
	case j.says("(tpd)", "(rpd)", "free-models-per-day", "tokens per day"), j.noAllowance():
		return policy.Spent
	case j.says("monthly spending cap", "prepayment credits are depleted") && !j.is("rate_limit_exceeded", "rate_limit_error"):
		return j.noCredit()
	}
	return policy.Throttled
}

// noAllowance reports a limit of zero, in Google's words or Mistral's headers.
func (j *judge) noAllowance() bool {
	return zeroLimit().MatchString(j.words) ||
		j.Header.Get("X-Ratelimit-Limit-Req-Minute") == "0" || j.Header.Get("X-Ratelimit-Limit-Tokens-Minute") == "0"
}

// usedUp returns the announced limit with nothing left that resets last.
func (j *judge) usedUp() (last policy.Reading) {
	for _, r := range j.result.Readings {
		if r.Remaining == 0 && r.Reset > last.Reset {
			last = r
		}
	}
	return last
}

// untilNext returns how long an empty allowance takes to admit one more call.
func untilNext(r policy.Reading) time.Duration {
	if r.Stepped {
		return r.Reset
	}
	return time.Duration(float64(r.Reset) / max(r.Limit, 1))
}

// subscription judges a Claude subscription whose allowance is used up.
func (j *judge) subscription() policy.Outcome {
	j.result.Hint = cmp.Or(limit.ParseWait(j.Header.Get("Anthropic-Ratelimit-Unified-Reset"), j.clock), j.result.Hint)
	// The other claims, such as seven_day_opus, are for one model.
	claim := j.Header.Get("Anthropic-Ratelimit-Unified-Representative-Claim")
	j.result.Billing = claim == "five_hour" || claim == "seven_day"
	return policy.Spent
}

var (
	zeroLimit = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`limit: 0(?:$|[^.\d]|\.\D|\.$)`) })
	requested = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`limit:? (\d+), (?:used:? \d+, )?requested:? ~?(\d+)`)
	})
)

// neverFits reports whether the request is larger than a whole minute's tokens.
func (j *judge) neverFits() bool {
	if m := requested().FindStringSubmatch(j.words); m != nil {
		allowed, _ := strconv.ParseFloat(m[1], 64) // only digits were matched
		asked, _ := strconv.ParseFloat(m[2], 64)
		return asked > allowed
	}
	azure := j.is("ratelimitreached", "429")
	return strings.HasPrefix(j.words, "request too large") ||
		azure && j.Header.Get("Retry-After-Ms") == "0" && j.Header.Get("Retry-After") == "1" ||
		azure && j.says("retry after 86400 seconds")
}

// mostBytesPerToken is more than ordinary text has, so that a request is only
// said never to fit when that is nearly certain.
const mostBytesPerToken = 5

// retryInfo returns the wait in a google.rpc.RetryInfo. Google rounds it down
// to whole seconds, so it is rounded up again.
func (j *judge) retryInfo() time.Duration {
	const path = "details.#.retryDelay|0"
	if text := j.json.Get(path).Str; text != "" && !strings.Contains(text, ".") {
		return j.wait(path) + time.Second
	}
	return j.wait(path)
}

// googleQuota judges by a google.rpc.QuotaFailure, and reads the limits in it.
// Its message is no guide: every one speaks of quota and billing.
func (j *judge) googleQuota() (policy.Outcome, bool) {
	violations := j.json.Get("details.#.violations|@flatten").Array()
	var perMinute, spent, tooLarge bool
	for _, v := range violations[:min(len(violations), 8)] {
		id, value := v.Get("quotaId").Str, v.Get("quotaValue")
		quota := float64(value.Int())
		switch {
		case value.Exists() && quota == 0:
			spent = true
		case strings.Contains(id, "PerDay"):
			spent = true
			j.result.Hint = untilPacificMidnight(j.clock) // the hint given is unreliable
		case strings.Contains(id, "PerMinute"):
			perMinute = true
			unit := policy.Requests
			if strings.Contains(id, "Tokens") {
				unit = policy.InputTokens
				tooLarge = tooLarge || quota > 0 && float64(j.Size.Text/mostBytesPerToken) > quota
			}
			j.noteQuota(unit, quota)
		}
	}
	switch {
	case spent, perMinute && j.noAllowance():
		return policy.Spent, true
	case tooLarge:
		j.result.Readings = nil // being too large says nothing of what is left
		return policy.DoesNotFit, true
	}
	return policy.Throttled, perMinute
}

func (j *judge) noteQuota(unit policy.Unit, quota float64) {
	if quota > 0 {
		j.result.Readings = append(j.result.Readings, policy.Reading{
			Unit: unit, Limit: quota, Window: time.Minute,
			Reset: cmp.Or(j.result.Hint, time.Minute), Grain: time.Second, Stepped: true,
		})
	}
}

// untilPacificMidnight returns the time left in Google's day. It ignores summer
// time: the canaries of a spent quota notice a reset that comes an hour early.
func untilPacificMidnight(now time.Time) time.Duration {
	const day, offset = 24 * time.Hour, 8 * time.Hour
	return now.Add(-offset).Truncate(day).Add(day + offset).Sub(now)
}
