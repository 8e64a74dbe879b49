package state

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/bucket"
	"github.com/weir/weir/internal/policy/record"
	"github.com/weir/weir/internal/policy/stored"
)

// These tests hold format v2 to bytes that users have stored. If one fails, change the
// code and not the bytes. Adding a field, a counter or a learned section fails none.

func unhex(text string) []byte {
	data, err := hex.DecodeString(strings.Join(strings.Fields(text), ""))
	if err != nil {
		panic(err)
	}
	return data
}

// The sections of a record that users rely on, with a different value in each field.
var (
	goldenTotals  = unhex(`0100000000000000 0300000000000000 0200000000000000 01 0400000000000000`)
	goldenCircuit = unhex(`01 00 04 f701
		0500000000000000 0600000000000000 0700000000000000 0800000000000000 0900000000000000 0a00000000000000
		0b00000000000000 0c00000000000000 0d00000000000000 0e00000000000000 0f00000000000000 1000000000000000`)
	goldenBucket = unhex(`02 1100000000000000 01 00 01 0000000000005940 0000000000000040 0000000000004540
		1200000000000000 1300000000000000 1400000000000000 1500000000000000 1600000000000000
		000000000000e03f 0000000000000840`)
	goldenRecord = slices.Concat(unhex(`1700000000000000 ee00 01 2100`), goldenTotals,
		unhex(`02 6500`), goldenCircuit, unhex(`03 5f00 01 5c00`), goldenBucket)
)

func section(data []byte, tag byte) []byte {
	facts, _ := record.Split(data)
	c := stored.Decoder(facts)
	c.Section(tag)
	return c.Bytes()
}

func checkGoldenRecord(t *testing.T, data []byte) {
	t.Helper()
	var r record.Record
	r.Decode(data)
	written := r.Append(nil)
	item, _ := stored.CutItem(section(written, 3)[1:])
	if !bytes.HasPrefix(section(written, 1), goldenTotals) || !bytes.HasPrefix(section(written, 2), goldenCircuit) || !bytes.HasPrefix(item, goldenBucket) {
		t.Errorf("it is written as %x", written)
	}

	var b bucket.Bucket
	b.Fields(new(stored.Decoder(item)))
	c, h := &r.Circuit, &r.Circuit.History
	got := fmt.Sprintf("%d %v %v %d %d %v", []any{r.Changed, r.Skew, r.Sent, r.Refused, r.Peers},
		[]any{r.Answered, c.Open, c.Billing, c.Cause.String(), c.Status},
		[]any{b.Unit.String(), b.Configured, b.Stepped, b.Smoothed},
		[]any{c.Epoch, c.Culprit, c.CooldownEnds, c.PausedUntil, c.HeldUntil, c.QuotaResets, h.Trips, h.Changed, h.Outage, h.OpenFor, h.HalfOpenFor, h.HalfOpenAsOf},
		[]any{b.Window, b.At, b.Full, b.Seen, b.HeadersSeq, b.HeadersAt},
		[]float64{b.Limit, b.Rate, b.Level, b.Leak, b.Margin})
	const want = "[23 1 3 2 4] [true true false spent 503] [input_tokens true false true] " +
		"[5 6 7 8 9 10 11 12 13 14 15 16] [17 18 19 20 21 22] [100 2 42 0.5 3]"
	if got != want {
		t.Errorf("it is read as\n%s, not\n%s", got, want)
	}
}

func TestRecordKeepsItsStoredForm(t *testing.T) { checkGoldenRecord(t, goldenRecord) }

func TestEveryFieldOfAV1RecordIsCarriedOver(t *testing.T) {
	old := make([]byte, 2344)
	for at, value := range map[int]uint64{
		0: 23, 8: 1, 16: 3, 24: 2, 80: 1, 88: 4,
		96: 503<<32 | 4<<16 | 1, 104: 5, 112: 6, 120: 7, 128: 8, 136: 9, 144: 10,
		152: 12, 160: 13, 168: 14, 176: 11, 184: 15, 192: 16,
		1568: 1, 1576: 1<<24 | 1<<8 | 2, 1584: 17, 1592: 0x4059 << 48, 1600: 0x4000 << 48, 1608: 0x4045 << 48,
		1616: 18, 1624: 20, 1632: 19, 1640: 21, 1648: 22, 1656: 0x3fe0 << 48, 1664: 0x4008 << 48,
	} {
		binary.LittleEndian.PutUint64(old[at:], value)
	}
	checkGoldenRecord(t, RecordFromV1(old))
}

