package infer

import (
	"math"
	"time"

	"github.com/weir/weir/internal/policy"
)

const (
	// leastDrought is the shortest spell of refusals that points to a minute.
	leastDrought = 2 * time.Second
	// A minute's size is tested by firstRaise of it, and then by raiseGrowth
	// times as much for each minute that goes unrefused.
	firstRaise  = 1.0 / 200
	raiseGrowth = 8
)

// silentMinute is an inferred limit on the attempts in a minute, whether its
// window is fixed or slides. Intervales mismeasure one, since it answers a burst
// with a drought, and a minute later takes the same burst again. But attempts
// that keep to its size in every minute suit both kinds, at any pace.
type silentMinute struct {
	// least and most bound the size, by the sliding window at the last throttles.
	least, most int64
	// drought is for how long the last throttle is known to have lasted.
	drought time.Duration

	// Once it is the guess, a test lets extra more through from raised on. The
	// next waits for due attempts.
	extra, due int64
	raised     policy.Instant
}

// slack is by how much the sliding window may miscount, as attempts overtake each other.
func (m *silentMinute) slack() int64 { return 1 + m.most/100 }

// fits reports whether a minute of the size found was full at f.
func (m *silentMinute) fits(f fullness) bool { return f.most >= max(m.least-m.slack(), 1) }

// note learns from e, whose interval began at from, and reports whether a minute
// accounts for it. believed says that one did for the last.
func (m *silentMinute) note(e *throttle, believed bool, from policy.Instant) bool {
	was := *m
	switch {
	case believed && m.fits(e.full) && m.extra > m.most/raiseGrowth:
		// The size has been rising, so a part of the step that failed is tried next.
		m.extra, m.raised = m.extra/(4*raiseGrowth), e.at
		return true
	case believed && m.fits(e.full):
		m.most = min(m.most, e.full.most)
	case !believed && e.n == 0 && from != 0:
		m.narrow(e.full, from)
		return false
	default:
		*m = silentMinute{least: e.full.least, most: e.full.most}
		if m.narrow(e.full, e.at); believed || !m.follows(&was, e) {
			return false
		}
	}
	m.extra, m.due, m.raised = 0, mostTrust, e.at
	return true
}

// narrow notes a further throttle of the event that began at from.
func (m *silentMinute) narrow(f fullness, from policy.Instant) {
	m.most = min(m.most, f.most)
	m.least = min(m.least, m.most)
	m.drought = max(m.drought, f.until.Sub(from))
}

// follows reports whether m and was, the bounds at the two ends of e's interval,
// show a minute. If they do, it narrows m to its size.
func (m *silentMinute) follows(was *silentMinute, e *throttle) bool {
	least, most, slack := max(was.least, m.least), min(was.most, m.most), was.slack()
	// A bucket that gave nothing for the drought gives no more than one in each.
	noBucket := was.drought >= leastDrought && (e.n-1)*was.drought.Seconds() > 2*e.span.Seconds()
	even := float64(most) * e.span.Minutes()
	uneven := 3*e.n > float64(most) && math.Abs(e.n-even) > max(5, even/4)

	switch n := int64(e.n); {
	// A sliding window holds the same at every throttle, whatever the pace between.
	case least <= most+slack && n > 2*(slack+most-least) && (noBucket || uneven):
		m.least, m.most = min(least, most), most
	// A fixed one opens with all of its size to give.
	case noBucket && e.span > time.Minute/2 && n <= most+slack && 2*n >= was.most:
		m.most = min(n, m.most)
		m.least = m.most
	default:
		return false
	}
	return m.most > 0
}

// next returns the size and the extra to go by at now.
func (m *silentMinute) next(now policy.Instant) (size, extra int64) {
	if m.due > 0 || now.Sub(m.raised) < windowSpan {
		return m.most, m.extra
	}
	size = min(m.most+m.extra, policy.Off)
	return size, policy.Clamp(m.extra*raiseGrowth, 1+int64(firstRaise*float64(size)), size)
}

func (m *silentMinute) wait(tr *slidingWindow, ahead int, now policy.Instant) time.Duration {
	size, extra := m.next(now)
	return tr.wait(max(size+extra-1-int64(ahead), 0), now)
}

func (m *silentMinute) gap() time.Duration { return time.Minute / time.Duration(m.most) }

// take notes an attempt that tr has counted, and reports whether the minute is full.
func (m *silentMinute) take(tr *slidingWindow, now policy.Instant) bool {
	held := tr.held(now)
	if held > m.most+m.extra {
		size, extra := m.next(now)
		m.least, m.most, m.extra, m.raised = m.least+size-m.most, size, extra, now
	}
	m.due = max(m.due-1, 0)
	return held >= m.most
}
