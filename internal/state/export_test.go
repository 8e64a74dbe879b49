package state

import (
	"slices"
	"unsafe"

	"github.com/weir/weir/internal/policy"
)

// BuffersAt is the offset of the records in a state file.
const BuffersAt = buffersAt

func memoryOf[T any](v *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)) }

// Harms returns a function for each part of f's file that is in use, which lets
// spoil change that part. Those with a checksum come twice: the second makes it
// fit again.
func (f *File) Harms() (all []func(spoil func([]byte))) {
	t := f.mapping.Load()
	raw := func(part []byte) { all = append(all, func(spoil func([]byte)) { spoil(part) }) }
	checked := func(s *checksum, data []byte) {
		raw(memoryOf(s))
		raw(s.of(data))
		all = append(all, func(spoil func([]byte)) { spoil(s.of(data)); s.put(data, s.of(data)) })
	}
	raw(memoryOf(&t.magic))
	raw(memoryOf(&t.salt))
	raw(memoryOf(&t.slots[t.slot].claim))
	raw(memoryOf(&t.ringHeads))
	t.setReport([]byte(`{"agent":"a","calls":1,"since":"2000-01-01T00:00:00Z"}` + "\n"))
	checked(&t.reports[t.slot].checksum, t.reports[t.slot].data[:])

	// A cell's place depends on the salt, so they are taken in order of name.
	var used []*place
	for _, c := range f.list(cellRange{0, len(t.cells)}) {
		used = append(used, c.place.Load())
	}
	slices.SortFunc(used, func(a, b *place) int { return slices.Compare([]byte(a.label.Name()), []byte(b.label.Name())) })
	for _, p := range used {
		raw(memoryOf(p.cell)[:unsafe.Offsetof(p.cell.label)])
		checked(&p.cell.label.checksum, p.cell.label.data[:])
		if h := head(p.cell.head.Load()); h != 0 {
			b := &t.buffers[h.buffer(p.index)]
			checked(&b.checksum, b.data[:])
		}
	}
	for l := range Log(len(logSizes)) {
		entries := f.Entries(l, 0)
		if len(entries) == 0 {
			continue
		}
		r, last := t.ring(l), entries[len(entries)-1]
		raw(r.bytes[:r.taken.Load()])
		all = append(all,
			func(spoil func([]byte)) { spoil(last.Data); r.append(last.Data, f.Now()) },
			func(spoil func([]byte)) { spoil(memoryOf[policy.Instant](&last.At)); r.append(last.Data, last.At) })
	}
	return all
}
