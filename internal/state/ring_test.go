package state

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"
)

func TestWriterThatDiesMidEntryHoldsReadersUpForASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := OpenFile(t.TempDir(), slog.Default())
		defer f.Close()
		f.Append(EventLog, []byte("before"))
		r := f.current().ring(EventLog)
		place := r.taken.Add(64) - 64
		copy(r.bytes[place:], "sum?\x28\x00\x00\x00half of an entry")
		f.Append(EventLog, []byte("after"))

		got := f.Entries(EventLog, 0)
		if len(got) != 1 {
			t.Fatalf("read %d entries while one may still be being written", len(got))
		}
		time.Sleep(writeTime)
		if got = f.Entries(EventLog, got[0].Next); len(got) != 1 || string(got[0].Data) != "after" {
			t.Errorf("then read %+v", got)
		}
	})
}

func TestCursorFromALostFileReadsAllOfTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var place Cursor
		for _, entries := range []int{2, 5} {
			f := OpenFile(t.TempDir(), slog.Default())
			for range entries {
				f.Append(EventLog, []byte("entry"))
			}
			got := f.Entries(EventLog, place)
			if len(got) != entries || got[0].Next <= place {
				t.Fatalf("read %+v from %d", got, place)
			}
			place = got[entries-1].Next
			f.Close()
			time.Sleep(time.Millisecond)
		}
	})
}
