package bucket

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/recent"
)

// A reply's limit headers are old news when they arrive. They give the provider's
// level at the moment when it admitted that attempt. Since then the bucket has
// refilled, and other attempts have left. So the level now is
//
//	remaining + refill since the attempt left - cost of the attempts sent after it
//
// For example, the headers say that 10 requests remain, the refill is 2 a second,
// the attempt left 3 seconds ago, and 5 more have left since: the level is 11.

// connectingTime is how late an attempt of a first burst may reach the provider.
const connectingTime = 300 * time.Millisecond

// maxLeak is the largest share of a refill that is put down to outsiders.
const maxLeak = 0.8

// Since is what has happened between an attempt's leaving and its reply.
type Since struct {
	// Drawn is the cost of the attempts that were sent after it.
	Drawn policy.Cost
	// Unnumbered is how many other attempts are in flight that were not sent after
	// it. Their processes may not have charged the shared buckets for them yet.
	Unnumbered int
	// LastSent is when the latest attempt left, and Log holds those of the last minute.
	LastSent policy.Instant
	Log      *recent.Log

	// Refused says that the attempt was turned away.
	Refused bool

	// Output and Latency are those of a usual call.
	Output  float64
	Latency time.Duration
}

// Follow sets the buckets of announced limits from the headers of t's reply.
func (s *Set) Follow(headers []policy.LimitHeaders, t *policy.Ticket, since *Since, now policy.Instant) {
	for i := range headers {
		h := &headers[i]
		if !usable(h) {
			continue
		}
		b := s.Find(announcedID(h))
		if b == nil {
			b = s.Add(Bucket{Unit: h.Unit, Window: h.Window, At: now})
		}
		b.follow(h, t, since, now)
	}
}

// An announced limit is dropped once successes have stopped repeating it: at once
// if it was mentioned only in passing, and after many if it has been confirmed, by
// several replies or by a throttle. Some providers announce a limit only when they refuse.
const confirmed, fewOmissions, manyOmissions = 3, 1, 200

// Served notes that t was accepted, after its headers have been followed.
func (s *Set) Served(t *policy.Ticket) {
	for i := range s.n {
		if b := &s.buckets[i]; !b.Configured && b.Seen < t.At {
			b.Omissions++
		}
	}
	s.n = len(slices.DeleteFunc(s.All(), func(b Bucket) bool {
		return b.Omissions >= manyOmissions || b.Omissions >= fewOmissions && b.Confirmations < confirmed
	}))
}

// usable reports whether h says enough to tell when more will be allowed.
func usable(h *policy.LimitHeaders) bool {
	knownRefill := h.Limit > 0 && (h.Window > 0 || h.Reset > 0 || h.Unit == policy.InFlight || h.Unit == policy.Share)
	return h.Unit < policy.Units && h.Remaining >= 0 && (knownRefill || h.Stepped && h.Reset != 0)
}

