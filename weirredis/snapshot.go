package weirredis

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/queue"
	"github.com/weir/weir/internal/policy/record"
	"github.com/weir/weir/internal/policy/stored"
)

// parts holds parts of a record, by name. Among changes, an empty part is one that has
// been removed.
type parts map[string]string

// The names of the parts, or for blocks and entries, their first bytes.
const (
	// headPart is new whenever the facts are written, and is what a swap compares. It has
	// the checksum of the facts, the record's time of change, and 8 random bytes.
	headPart = "h"
	// A block is a piece of one section of the facts. Its name goes on with the section's
	// tag and the block's index, so a section that grows moves no block of another.
	blockPart = "b"
	// An entry is a [queue.Entry] without the time of its heartbeat. Its name goes on with
	// the ID of the process that wrote it and its own ID, in 8 bytes each.
	entryPart = "e"
	// followersPart lists the IDs of the processes that are sent every change, in hex.
	followersPart = "f"
	// peersPart is how many processes have written within peerTTL, in decimal.
	peersPart = "p"
)

const (
	blockSize    = 128
	checksumSize = 4
	// maxFollowers is how many of the next waiters are sent every change. One that joins them
	// needs a round trip to catch up, and has that many turns in which to make it.
	maxFollowers = 4
)

// factParts returns the head and the blocks of a stored record.
func factParts(data []byte) parts {
	facts, _ := record.Split(data)
	all := parts{}
	for len(facts) > 0 {
		_, rest := stored.CutItem(facts[1:])
		section := facts[:len(facts)-len(rest)]
		for i := 0; i*blockSize < len(section); i++ {
			all[blockPart+string([]byte{section[0], byte(i)})] = string(section[i*blockSize : min((i+1)*blockSize, len(section))])
		}
		facts = rest
	}
	head := binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(all.appendBlocks(nil)))
	all[headPart] = string(binary.BigEndian.AppendUint64(append(head, data[:record.ChangedSize]...), rand.Uint64()))
	return all
}

// entryName returns the name of the part for an entry that a process has written.
func entryName(process, entry uint64) string {
	return string(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64([]byte(entryPart), process), entry))
}

func isEntryName(name string) bool {
	return strings.HasPrefix(name, entryPart) && len(name) == len(entryPart)+8+8
}

// splitEntryName is the inverse of entryName.
func splitEntryName(name string) (process, entry uint64) {
	ids := []byte(name[len(entryPart):])
	return binary.BigEndian.Uint64(ids), binary.BigEndian.Uint64(ids[8:])
}

// encodeEntry returns the part for e. A heartbeat leaves it as it is.
func encodeEntry(e queue.Entry) string {
	c := stored.Encoder(nil)
	e.Published = 0
	e.Fields(&c)
	return string(c.Bytes())
}

// named returns the names that begin with kind, in order.
func (p parts) named(kind string) (names []string) {
	for name := range p {
		if strings.HasPrefix(name, kind) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// appendBlocks appends the sections of the facts, joined up again.
func (p parts) appendBlocks(dst []byte) []byte {
	for _, name := range p.named(blockPart) {
		dst = append(dst, p[name]...)
	}
	return dst
}

// apply makes the changes to p, and returns the changes that undo them.
func (p parts) apply(changes parts) (undo parts) {
	undo = make(parts, len(changes))
	for name, part := range changes {
		if undo[name], p[name] = p[name], part; part == "" {
			delete(p, name)
		}
	}
	return undo
}

// factChanges returns the changes that give p the facts of a stored record.
func (p parts) factChanges(data []byte) parts {
	changes := factParts(data)
	for _, name := range p.named(blockPart) {
		if block := changes[name]; block == p[name] {
			delete(changes, name)
		} else {
			changes[name] = block
		}
	}
	return changes
}

// decodeFacts sets work.theirs to the facts in p, with an empty queue. It reports false if
// they are missing, or do not match their checksum.
func (work *scratch) decodeFacts(p parts) bool {
	const factsAt = record.ChangedSize + stored.LengthSize
	head := []byte(p[headPart])
	if len(head) < checksumSize+record.ChangedSize {
		return false
	}
	work.encoded = p.appendBlocks(append(work.encoded[:0], make([]byte, factsAt)...))
	data, facts := work.encoded, work.encoded[factsAt:]
	if len(facts) == 0 || binary.BigEndian.Uint32(head) != crc32.ChecksumIEEE(facts) {
		return false
	}
	copy(data[:record.ChangedSize], head[checksumSize:])
	binary.LittleEndian.PutUint16(data[record.ChangedSize:], uint16(len(facts)))
	work.theirs.Decode(data)
	return true
}

// decodeEntries returns the entries in p, in an order that does not change. Redis has removed
// those whose heartbeats have stopped, so they all count as published now. The result is valid
// until the next call or the release.
func (work *scratch) decodeEntries(p parts, now policy.Instant) queue.Shared {
	q := work.entries[:0]
	for name, part := range p {
		if !isEntryName(name) {
			continue
		}
		var e queue.Entry
		work.encoded = append(work.encoded[:0], part...)
		c := stored.Decoder(work.encoded)
		if e.Fields(&c); c.End(stored.Group{}) {
			e.Published = now
			q = append(q, e)
		}
	}
	slices.SortFunc(q, func(a, b queue.Entry) int { return cmp.Compare(a.Process, b.Process) })
	work.entries = q
	return q
}

// followers returns what p's followersPart should be: the processes whose waiters are next.
func (p parts) followers() string {
	work := newScratch(nil, nil)
	defer work.release()
	if !work.decodeFacts(p) {
		return ""
	}
	r := &work.theirs
	next := work.decodeEntries(p, 0).First(maxFollowers, queue.Order{ByAge: r.ByAge(), Tenants: &r.Tenants})
	var ids []string
	for name := range p {
		if !isEntryName(name) {
			continue
		}
		if process, entry := splitEntryName(name); slices.ContainsFunc(next, func(e queue.Entry) bool { return e.Process == entry }) {
			ids = append(ids, hexID(process))
		}
	}
	slices.Sort(ids)
	return strings.Join(slices.Compact(ids), "")
}

// hexID is the ID of a process, as the names of channels have it.
func hexID(process uint64) string { return fmt.Sprintf("%016x", process) }

// snapshot is a record as Redis held it after the write with that number. Zero is no
// number, and asks Redis for the whole record.
type snapshot struct {
	number uint64
	parts  parts
}

// delta is what Redis replies and publishes: the parts that changed after the write numbered
// from, up to the one numbered to. If from is zero, that is all of them.
type delta struct {
	from, to uint64
	size     int // how many parts the record then had
	changes  parts
}

// decodeDelta reads a message of exchangeScript: a header, and then any changes.
func decodeDelta(data string) (d delta, ok bool) {
	const header = 8 + 8 + 4
	b := []byte(data)
	if len(b) < header {
		return d, false
	}
	d = delta{binary.BigEndian.Uint64(b), binary.BigEndian.Uint64(b[8:]), int(binary.BigEndian.Uint32(b[16:])), parts{}}
	for b = b[header:]; len(b) > 0; {
		name, rest := stored.CutItem(b)
		part, rest := stored.CutItem(rest)
		d.changes[string(name)], b = string(part), rest
	}
	return d, true
}

func (d delta) whole() bool { return d.from == 0 }
