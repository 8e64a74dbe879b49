package policy

import (
	"slices"
	"time"
)

const (
	// Heartbeat is how often a process with calls waiting or in flight must
	// [Record.Attend].
	Heartbeat = 250 * time.Millisecond

	// A process that has died or been stopped loses its place in line after
	// placeLost, and its attempts in flight and its canary after seatLost.
	placeLost = 6 * Heartbeat
	seatLost  = 8 * Heartbeat

	// maxSeats is how many processes a record keeps track of at once. Further
	// ones take their turns, but nobody sees their attempts in flight.
	maxSeats = 200

	// Every ageTurn-th turn goes to the longest wait whatever its priority, so
	// that no priority starves.
	ageTurn = 8
)

// Presence is what a process tells the others about its calls to a dependency.
// Only the process's best waiter stands in the shared line.
type Presence struct {
	// Process is not zero, and no two live processes share one.
	Process  uint64
	InFlight uint32
	Waiting  uint32

	// Since orders the best waiter among those of its Priority, and Oldest is
	// the earliest Since of any priority. Each is the later of the call's arrival
	// and its agent's last turn, so agents take turns however many calls each has.
	Since, Oldest Instant
	// Tokens is the best waiter's [Record.Estimate].
	Tokens   float32
	Priority Priority
	// Fresh says that some waiter has not failed yet.
	Fresh bool
}

type seat struct {
	Presence
	beat Instant
}

// line holds a seat for each process with calls waiting or in flight.
type line struct {
	seats [maxSeats]seat
	n     int // not stored, since the length of what is tells it
}

// ByAge reports whether the next turn goes by Oldest alone.
func (r *Record) ByAge() bool { return byAge(r.sent) }

func byAge(sent uint64) bool { return sent%ageTurn == ageTurn-1 }

// Attend publishes me, and clears the seats of processes that have gone quiet.
// It changes nothing if me was published as it is within half a heartbeat.
func (r *Record) Attend(me *Presence, clock Instant) {
	l, now := &r.line, r.time(clock)
	seats, idle := l.seats[:l.n], me.InFlight == 0 && me.Waiting == 0
	mine := slices.IndexFunc(seats, func(s seat) bool { return s.Process == me.Process })
	if mine < 0 && idle || mine >= 0 && seats[mine].Presence == *me && now.Sub(seats[mine].beat) < Heartbeat/2 {
		return
	}
	r.touched = now
	seats = slices.DeleteFunc(seats, func(s seat) bool {
		return s.Process == me.Process || now.Sub(s.beat) > seatLost
	})
	if !idle && len(seats) == maxSeats {
		seats = unseat(seats, me)
	}
	if !idle && len(seats) < maxSeats {
		seats = append(seats, seat{*me, now})
	}
	l.n = len(seats)
}

// unseat makes room for me by dropping the last in line of those with nothing
// in flight, if me has the better claim.
func unseat(seats []seat, me *Presence) []seat {
	last := -1
	for i := range seats {
		if seats[i].InFlight == 0 && (last < 0 || seats[last].before(&seats[i].Presence, false)) {
			last = i
		}
	}
	if last >= 0 && (me.InFlight > 0 || me.before(&seats[last].Presence, false)) {
		return slices.Delete(seats, last, last+1)
	}
	return seats
}

func (a *Presence) before(b *Presence, byAge bool) bool {
	switch {
	case byAge && a.Oldest != b.Oldest:
		return a.Oldest < b.Oldest
	case a.Priority != b.Priority:
		return a.Priority > b.Priority
	case a.Since != b.Since:
		return a.Since < b.Since
	}
	return a.Process < b.Process
}

func (l *line) present(process uint64, now Instant) bool {
	return slices.ContainsFunc(l.seats[:l.n], func(s seat) bool {
		return s.Process == process && s.InFlight > 0 && now.Sub(s.beat) <= seatLost
	})
}

// crowd is the line as one process sees it.
type crowd struct {
	inFlight int     // attempts, in all processes
	waiting  int     // calls, in all processes
	ahead    int     // other processes whose best waiter comes first
	tokens   float64 // that those waiters need
	fresh    bool    // whether any waiter has not failed yet
}

func (l *line) crowd(me *Presence, sent uint64, now Instant) crowd {
	c := crowd{inFlight: int(me.InFlight), waiting: int(me.Waiting), fresh: me.Fresh}
	for i := range l.seats[:l.n] {
		s := &l.seats[i]
		silence := now.Sub(s.beat)
		if s.Process == me.Process || silence > seatLost {
			continue
		}
		c.inFlight += int(s.InFlight)
		if s.Waiting == 0 || silence > placeLost {
			continue
		}
		c.waiting += int(s.Waiting)
		c.fresh = c.fresh || s.Fresh
		if s.before(me, byAge(sent)) {
			c.ahead++
			c.tokens += float64(s.Tokens)
		}
	}
	return c
}

// totals sums up the seats.
type totals struct {
	inFlight, waiting uint32
	order             Instant  // changes with any process's place in line
	priority          Priority // the highest that waits
}

func (l *line) total() totals {
	sum := totals{priority: Low - 1}
	for i := range l.n {
		s := &l.seats[i]
		sum.inFlight, sum.waiting = sum.inFlight+s.InFlight, sum.waiting+s.Waiting
		if s.Waiting > 0 {
			sum.order, sum.priority = sum.order+s.Since+1, max(sum.priority, s.Priority)
		}
	}
	return sum
}
