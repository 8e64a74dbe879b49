package state

import (
	"time"

	"github.com/weir/weir/internal/policy"
)

// Ledger is a few running totals and words that all processes keep under one
// name. Each [Cell] is one. It is safe for concurrent use.
type Ledger interface {
	// Name is cut to MaxName bytes, for a ledger of a Book.
	Name() string
	// Key is the same in all processes, and tells the ledger from all others.
	Key() uint64

	// Add is cheap, and other processes may see it a moment later.
	Add(c Counter, n uint64)
	Count(c Counter) uint64

	// Word is zero until it is swapped.
	Word(w Word) uint64
	// SwapWord sets w if it is still from. Of all the processes that try, one
	// succeeds. It may take a round trip, so it is never on a call's path.
	SwapWord(w Word, from, to uint64) bool

	// Mark appends entry to l, unless this ledger has been marked in l since the
	// clock last passed a multiple of step. It waits for nothing.
	Mark(l Log, step time.Duration, entry []byte)
	// Used is when the ledger was last opened or marked, to the second.
	Used() policy.Instant
}

// Book is a set of ledgers. Past its Size, a new one evicts the one least
// recently used, so no book can crowd out another, or the cells.
type Book uint8

// The books.
const (
	Agents Book = iota // one for each agent
	Tiers              // one for each tier that has answered for a dependency
	Duties             // one for each job that processes take turns at

	books = iota
)

const maxAgents, maxTiers, maxDuties = 1024, 512, 64

// Size returns how many ledgers b holds.
func (b Book) Size() int { return [books]int{maxAgents, maxTiers, maxDuties}[b] }

// Word names one of a ledger's words. What they mean is up to the ledger's users.
type Word uint8

// Words is how many words a ledger has.
const Words = 8

// Counter names one of a ledger's running totals.
type Counter uint8

// Buckets is how many counters a histogram has.
const Buckets = 16

// The counters.
const (
	// Bypassed is the calls that succeeded at once while the record was calm.
	// They are in no other counter of calls or attempts.
	Bypassed Counter = iota
	// Refused is the calls that weir itself ended.
	Refused
	Retries
	Fallbacks
	WaitedMicroseconds
	InputTokens
	OutputTokens
	// FreeTokens is the input tokens that count against no limit.
	FreeTokens
	// LatencyMicroseconds is the sum of what the Latencies count.
	LatencyMicroseconds
	// ThinkingMicroseconds is the time between one agent's calls.
	ThinkingMicroseconds

	firstCalls
	firstAttempts = firstCalls + policy.Outcomes

	// Latencies begins the histogram of successes that were timed.
	Latencies = firstAttempts + policy.Outcomes
	// Waits begins the histogram of calls that waited.
	Waits = Latencies + Buckets

	// Counters is how many counters there are.
	Counters = Waits + Buckets
)

// Calls is the counter of calls that ended in o.
func Calls(o policy.Outcome) Counter { return firstCalls + Counter(o) }

// Attempts is the counter of attempts that ended in o.
func Attempts(o policy.Outcome) Counter { return firstAttempts + Counter(o) }
