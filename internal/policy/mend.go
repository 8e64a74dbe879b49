package policy

import (
	"math"
	"slices"
)

// mend forgets each part of r that no process could have written. A checksum
// shows only that the bytes are the ones stored, and an impossible count or
// number would otherwise bring down every process that shares the record.
func (r *Record) mend() {
	if !r.circuit.sound() {
		r.circuit = circuit{}
	}
	if !r.meters.sound() {
		r.meters = meters{}
	}
	if !r.silent.sound() {
		r.silent = silent{}
	}
	if k := &r.tokens; !finite(k.bytes, k.input, k.output, r.recent) || !finite(k.drawn[:]...) || !finite(k.near[:]...) {
		r.tokens, r.recent = tokens{}, 0
	}
}

func (c *circuit) sound() bool {
	const room = uint64(len(tally{}.slices))
	return c.cause < Outcomes && c.breaker.results.n <= room && c.breaker.strikes.n <= room
}

func (ms *meters) sound() bool {
	if ms.n > uint64(len(ms.all)) {
		return false
	}
	for i := range ms.n {
		if m := &ms.all[i]; m.unit >= units || !finite(m.limit, m.rate, m.level, m.leak, m.margin) {
			return false
		}
	}
	return true
}

func (s *silent) sound() bool {
	r, c := &s.rate, &s.cap
	return s.guess <= aMinute && (s.guess != aMinute || s.minute.most > 0) && c.confirmed >= 0 && c.confirmed < Off && (s.guess != aCap || c.allowed > 0 && c.allowed <= Off) &&
		finite(r.perSecond, r.trust, r.taken, r.push, r.burst, r.safe, r.unsafe, r.proposed)
}

// finite reports whether all are numbers, and small enough to multiply.
func finite(all ...float64) bool {
	return !slices.ContainsFunc(all, func(x float64) bool { return !(math.Abs(x) < 1e100) })
}
