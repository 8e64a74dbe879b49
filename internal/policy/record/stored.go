package record

import (
	"iter"
	"sync"

	"github.com/weir/weir/internal/policy/bucket"
	"github.com/weir/weir/internal/policy/circuit"
	"github.com/weir/weir/internal/policy/infer"
	"github.com/weir/weir/internal/policy/promptcache"
	"github.com/weir/weir/internal/policy/queue"
	"github.com/weir/weir/internal/policy/recent"
	"github.com/weir/weir/internal/policy/stored"
)

// The stored form of a record, in the encoding of package stored:
//
//	8 bytes   Changed
//	an item   the facts, as the sections below
//	items     an entry for each process, which begins with its 8-byte ID
//
// A store can so replace the facts, or one process's entry, without decoding them.

// MaxSize is the most bytes that a stored record takes, with room for later fields.
const MaxSize = 32 << 10

// ChangedSize is the size of the time that a stored record begins with, and
// ProcessSize that of the ID that each entry begins with.
const (
	ChangedSize = 8
	ProcessSize = 8
)

// The tags of the sections. A tag is never used again for something else.
//
// The first three hold what users rely on: figures, holds and the levels of
// configured limits. They may only gain fields at their ends. The rest are merely
// learned, and may be replaced under new tags.
const (
	totalsTag  = 1
	circuitTag = 2
	bucketsTag = 3

	trafficTag   = 16
	evidenceTag  = 17
	slowStartTag = 18
	costsTag     = 19
	drawnTag     = 20
	inferredTag  = 30
	recentTag    = 31
	hintsTag     = 23
	turnsTag     = 24
	streamsTag   = 25
	cacheTag     = 26
	leadersTag   = 27
	sharingTag   = 28
	tenantsTag   = 40
)

// fields encodes or decodes f. A damaged section is forgotten.
func (f *Facts) fields(c *stored.Codec) {
	totals := c.Section(totalsTag)
	stored.Int(c, &f.Skew)
	stored.Int(c, &f.Sent)
	stored.Int(c, &f.Refused)
	c.Bool(&f.Answered)
	stored.Int(c, &f.Peers)
	c.End(totals)

	section(c, circuitTag, &f.Circuit, (*circuit.Circuit).Fields)
	section(c, bucketsTag, &f.Buckets, (*bucket.Set).Fields)
	section(c, trafficTag, &f.Traffic, (*Traffic).fields)
	section(c, evidenceTag, &f.Circuit.Evidence, (*circuit.Evidence).Fields)
	optional(c, slowStartTag, &f.SlowStart, (*circuit.SlowStart).Fields)
	optional(c, costsTag, &f.Costs, (*bucket.Costs).Fields)
	section(c, drawnTag, &f.Drawn, (*bucket.Drawn).Fields)
	section(c, inferredTag, &f.Inferred, (*infer.Estimator).Fields)
	section(c, recentTag, &f.Inferred.Recent, (*recent.Log).Fields)
	optional(c, hintsTag, &f.Circuit.Hints, (*circuit.Hints).Fields)
	optional(c, turnsTag, &f.Turns, (*Turns).fields)
	optional(c, streamsTag, &f.Streams, (*Streams).fields)
	optional(c, cacheTag, &f.Cache, (*promptcache.Habits).Fields)
	optional(c, leadersTag, &f.Leaders, (*promptcache.Leaders).Fields)
	optional(c, sharingTag, &f.Sharing, (*Sharing).fields)
	optional(c, tenantsTag, &f.Tenants, (*queue.Rotation).Fields)
}

// section encodes or decodes v as the section with that tag.
func section[T any](c *stored.Codec, tag byte, v *T, fields func(*T, *stored.Codec)) {
	g := c.Section(tag)
	if fields(v, c); !c.End(g) {
		*v = *new(T)
	}
}

// optional is section for a small value that is often zero, and then takes no room.
func optional[T comparable](c *stored.Codec, tag byte, v *T, fields func(*T, *stored.Codec)) {
	if !c.Omits(*v == *new(T)) {
		section(c, tag, v, fields)
	}
}

func (t *Turns) fields(c *stored.Codec) {
	stored.Int(c, &t.Aging.Sent)
	c.Float(&t.Aging.Tokens)
	for i := range t.OutOfOrder {
		stored.Int(c, &t.OutOfOrder[i])
	}
}

func (t *Traffic) fields(c *stored.Codec) {
	stored.Int(c, &t.LastSent)
	stored.Int(c, &t.LastByte)
	stored.Int(c, &t.Latency)
	c.Float(&t.PerSecond)
	stored.Int(c, &t.FreeSlots)
	stored.Int(c, &t.FastSuccesses)
	c.Bool(&t.FastSinceFailure)
	for i := range t.Served {
		stored.Int(c, &t.Served[i].Agent)
		stored.Int(c, &t.Served[i].At)
	}
	stored.Int(c, &t.LastThrottled)
	stored.Int(c, &t.Concurrency)
}

// codecs spares each call an allocation.
var codecs = sync.Pool{New: func() any { return new(stored.Codec) }}

// Append appends the stored form of r to dst.
func (r *Record) Append(dst []byte) []byte {
	c := codecs.Get().(*stored.Codec)
	defer codecs.Put(c)
	*c = stored.Encoder(dst)
	stored.Int(c, &r.Changed)
	facts := c.Item()
	r.fields(c)
	c.End(facts)
	for i := range r.Queue {
		entry := c.Item()
		r.Queue[i].Fields(c)
		c.End(entry)
	}
	return c.Bytes()
}

// Decode sets r from a stored form. No bytes give the zero Record, and a part that
// no process could have written is left out.
func (r *Record) Decode(data []byte) {
	*r = Record{Queue: r.Queue[:0]}
	c := stored.Decoder(data)
	stored.Int(&c, &r.Changed)
	facts := c.Item()
	r.fields(&c)
	c.End(facts)
	for item := range Entries(c.Bytes()) {
		var e queue.Entry
		entry := stored.Decoder(item)
		fields := entry.Item()
		if e.Fields(&entry); entry.End(fields) && len(r.Queue) < queue.MaxEntries {
			// A process may have replaced its entry without rewriting Changed.
			r.Queue, r.Changed = append(r.Queue, e), max(r.Changed, e.Published)
		}
	}
}

// Split returns the facts and the entries of a stored record. Both are empty if
// data is too short to be one.
func Split(data []byte) (facts, entries []byte) {
	return stored.CutItem(data[min(ChangedSize, len(data)):])
}

// Entries yields each item among a stored record's entries, with its length.
func Entries(entries []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for len(entries) >= stored.LengthSize+ProcessSize {
			_, rest := stored.CutItem(entries)
			if !yield(entries[:len(entries)-len(rest)]) {
				return
			}
			entries = rest
		}
	}
}
