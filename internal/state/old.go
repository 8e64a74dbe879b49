package state

import "time"

// The old names, until their users have switched.
type (
	//go:fix inline
	Ledger = CounterSet
	//go:fix inline
	Book = Table
)

// The old names, until their users have switched.
const (
	Duties    = Leases
	Words     = NumWords
	Buckets   = HistogramBuckets
	Bypassed  = FastSuccesses
	MomentLog = RecentLog
	BookLog   = TableLog
	MaxNote   = MaxReport
	NoteLife  = ReportTTL
	// Counters leaves out the three totals that NumCounters includes.
	Counters = Trips
)

type oldStore interface {
	Ledger(Table, string) CounterSet
	Ledgers(Table) []CounterSet
	Post([]byte)
	Notes() [][]byte
}

type oldCounterSet interface {
	Mark(Log, time.Duration, []byte)
}

// Ledger is CounterSet.
func (f *File) Ledger(t Table, name string) CounterSet { return f.CounterSet(t, name) }

// Ledgers is CounterSets.
func (f *File) Ledgers(t Table) []CounterSet { return f.CounterSets(t) }

// Post is SetReport.
func (f *File) Post(report []byte) { f.SetReport(report) }

// Notes is Reports.
func (f *File) Notes() [][]byte { return f.Reports() }

func (c *fileCell) Mark(l Log, step time.Duration, entry []byte) { c.AppendOnce(l, step, entry) }
