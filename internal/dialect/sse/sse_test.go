package sse

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

// split returns the events of r as "name|data", their text, and what is left.
func split(f Framing, r io.Reader) (events []string, text, rest string) {
	b := NewBuffer(f, nil)
	for {
		err := b.Fill(r)
		for e := b.Next(); e != nil; e = b.Next() {
			events = append(events, string(e.Name)+"|"+string(e.Data))
		}
		if text += string(b.Take()); err != nil {
			return events, text, string(b.Rest())
		}
	}
}

func TestEventsAreFoundInEverySpelling(t *testing.T) {
	const whole = "\ufeffevent: a\ndata: 1\n\n: comment\n\ndata:2\r\ndata: 3\r\n\r\n{\n \"error\": 1\n}\n\n"
	events, text, rest := split(Blocks, strings.NewReader(whole+"data: half\n"))
	if want := []string{"a|1", "|", "|2\n3", "|{\n \"error\": 1\n}"}; !slices.Equal(events, want) {
		t.Errorf("got %q, want %q", events, want)
	}
	if text != whole || rest != "data: half\n" {
		t.Errorf("text %q, rest %q", text, rest)
	}
}

func TestLinesAreEvents(t *testing.T) {
	events, _, rest := split(Lines, strings.NewReader("{\"a\":1}\n{\"b\":2}\n{"))
	if !slices.Equal(events, []string{`|{"a":1}`, `|{"b":2}`}) || rest != "{" {
		t.Errorf("got %q and %q", events, rest)
	}
}

func FuzzReadsDoNotMatter(f *testing.F) {
	f.Add([]byte("event: a\r\ndata: 1\r\ndata: 2\r\n\r\n\n\ndata"))
	f.Add([]byte("event: a \r\ndata:  1\r\n\r\ndata: \n\nevent: \ndata: 2\n\ndata: 3\n\r\r\n\nevent: b\n\n{}\n\ndata: {\n\n"))
	f.Add([]byte("data: " + strings.Repeat("x", 9000) + "\n\n:\n\n"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		want, _, _ := split(Blocks, bytes.NewReader(stream))
		got, text, rest := split(Blocks, iotest.OneByteReader(bytes.NewReader(stream)))
		if !slices.Equal(got, want) || text+rest != string(stream) {
			t.Errorf("got %q from %q and %q; want %q", got, text, rest, want)
		}
	})
}

func FuzzFramesPassWholeHoweverTheyAreSplit(f *testing.F) {
	f.Add(append(Chunks.Reframe([]byte("data: {}\n\n")), Exception("throttlingException", []byte(`{"message":"slow"}`))...), uint8(3))
	f.Add([]byte("\x00\x00\x00\x00 a length that is too short"), uint8(0))
	f.Fuzz(func(t *testing.T, stream []byte, size uint8) {
		b := NewBuffer(Frames, nil)
		var passed []byte
		for piece := range slices.Chunk(stream, int(size)+1) {
			if err := b.Fill(bytes.NewReader(piece)); err != nil {
				t.Fatal(err)
			}
			for e := b.Next(); e != nil; e = b.Next() {
				if string(e.Name) == "error" && !bytes.HasPrefix(e.Data, []byte("{")) {
					t.Errorf("an error is %q", e.Data)
				}
			}
			passed = append(passed, b.Take()...)
		}
		if !bytes.Equal(append(passed, b.Rest()...), stream) {
			t.Errorf("%q became %q", stream, passed)
		}
	})
}
