package policy

// Isolate makes r a copy that is cut off from the original, and that keeps to
// its share of each limit as one of peers processes.
func (r *Record) Isolate(peers int) {
	r.others, r.line.n = uint32(max(peers-1, 0)), 0
	r.silent.rate.divide(float64(peers))
}

// Rejoin carries over to r, the original, what still matters of mine, which was
// isolated: every wait, and the lower level of each limit, so that the swarm
// does not come back in a burst. If the original has been lost, r becomes mine.
func (r *Record) Rejoin(mine *Record, clock Instant) {
	if r.Unused() {
		*r = *mine
		r.silent.rate.divide(1 / r.share())
		r.others = 0
		return
	}
	now := r.touch(clock)
	shift := now.Sub(mine.time(clock))
	if mine.circuit.paused != 0 {
		r.circuit.paused = max(r.circuit.paused, mine.circuit.paused.Add(shift))
	}
	for i := range mine.meters.n {
		m := mine.meters.all[i].shifted(shift)
		if theirs := r.meters.find(m.id()); theirs == nil {
			*r.meters.add() = m
		} else if m.unit < InFlight {
			theirs.advance(now)
			theirs.level = min(theirs.level, max(m.levelAt(now), 0))
		}
	}
	r.line.merge(&line{}, &mine.line, shift)
	r.sent, r.answered = max(r.sent, mine.sent), r.answered || mine.answered
}

// share is how many processes' worth each attempt counts for.
func (r *Record) share() float64 { return float64(r.others) + 1 }

func (r *silentRate) divide(by float64) {
	r.perSecond, r.safe, r.unsafe, r.burst = r.perSecond/by, r.safe/by, r.unsafe/by, r.burst/by
}
