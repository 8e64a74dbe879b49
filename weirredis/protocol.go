package weirredis

import (
	"strconv"

	"github.com/weir/weir/internal/state"
)

// How processes share a record
//
// Redis holds the latest state of each record, and runs no policy. Each process has a cell
// with two values: base, the last state that it saw, and local, which is base with the
// process's own changes. Calls read and change local, and so seldom wait.
//
// A record is kept as small parts (snapshot.go), and Redis numbers its writes. In the one
// kind of exchange that there is (exchange.go), a process sends the parts that it has changed
// and the last number that it saw. It gets back a delta: the parts that have changed since.
//
//	process A                      Redis                      process B
//	base 7, local 7+a              write 7                  base 7, local 7+b
//	    |-- a, if still 7 ---------->|                            |
//	    |<------------- taken: 8 ----|<---------- b, if still 7 --|
//	base 8, local 8                  |---- lost: 8 is 7+a ------->|
//	    |                            |                      base 8, local 8+b
//	    |                            |<---------- b, if still 8 --|
//	    |<-- 9 is 8+b, if needed ----|---- taken: 9 ------------->|
//	base 9, local 9                write 9                  base 9, local 9
//
// What is written. There are two kinds of part.
//
//   - The facts, such as the circuit and the buckets, may be changed by any process. They
//     are cut into blocks, and written by compare-and-swap on the record's head.
//   - Each process has an entry in the shared queue, which it writes without a comparison,
//     at least once a second. Redis removes an entry when those heartbeats stop. A heartbeat
//     changes no part, so no other process has to hear of it.
//
// When it is written (write.go). Package replication says how urgent each change is. One that
// can wait, such as a call with allowance to spare, is made to local and sent later in a batch.
// If that swap loses, the change is merged into the newer base, as b is above. One that must
// be agreed, such as a turn at a limit or a canary, is sent before the call goes on. If that
// swap loses, the policy decides again from the newer base, after a pause if it keeps losing.
// A failure or a trip that loses instead reserves the next swap, so that a busy record cannot
// starve it.
//
// Who hears of it (subscriber.go). Telling every process of every write would cost the square
// of their number, and a process with an old base can do no harm at a limit: its swap loses.
//
//   - The followers are the few processes whose waiters are next. They are sent every delta,
//     so that no turn goes unused. Each writer keeps their list up to date.
//   - Every process is sent what must stop its calls from leaving without a swap: a failure,
//     a trip, a new limit, or the end of the allowance to spare. Other changes that someone
//     may be waiting for go to all as well, but the larger the swarm, the more seldom,
//     and in a large one never.
//   - Every process reads the records that it is using once a second, if no heartbeat has.
//     Idle records are not read, and listings (listing.go) pass over them.
//
// With over 80 processes in a record's queue, heartbeats and reads grow rarer, down to one in
// 2.5 seconds. The time that is added is the cell's slack.
//
// A process that is sent a delta which does not follow from its base asks for what it lacks.
//
// While Redis is down (link.go), a cell is isolated: local keeps to this process's share
// of each limit, and is reconciled with Redis when that is back. If Redis comes back
// empty, the first process to notice writes its own copy.
//
// Counters need none of this, since additions can come in any order. They gather in the
// process, and are sent every 250 ms along with log entries (flush.go).
//
// Budgets are not copied at all: see budget.go.
//
// # The keys of format v2
//
// Every key is PREFIX:v2:{NAME}, and expires. The braces make a Cluster place a key by
// its name alone.
//
//	NAME              type        holds
//	a key in hex      hash        the counters of a cell or of a table's row, in the fields below
//	cells, tableN     sorted set  the keys of those hashes, by their last use or change, in seconds
//	logN              stream      a log, with each entry in the field d
//	reports           hash        each process's report, after the time it was made
//	budgets           sorted set  the budgets in use, by the time until which they are listed
//	budgetKEY                     with a suffix, one period of a budget (budget_scripts.go)
//	imported          string      nothing; it says that v1 has been imported (v1.go)
//
// A cell's record is in keys that add a suffix to the cell's.
//
//	:parts            hash        each part by its name, and the last write's number as "number"
//	:changes          sorted set  names of parts, by the last write that changed or removed each.
//	                              It goes back to the write of "floor", and older bases are read whole
//	:heartbeats       sorted set  the names of entries, by when they were last written plus any slack, in ms
//	:peers            sorted set  processes, by when they last said that they write, in ms
//	:reserved         string      the process that gets the next swap
//
// N is the fixed number of a [state.Table] or a [state.Log]. A new table, log or counter
// is just a new key or field, which older programs ignore.
const format = "v2"

// The fields of a hash. Counters are c0, c1 and so on, and words w0, w1 and so on, by
// their numbers in package state. Both are in decimal, and zero if missing.
const labelField = "label" // a storedLabel

var counterFields = func() (names [state.NumCounters]string) {
	for c := range names {
		names[c] = "c" + strconv.Itoa(c)
	}
	return names
}()

func wordField(w int) string { return "w" + strconv.Itoa(w) }

func formatKey(prefix, version, name string) string {
	return prefix + ":" + version + ":{" + name + "}"
}

func (p *process) key(name string) string { return formatKey(p.prefix, format, name) }

// sibling names a short-lived key that goes with key. It has the same braces, so a
// Cluster keeps it on the same node, and one script can use both.
func sibling(key, name string) string { return key + ":" + name }

// cacheKey is the key of a cached answer, or of an index of them. Their format has a
// version of its own, as it has in a folder.
func (p *process) cacheKey(name string) string { return formatKey(p.prefix, "v1", name) }

// salt keys the hashes that identify cells. It must not follow the format's version,
// since history refers to cells by those hashes.
func (p *process) salt() []byte { return []byte(p.prefix + ":v1") }
