package state

import (
	"log/slog"
	"testing"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/record"
)

// CheckOwnership fails the test unless every buffer of f has exactly one owner,
// once each slot's last owner has been cleared up after. No process may be writing.
func CheckOwnership(t *testing.T, f *File) {
	t.Helper()
	tab := f.mapping.Load()
	var owners [buffers]int
	for slot := range tab.slots {
		(&mapping{layout: tab.layout, slot: slot}).inherit()
		owners[claim(tab.slots[slot].claim.Load()).spare(slot)]++
	}
	for i := range MaxCells {
		owners[head(tab.cells[i].head.Load()).buffer(i)]++
	}
	for buffer, n := range owners {
		if n != 1 {
			t.Errorf("buffer %d has %d owners", buffer, n)
		}
	}
}

func TestWriterThatDiesMidSwapLosesNoBuffer(t *testing.T) {
	bump := func(r *record.Record, now policy.Instant) { r.Hold(1, now); r.Reset(now) }
	for _, test := range []struct {
		name    string
		swapped bool
		later   int
	}{
		{"before the swap", false, 0},
		{"before the swap, and others go on", false, 3},
		{"after the swap", true, 0},
		{"after the swap, and others go on", true, 3},
	} {
		t.Run(test.name, func(t *testing.T) {
			dir := t.TempDir()
			dying, other := OpenFile(dir, slog.Default()), OpenFile(dir, slog.Default())
			defer other.Close()
			c := dying.Cell(ID{Upstream: "up"}).(*fileCell)
			NewReplica(dying, c).Update(bump)

			p := c.place.Load()
			word, from := &p.mapping.slots[p.mapping.slot].claim, head(p.cell.head.Load())
			spare := claim(word.Load()).spare(p.mapping.slot)
			p.mapping.buffers[spare] = p.mapping.buffers[from.buffer(p.index)]
			word.Store(uint64(claim(word.Load()).begin(p.index, from.buffer(p.index), spare)))
			if test.swapped {
				p.cell.head.Store(uint64(from.next(p.mapping.slot, spare)))
			}
			dying.Close()

			r := NewReplica(other, other.Cell(ID{Upstream: "up"}))
			for range test.later {
				r.Update(bump)
			}
			CheckOwnership(t, other)
		})
	}
}
