package infer

import (
	"math"

	"github.com/weir/weir/internal/policy/stored"
)

// score counts the results of attempts, apart by what a candidate predicted for
// them. The counts fade with each throttle.
type score struct{ room, full results }

type results struct{ accepted, refused float64 }

func (s *score) fields(c *stored.Codec) {
	for _, n := range [...]*float64{&s.room.accepted, &s.room.refused, &s.full.accepted, &s.full.refused} {
		c.Float(n)
		c.Require(*n >= 0)
	}
}

func (s *score) where(predictedFull bool) *results {
	if predictedFull {
		return &s.full
	}
	return &s.room
}

// addAccepted counts an attempt as it leaves, or takes one back if n is -1. Waiting to
// see it accepted would favour every candidate that predicts refusals, since those
// come back sooner.
func (s *score) addAccepted(predictedFull bool, n float64) {
	r := s.where(predictedFull)
	r.accepted = max(r.accepted+n, 0)
}

func (s *score) addRefused(predictedFull bool) {
	s.room = results{s.room.accepted * scoreKept, s.room.refused * scoreKept}
	s.full = results{s.full.accepted * scoreKept, s.full.refused * scoreKept}
	s.where(predictedFull).refused++
}

func (s *score) merge(base, other *score) {
	s.room.accepted += max(other.room.accepted-base.room.accepted, 0)
	s.full.accepted += max(other.full.accepted-base.full.accepted, 0)
}

// evidence returns how much better the candidate's predictions account for the
// results than a single rate of refusals does. It is the logarithm of the ratio of
// the two likelihoods, as in a G-test. For example, if 100 attempts were accepted
// as predicted and one was refused as predicted, it is 5.6: that is 270 times
// likelier if the candidate is right. Guesses that have nothing to do with the
// results score about 0.5.
func (s *score) evidence() float64 {
	if s.full.refused*s.room.accepted <= s.room.refused*s.full.accepted {
		return 0 // It predicts no better than chance, or the wrong way round.
	}
	all := results{s.room.accepted + s.full.accepted, s.room.refused + s.full.refused}
	return s.room.logLikelihood() + s.full.logLikelihood() - all.logLikelihood()
}

// logLikelihood is that of r, if each attempt was refused with the share seen in r.
func (r results) logLikelihood() float64 {
	if r.accepted <= 0 || r.refused <= 0 {
		return 0
	}
	n := r.accepted + r.refused
	return r.accepted*math.Log(r.accepted/n) + r.refused*math.Log(r.refused/n)
}