func (b *Bucket) follow(h *policy.LimitHeaders, t *policy.Ticket, since *Since, now policy.Instant) {
	first := b.Seen == 0
	b.Seen, b.Confirmations, b.Omissions = now, min(b.Confirmations+1, confirmed), 0
	if !b.Drains() {
		b.Limit, b.Level, b.Rate, b.Stepped, b.Full = h.Limit, h.Remaining, 1, true, now.Add(h.Reset)
		return
	}
	if t.Seq <= b.HeadersSeq {
		return // A later attempt's reply came first.
	}
	if !first {
		b.slide(since.Log, now)
		b.Advance(now)
	}
	interval, wasStepped := t.At.Sub(b.HeadersAt), b.Stepped
	b.HeadersSeq, b.HeadersAt = t.Seq, t.At
	if b.setSizeAndRefill(h, t, now); !since.Refused {
		b.noticeWindow(h, t, now)
	}
	if b.Stepped {
		end := b.windowEnd(h, t, now)
		if end <= now && !first {
			return // The headers describe a window that is over.
		}
		// A window does not get longer. If it seems to, it is a sliding one.
		if first || h.Stepped || !wasStepped || !b.inWindow(h, t) || end < b.Full {
			b.Full = end
		}
	}

	least, most := b.levelBounds(h, t, since, first, now)
	if first {
		b.Level = least
		b.noteCharge(h, t, since, t.Cost[b.Unit])
		return
	}
	// A count of requests is rounded down. That is a safe margin under a large limit,
	// but under a small one it would waste much of the refill.
	if b.Unit == policy.Requests && !b.Stepped && !b.Sliding {
		most += max(1-b.Limit/50, 0)
	}
	// What a window has left when it ends is lost, which costs more than a refusal.
	if b.Stepped && !h.Stepped {
		least = most
	}
	// Where the headers leave doubt, a refused attempt is taken to have cost nothing. Otherwise
	// a sliding window would hold back that much for a whole minute.
	if since.Refused && b.Sliding {
		b.Level += t.Cost[b.Unit]
	}
	level := policy.Clamp(b.Level, least-rounding(h)/2, most+rounding(h)/2)
	b.noteCharge(h, t, since, t.Cost[b.Unit]-(level-b.Level))
	// The disorder of a first burst is no guide to what follows, nor is a window that has yet to be noticed.
	if !b.Stepped && !b.Sliding && !t.Unpaced && !slowToFill(h) {
		b.learnError(b.Level-level, interval, since.Latency)
	}
	b.Level = level
}

// rounding returns the step to which h.Remaining may have been rounded. Anthropic gives
// tokens to the nearest thousand.
func rounding(h *policy.LimitHeaders) float64 {
	if h.Unit != policy.Requests && math.Mod(h.Remaining, 1000) == 0 {
		return 1000
	}
	return 0
}

// noteCharge notes in t what a limit on tokens seems to have charged for it.
func (b *Bucket) noteCharge(h *policy.LimitHeaders, t *policy.Ticket, since *Since, likely float64) {
	if (b.Unit == policy.Tokens || b.Unit == policy.InputTokens) && h.Limit > 0 && !since.Refused {
		atMost := h.Limit - h.Remaining + rounding(h)/2
		t.Charge = policy.Charge{Unit: b.Unit, Likely: min(likely, atMost), AtMost: atMost}
	}
}

// levelBounds returns the least and the most that the provider's bucket can hold
// now, by h. first says that these are the first headers seen for the limit.
func (b *Bucket) levelBounds(h *policy.LimitHeaders, t *policy.Ticket, since *Since, first bool, now policy.Instant) (least, most float64) {
	refillSince := func(at policy.Instant) float64 {
		if b.followsLog() {
			return b.returned(h.Limit-h.Remaining, since.Log, at, now)
		}
		return b.Refill() * now.Sub(at).Seconds()
	}

	most = h.Remaining - since.Drawn[b.Unit]
	if b.Unit == policy.OutputTokens {
		most -= since.Output * float64(t.Others+1) // Output is charged as it is generated, so it is still to come.
	}
	if !b.Stepped {
		most = min(most+refillSince(t.At), b.Limit)
	}

	// Attempts that left just before t may have arrived just after it, so that the
	// headers do not count them. In a first burst each attempt may have had to
	// connect, so that goes for all of them.
	doubt := t.Near[b.Unit]
	if t.Unpaced {
		doubt = max(doubt, float64(max(t.Others, since.Unnumbered))*t.Cost[b.Unit])
	}
	least = most - min(doubt, h.Remaining)
	if b.Stepped {
		return least, most
	}

	// However a first burst is counted, the provider accepted no more of it than it
	// had, so the bucket holds at least the refill since.
	if t.Unpaced && first {
		least = max(least, min(refillSince(since.LastSent), b.Limit))
	} else if t.Unpaced {
		most = max(most, min(refillSince(t.At), b.Level))
	}
	// It may also have taken a while to connect, so some of that refill is in doubt. If
	// it was there after all, the next headers will show it, and nothing is lost.
	if t.Unpaced && !b.followsLog() {
		least -= b.Refill() * min(now.Sub(t.At), connectingTime).Seconds()
	}
	// If the bucket has been full since t left, some of the refill overflowed.
	if !first && b.Full > t.At {
		least = min(least, b.Level)
	}
	return least, most
}