func TestCountersKeepTheirNumbers(t *testing.T) {
	all := []Counter{
		FastSuccesses, Refused, Retries, Fallbacks, WaitedMicroseconds, InputTokens, OutputTokens, FreeTokens,
		LatencyMicroseconds, ThinkingMicroseconds, Latencies, Waits, Trips, OpenMicroseconds, HalfOpenMicroseconds,
	}
	for _, o := range []policy.Outcome{policy.OK, policy.Throttled, policy.Unavailable, policy.Failed, policy.Spent, policy.DoesNotFit, policy.CallersFault} {
		all = append(all, Calls(o), Attempts(o))
	}
	if got := fmt.Sprintf("%d", all); got != "[0 1 2 3 4 5 6 7 8 9 24 40 56 57 58 10 17 11 18 12 19 13 20 14 21 15 22 16 23]" {
		t.Errorf("the numbers are %s", got)
	}
	for o := range policy.Outcome(policy.Outcomes) {
		if Calls(o) == 0 || Attempts(o) == 0 {
			t.Errorf("%v has no counters", o)
		}
	}
}

func TestSamplesStayReadableWhenCountersAreAdded(t *testing.T) {
	golden := unhex(`0700000000000000 0400000000000081 ac02 01`)
	want := Sample{Key: 7, Open: true, Totals: [NumCounters]uint64{Retries: 300, Trips: 1}}
	if got := want.Encode(); !bytes.HasPrefix(got, golden) {
		t.Errorf("it is written as %x", got)
	}

	var later, read [160]uint64 // as a program with more counters has them
	copy(later[:], want.Totals[:])
	if _, _, ok := decodeSample(golden, read[:]); !ok || read != later {
		t.Errorf("a later program reads %v", read)
	}
	later[NumCounters], later[128], later[159] = 5, 6, 7
	written := encodeSample(7, true, later[:])
	if _, _, ok := decodeSample(written, read[:]); !ok || read != later {
		t.Errorf("a later program reads its own as %v", read)
	}
	for _, data := range [][]byte{golden, written} {
		var got Sample
		if !got.Decode(data) || got != want {
			t.Errorf("%x is read as %+v", data, got)
		}
	}
}

func TestTablesAndLogsFitInTheFile(t *testing.T) {
	if last := tableCells(Table(len(tableSizes) - 1)); last.first+last.size > numCells {
		t.Errorf("the tables end at cell %d of %d", last.first+last.size, numCells)
	}
	size := 0
	for _, n := range logSizes {
		size += n
	}
	if size > ringsSize {
		t.Errorf("the logs take %d bytes of %d", size, ringsSize)
	}
}

func TestFileKeepsItsLayout(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(*testing.T) { // The clock stands at 2000-01-01.
		f := OpenFile(dir, slog.Default())
		defer f.Close()
		m := f.current()
		m.salt, m.slot = [48]byte{'s'}, 1
		c := f.Cell(ID{Upstream: "up", Model: "big", URL: "https://up.example", Account: "key"})
		NewReplica(f, c).Update(func(r *record.Record, _ policy.Instant) { r.Changed = 23 })
		c.Add(Retries, 3)
		c.SwapWord(1, 0, 4)
		c.AppendOnce(MinuteLog, time.Minute, []byte("sample"))
		f.CounterSet(Leases, "job").Add(Retries, 5)
		f.Append(TableLog, []byte("last"))
		f.SetReport([]byte("report"))
	})
	file, err := os.ReadFile(filepath.Join(dir, "state-v2"))
	if err != nil || len(file) != 97322048 {
		t.Fatalf("the file has %d bytes: %v", len(file), err)
	}
	for _, part := range []struct {
		name  string
		at    int
		bytes string
	}{
		{"magic and salt", 0, `7765697220737461 74652076320a0000 7300000000000000`},
		{"the claim of slot 1", 128, `1500000020000000`},
		{"a cell's head, key and time", 103232, `0114000100000000 15c41772a968b4df 80436d3800000000`},
		{"its counter", 103312, `0300000000000000`},
		{"its word", 104328, `0400000000000000`},
		{"its last step", 104472, `21c1f00000000000`},
		{"its label", 104576, `1f0000003e87cba6 15c41772a968b4df 13f32e6da0fd2aa8 acb656030ac9a595 0002 7570 626967`},
		{"a row's key", 4694344, `171b2fc1e44085c3`},
		{"its counter", 4694416, `0500000000000000`},
		{"a ring's head", 9240832, `00004352cf4c230d 2000000000000000`},
		{"a report", 9243680, `00004352cf4c230d 0600000084772fc4 7265706f7274`},
		{"a buffer's key", 44909648, `15c41772a968b4df`},
		{"its record", 44909664, `1700000000000000`},
		{"a log entry", 80544832, `0704bde906000000 00004352cf4c230d 73616d706c65`},
		{"an entry of the last log", 88933440, `825db92304000000 00004352cf4c230d 6c617374`},
	} {
		want := unhex(part.bytes)
		if got := file[part.at:][:len(want)]; !bytes.Equal(got, want) {
			t.Errorf("%s, at %d:\n got %x\nwant %x", part.name, part.at, got, want)
		}
	}
}
