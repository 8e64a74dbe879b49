// Package stored is the encoding in which a record is kept and shared. It does not
// depend on Go's memory layout, and it lets a record change without a migration.
//
// A value lists its fields once, in a method that both encodes and decodes them:
//
//	func (b *Bucket) Fields(c *stored.Codec) {
//		c.Float(&b.Level)
//		stored.Int(c, &b.At)
//	}
//
// Fields are little-endian, have a fixed width, and carry no names. They are
// grouped into sections, each with a tag and a length, and into the items of a
// list, each with a length. That allows two kinds of change:
//
//   - A field may be added at the end of a section or an item. It decodes as zero
//     from bytes that were written without it.
//   - A section may be replaced by one with a new tag. The old one is then ignored,
//     so this suits only what can be learned again.
package stored

import (
	"encoding/binary"
	"math"
)

// Codec either encodes or decodes the fields that it is given.
//
// A record is encoded twice in every call. So a Codec moves an offset through its
// bytes, which costs far less than cutting or appending to a slice for each field.
type Codec struct {
	data []byte
	// at is where the next field is. end is where a decoder's present group ends, or an
	// encoder's room.
	at, end  int
	decoding bool
	damaged  bool // a field of the present section is impossible
}

// Encoder returns a Codec that appends to dst.
func Encoder(dst []byte) Codec { return Codec{data: dst[:cap(dst)], at: len(dst), end: cap(dst)} }

// Decoder returns a Codec that reads data.
func Decoder(data []byte) Codec { return Codec{data: data, end: len(data), decoding: true} }

// Bytes returns what an encoder has written, or what a decoder has yet to read.
func (c *Codec) Bytes() []byte {
	if c.decoding {
		return c.data[c.at:c.end]
	}
	return c.data[:c.at]
}

// Group is a section or an item that has been begun, to be passed to [Codec.End]. For
// an encoder, at is where its fields begin. A decoder goes on from at to end afterwards.
type Group struct{ at, end int }

// LengthSize is the size of the length that comes before a group's fields.
const LengthSize = 2

// Omits reports whether a section can be left out, given whether all its fields are
// zero. That is so only for an encoder.
func (c *Codec) Omits(zero bool) bool { return zero && !c.decoding }

// Section begins the section with that tag. A decoder finds it wherever it is,
// and reads a missing one as all zeros. Sections do not nest.
func (c *Codec) Section(tag byte) Group {
	c.damaged = false
	if !c.decoding {
		Byte(c, &tag)
		return c.Item()
	}
	outer := Group{c.at, c.end}
	for c.at < outer.end {
		found := c.data[c.at] == tag
		c.at++
		if g := c.Item(); !found {
			c.at, c.end = g.at, g.end
			continue
		}
		break
	}
	return outer
}

// Item begins the next item of a list.
func (c *Codec) Item() Group {
	var length uint16
	if c.Short(&length); !c.decoding {
		return Group{at: c.at}
	}
	g := Group{min(c.at+int(length), c.end), c.end}
	c.end = g.at
	return g
}

// End ends g. It reports false if a decoder found an impossible value in the
// section, which the caller must then forget.
func (c *Codec) End(g Group) bool {
	if c.decoding {
		c.at, c.end = g.at, g.end
		return !c.damaged
	}
	binary.LittleEndian.PutUint16(c.data[g.at-LengthSize:], uint16(c.at-g.at))
	return true
}

// CutItem returns the fields of the item at the start of data, and what follows it.
func CutItem(data []byte) (fields, rest []byte) {
	if len(data) < LengthSize {
		return nil, nil
	}
	end := min(LengthSize+int(binary.LittleEndian.Uint16(data)), len(data))
	return data[LengthSize:end], data[end:]
}

// Require marks the section as damaged unless ok. A checksum shows only that the
// bytes are the ones stored, and an impossible count or number would otherwise
// bring down every process that shares the record.
func (c *Codec) Require(ok bool) { c.damaged = c.damaged || !ok }

// next returns the bytes of the next field, which has n of them.
func (c *Codec) next(n int) []byte {
	if c.at += n; c.at > c.end {
		return c.pastEnd(n)
	}
	return c.data[c.at-n:]
}

// pastEnd is next for a field that does not fit. An encoder makes room for it, and a
// decoder reads zeros.
func (c *Codec) pastEnd(n int) []byte {
	if c.decoding {
		c.at = c.end
		return zeros[:]
	}
	c.data = append(c.data, make([]byte, len(c.data)+len(zeros))...)
	c.end = len(c.data)
	return c.data[c.at-n:]
}

var zeros [8]byte

// Int stores an integer, a time or a duration in eight bytes.
func Int[T ~int | ~int64 | ~uint32 | ~uint64](c *Codec, v *T) {
	if field := c.next(8); c.decoding {
		*v = T(binary.LittleEndian.Uint64(field))
	} else {
		binary.LittleEndian.PutUint64(field, uint64(*v))
	}
}

// Short stores a small count in two bytes.
func (c *Codec) Short(v *uint16) {
	if field := c.next(2); c.decoding {
		*v = binary.LittleEndian.Uint16(field)
	} else {
		binary.LittleEndian.PutUint16(field, *v)
	}
}

// Byte stores an enumerated value in one byte.
func Byte[T ~int8 | ~uint8](c *Codec, v *T) {
	if field := c.next(1); c.decoding {
		*v = T(field[0])
	} else {
		field[0] = byte(*v)
	}
}

// Bool stores a flag in one byte.
func (c *Codec) Bool(v *bool) {
	switch field := c.next(1); {
	case c.decoding:
		*v = field[0] != 0
	case *v:
		field[0] = 1
	default:
		field[0] = 0
	}
}

// Float stores a number in eight bytes. It must be small enough to multiply.
func (c *Codec) Float(v *float64) {
	if field := c.next(8); c.decoding {
		*v = math.Float64frombits(binary.LittleEndian.Uint64(field))
		c.Require(math.Abs(*v) < 1e100)
	} else {
		binary.LittleEndian.PutUint64(field, math.Float64bits(*v))
	}
}

// Len stores the length of a list that has room for at most 255 items.
func (c *Codec) Len(n *int, room int) {
	length := uint8(*n)
	if Byte(c, &length); int(length) > room {
		length, c.damaged = 0, true
	}
	*n = int(length)
}