// slowToFill reports whether h gives a time until full that is within its window, but far longer
// than a bucket would take.
func slowToFill(h *policy.LimitHeaders) bool {
	asBucket, slack := policy.Scale(h.Window, 1.25*(1-h.Remaining/h.Limit)), timeSlack(h)
	return h.Limit > 0 && h.Reset >= asBucket+2*slack && h.Reset <= h.Window+slack
}

// noticeWindow tells a window from a bucket, by the headers of an attempt that was
// accepted. A bucket is full as soon as what is used has flowed back. If that takes far
// longer, it is a window: a sliding one is always full a whole window after the call,
// and a fixed one at whatever time it ends.
func (b *Bucket) noticeWindow(h *policy.LimitHeaders, t *policy.Ticket, now policy.Instant) {
	if h.Window == 0 || h.Limit == 0 || h.Stepped {
		return
	}
	used, slack, usual := 1-h.Remaining/h.Limit, timeSlack(h), h.Limit/h.Window.Seconds()
	switch sinceLeft := h.Reset + now.Sub(t.At); {
	case h.Reset > h.Window+slack: // It is longer than such limits usually are.
		b.Stepped, b.Sliding = false, false
	case !b.Sliding && (used < 0.1 || !slowToFill(h)):
	case sinceLeft < h.Window-slack:
		b.Stepped, b.Sliding, b.Leak, b.Rate = true, false, 0, usual
	case !b.Stepped || b.inWindow(h, t) && now.Add(h.Reset) > b.Full.Add(2*slack):
		b.Stepped, b.Sliding, b.Leak, b.Rate = false, true, 0, usual
	}
}

// timeSlack returns how far off the times in h may be.
func timeSlack(h *policy.LimitHeaders) time.Duration { return h.Grain + h.Window/50 }

// inWindow reports whether t surely left within the fixed window that b describes.
func (b *Bucket) inWindow(h *policy.LimitHeaders, t *policy.Ticket) bool {
	return t.At < b.Full.Add(-2*timeSlack(h))
}

// setSizeAndRefill takes the limit's size and its rate of refill from h.
func (b *Bucket) setSizeAndRefill(h *policy.LimitHeaders, t *policy.Ticket, now policy.Instant) {
	limit := cmp.Or(h.Limit, max(b.Limit, h.Remaining+t.Cost[b.Unit], 1))
	if limit != b.Limit {
		b.Level += limit - b.Limit
		b.Limit, b.Leak = limit, 0
		b.Rate = limit / cmp.Or(h.Window, max(h.Reset, time.Second)).Seconds()
	}
	if b.Stepped = b.Stepped || h.Stepped; b.Stepped {
		if h.Window == 0 && h.Reset > b.period() {
			b.Rate = limit / h.Reset.Seconds()
		}
		return
	}

	// The same header can mean a minute at one provider and a day at another. What
	// is used, over the time until full, gives the true refill, within the rounding
	// of both. That overrules the usual window if the two disagree.
	used, rounding := limit-h.Remaining, max(rounding(h), 1)
	if h.Reset <= 0 || used <= 0 || b.Sliding {
		return
	}
	slowest := 0.95 * (used - rounding) / (h.Reset + h.Grain + now.Sub(t.At)).Seconds()
	fastest := 1.05 * (used + rounding) / max(h.Reset-h.Grain, 0).Seconds()
	possible := func(rate float64) bool { return slowest <= rate && rate <= fastest }
	usual := limit / h.Window.Seconds()
	// If much is used and yet it is full within the usual window, it is no slower than usual.
	withinWindow := usual > fastest && used >= limit/10 && h.Reset <= h.Window+h.Grain
	if h.Window > 0 && (withinWindow || possible(usual) && used > 4*rounding) {
		b.Rate = usual
	} else if !possible(b.Rate) {
		b.Rate, b.Leak = used/h.Reset.Seconds(), 0
	}
}

