package weirhttp

import (
	"fmt"
	"strings"
	"time"

	"github.com/weir/weir/internal/cache"
)

// Degraded is the way in which an answer is not what was asked for. It is the
// value of the Weir-Degraded header.
type Degraded string

// The ways.
const (
	Fallback Degraded = "fallback" // another model or upstream gave it
	Stale    Degraded = "stale"    // it was given earlier, to the same request
	Similar  Degraded = "similar"  // it was given earlier, to the question in other words
)

// Degradation describes an answer that came from a tier.
type Degradation struct {
	Kind Degraded
	// Asked is the dependency that the caller addressed, and Source the one that
	// made the answer. For a stored answer they are the same.
	Asked, Source string
	// Age is how old a stored answer is.
	Age time.Duration
	// Question is what a Similar answer was given to.
	Question string
	// Reasons says why each tier before it did not answer, as "name: why".
	Reasons []string
}

// Notice returns one sentence that tells a person of d.
func (d Degradation) Notice() string {
	switch d.Kind {
	case Stale:
		return fmt.Sprintf("%s could not answer, so this is its saved answer from %s.", d.Asked, cache.Ago(d.Age))
	case Similar:
		return fmt.Sprintf("%s could not answer, so this is its saved answer from %s to a similar question: %q",
			d.Asked, cache.Ago(d.Age), excerpt(d.Question))
	}
	return fmt.Sprintf("%s could not answer, so %s did.", d.Asked, d.Source)
}

func excerpt(question string) string {
	const longest = 300
	if len(question) > longest {
		return printable(question, longest) + "…"
	}
	return strings.TrimSpace(printable(question, longest))
}
