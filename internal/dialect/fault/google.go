package fault

import (
	"cmp"
	"strings"
	"time"

	"github.com/weir/weir/internal/policy"
)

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