// windowEnd returns when the fixed window that h describes is over.
func (b *Bucket) windowEnd(h *policy.LimitHeaders, t *policy.Ticket, now policy.Instant) policy.Instant {
	end := now.Add(h.Reset)
	if !h.Stepped {
		end = end.Add(h.Grain) // The time may have been rounded down.
	}
	if h.Reset == 0 && h.Remaining == 0 {
		end = now.Add(max(h.Grain, b.period()/60))
	}
	// However late the reply, a window ends within its length of any call in it.
	if h.Window > 0 && h.Reset <= h.Window+h.Grain {
		end = min(end, t.At.Add(h.Window+h.Window/50))
	}
	return end
}

// learnError adjusts Leak and Margin, after the level turned out too high by excess
// (or too low, if that is negative) over the interval since the last headers.
func (b *Bucket) learnError(excess float64, interval, latency time.Duration) {
	refilled := b.Rate * max(interval, 0).Seconds()
	// The effect of a change shows only a latency later, so the leak moves slowly
	// enough not to overshoot.
	settling := max(5*time.Second, 4*latency, interval)
	b.Leak = policy.Clamp(b.Leak+policy.Clamp(excess, -refilled, refilled)/settling.Seconds(), 0, maxLeak*b.Rate)
	b.Margin = policy.Clamp(max(0.95*b.Margin, excess), 0, b.Limit/10)
}

// Explain reports whether the headers of a throttled reply show that an announced
// limit had too little left for the attempt. If so, that bucket becomes more careful.
func (s *Set) Explain(t *policy.Ticket, res *policy.Result, now policy.Instant) bool {
	for i := range res.Limits {
		h := &res.Limits[i]
		b := s.Find(announcedID(h))
		if b == nil || !b.Drains() {
			continue
		}
		need := t.Cost[b.Unit]
		if b.Unit != policy.Requests {
			need *= estimateError
		}
		if h.Remaining < need {
			b.overdrawn(h, res.Hint, t.Cost[b.Unit], now)
			return true
		}
	}
	return false
}

func (b *Bucket) overdrawn(h *policy.LimitHeaders, hint time.Duration, cost float64, now policy.Instant) {
	b.Margin, b.Confirmations = min(b.Margin+cost/2, b.Limit/10), confirmed
	switch {
	case !b.Stepped && !b.Sliding && h.Reset > 2*time.Second && hint >= h.Reset-h.Grain-h.Reset/20 && cost < b.Limit/4:
		// A bucket has room for a call long before it is full. Being told to wait
		// until then reveals a window. If that is a whole one away, it may well be a sliding one.
		b.Sliding = (h.Reset - h.Window).Abs() <= timeSlack(h)
		b.Stepped, b.Level, b.Full, b.Leak = !b.Sliding, 0, now.Add(h.Reset+h.Grain), 0
		b.Rate = b.Limit / max(b.Window, h.Reset).Seconds()
	case b.Stepped && !h.Stepped && hint > 0 && hint < h.Reset/2 && (h.Reset-h.Window).Abs() <= timeSlack(h):
		// A fixed window has no room until it ends. This one only seemed fixed, as its calls came in bursts.
		b.Stepped, b.Sliding = false, true
	case !b.Stepped && !b.followsLog() && hint > 0:
		// The provider has said when it will have room for this call.
		b.Level = max(b.Level, min(cost, b.Limit)-b.Refill()*hint.Seconds())
	}
}
