package state

import "github.com/weir/weir/internal/policy"

// Log names a list that all processes append to. Past its Size, the oldest
// entries give way, so no log can crowd out another.
type Log uint8

// The logs.
const (
	EventLog    Log = iota // trips, recoveries and alarms
	FallbackLog            // fallbacks, which can come in floods
	MomentLog              // the cells' totals, every few seconds
	MinuteLog              // the cells' totals, every minute
	BookLog                // the other ledgers' totals, every minute

	logs = iota
)

const (
	eventLogSize    = 1 << 19
	fallbackLogSize = 1 << 19
	momentLogSize   = 1 << 20
	minuteLogSize   = 8 << 20
	bookLogSize     = 4 << 20

	allLogsSize = eventLogSize + fallbackLogSize + momentLogSize + minuteLogSize + bookLogSize
)

// Size returns about how many bytes l holds.
func (l Log) Size() int {
	return [logs]int{eventLogSize, fallbackLogSize, momentLogSize, minuteLogSize, bookLogSize}[l]
}

// MaxEntry is the size of the largest entry. A larger one is dropped.
const MaxEntry = 4000

// Cursor is a place in a log. Later places are greater, even if the state has
// been lost in between. Zero is before them all.
type Cursor uint64

// Entry is one entry of a log.
type Entry struct {
	// Next is the place just after it.
	Next Cursor
	// At is when it was appended.
	At   policy.Instant
	Data []byte
}
