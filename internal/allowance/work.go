package allowance

import "time"

// A Call is one piece of work.
type Call struct {
	Cost    float64       // in the unit of the limit that is asked
	Latency time.Duration // from admission to the end of the answer
}

// Work lists each agent's calls. An agent makes its calls one after another.
type Work [][]Call

// Shortest is a lower bound on the time in which any scheduler could finish
// the work under unused limits of one unit: no limit can be beaten, and no agent
// can outrun its own latencies. For several units, take the largest result.
func Shortest(w Work, limits ...Limit) time.Duration {
	var bound time.Duration
	for _, agent := range w {
		bound = max(bound, serial(agent))
	}
	for _, l := range limits {
		bound = max(bound, l.Shortest(w))
	}
	return bound
}

func serial(calls []Call) (total time.Duration) {
	for _, c := range calls {
		total += c.Latency
	}
	return total
}

func (w Work) cost() (total float64) {
	for _, agent := range w {
		for _, c := range agent {
			total += c.Cost
		}
	}
	return total
}

// finish is the earliest end of the work if its last call is admitted at the
// given time. That call is some agent's last, at best the quickest of them.
func (w Work) finish(admitted time.Duration) time.Duration {
	quickest := Never
	for _, agent := range w {
		if len(agent) > 0 {
			quickest = min(quickest, agent[len(agent)-1].Latency)
		}
	}
	if quickest == Never {
		return 0
	}
	return min(admitted, Never-quickest) + quickest
}
