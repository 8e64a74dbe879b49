package policy

import "time"

// Record is all that is known about a dependency: facts, and never settings.
// The zero Record is a healthy dependency that nobody has called.
//
// A Record holds no pointer, so its memory is also its stored form. A change to
// its layout is a change of the state's format version.
type Record struct {
	// A record's own time never runs backwards: it is the clock plus skew,
	// which takes up any jump back. Every Instant below is in that time.
	touched Instant
	skew    time.Duration

	// sent numbers the attempts. An epoch is a value of sent: attempts up to it
	// left before the trip or slowdown that began the epoch, and say nothing of
	// what has happened since.
	sent uint64
	// refused counts the attempts that the dependency turned away.
	refused uint64
	// absorbed is how many of the successes that bypassed the record, while it
	// was calm, have since been counted.
	absorbed uint64
	// interrupted says that some of them came since the last setback.
	interrupted bool

	lastSent  Instant
	lastByte  Instant       // when any attempt last heard from the dependency
	latency   time.Duration // of recent successes
	recent    float64       // attempts of about the last second
	answered  bool          // whether it has ever replied
	freeSlots uint32        // for attempts in flight, as the last one left

	// others is how many processes an isolated copy leaves room for.
	others uint32

	circuit circuit
	ramp    ramp
	tokens  tokens
	trail   trail
	silent  silent
	meters  meters

	// line comes last, so that its empty seats need not be copied.
	line line
}

// time converts a reading of the clock to the record's own time.
func (r *Record) time(clock Instant) Instant {
	now := clock.Add(r.skew)
	if behind := r.touched.Sub(now); behind > time.Second {
		r.skew += behind
	}
	return max(now, r.touched)
}

// touch is time for a method that goes on to change the record.
func (r *Record) touch(clock Instant) Instant {
	r.touched = r.time(clock)
	return r.touched
}

// accepted is how many attempts have been served or may yet be.
func (r *Record) accepted() uint64 { return r.sent - r.refused }

// sentAfter is how many attempts have left since t.
func (r *Record) sentAfter(t *Ticket) uint64 { return r.sent - min(t.seq, r.sent) }

// issued reports whether t can be this record's. One that outlives the state
// it came from, and lands on a younger record, would be taken for news.
func (r *Record) issued(t *Ticket) bool { return t.seq <= r.sent+1 }

// Unused reports whether nothing has happened to the dependency yet.
func (r *Record) Unused() bool { return r.touched == 0 }

// Answered reports whether the dependency has ever replied.
func (r *Record) Answered() bool { return r.answered }

// Hold keeps the circuit open for d, with no canary.
func (r *Record) Hold(d time.Duration, clock Instant) {
	r.circuit.hold(r.sent, d, r.touch(clock))
}

// Reset closes the circuit and forgets every wait and limit.
func (r *Record) Reset(clock Instant) {
	r.circuit.close(r.sent, r.touch(clock))
	r.circuit.paused, r.circuit.held, r.circuit.down = 0, 0, 0
	r.ramp, r.silent, r.meters = ramp{}, silent{}, meters{}
}

// ShareBilling gives r what from has learned about the credit of the account
// that they share: that it is spent, or that it is back.
func (r *Record) ShareBilling(from *Record, clock Instant) {
	c, now := &r.circuit, r.touch(clock)
	switch {
	case from.circuit.billing:
		c.trip(r.sent, Spent, int(from.circuit.status), now)
		c.billing = true
		c.until = max(c.until, from.circuit.until.Add(r.skew-from.skew))
	case c.billing:
		c.close(r.sent, now)
	}
}
