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
type Codec struct {
	data     []byte // written so far, or left to read in the present group
	decoding bool
	damaged  bool // a field of the present section is impossible
}

// Encoder returns a Codec that appends to dst.
func Encoder(dst []byte) Codec { return Codec{data: dst} }

// Decoder returns a Codec that reads data.
func Decoder(data []byte) Codec { return Codec{data: data, decoding: true} }

// Bytes returns what an encoder has written, or what a decoder has yet to read.
func (c *Codec) Bytes() []byte { return c.data }

// Group is a section or an item that has been begun, to be passed to [Codec.End].
type Group struct {
	start int    // where an encoder's fields begin
	outer []byte // what a decoder goes on with afterwards
}

// LengthSize is the size of the length that comes before a group's fields.
const LengthSize = 2

// Section begins the section with that tag. A decoder finds it wherever it is,
// and reads a missing one as all zeros. Sections do not nest.
func (c *Codec) Section(tag byte) Group {
	c.damaged = false
	if !c.decoding {
		c.data = append(c.data, tag)
		return c.Item()
	}
	g, rest := Group{outer: c.data}, c.data
	for c.data = nil; len(rest) > 0; {
		fields, after := CutItem(rest[1:])
		if rest[0] == tag {
			c.data = fields
			break
		}
		rest = after
	}
	return g
}

// Item begins the next item of a list.
func (c *Codec) Item() (g Group) {
	if c.decoding {
		c.data, g.outer = CutItem(c.data)
		return g
	}
	c.data = append(c.data, 0, 0)
	return Group{start: len(c.data)}
}

// End ends g. It reports false if a decoder found an impossible value in the
// section, which the caller must then forget.
func (c *Codec) End(g Group) bool {
	if c.decoding {
		c.data = g.outer
		return !c.damaged
	}
	binary.LittleEndian.PutUint16(c.data[g.start-LengthSize:], uint16(len(c.data)-g.start))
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

// next returns a decoder's next field of n bytes, or zeros past the group's end.
func (c *Codec) next(n int) []byte {
	if len(c.data) < n {
		c.data = nil
		return zeros[:]
	}
	field := c.data
	c.data = c.data[n:]
	return field
}

var zeros [8]byte

// Int stores an integer, a time or a duration in eight bytes.
func Int[T ~int | ~int64 | ~uint32 | ~uint64](c *Codec, v *T) {
	if c.decoding {
		*v = T(binary.LittleEndian.Uint64(c.next(8)))
	} else {
		c.data = binary.LittleEndian.AppendUint64(c.data, uint64(*v))
	}
}

// Short stores a small count in two bytes.
func (c *Codec) Short(v *uint16) {
	if c.decoding {
		*v = binary.LittleEndian.Uint16(c.next(2))
	} else {
		c.data = binary.LittleEndian.AppendUint16(c.data, *v)
	}
}

// Byte stores an enumerated value in one byte.
func Byte[T ~int8 | ~uint8](c *Codec, v *T) {
	if c.decoding {
		*v = T(c.next(1)[0])
	} else {
		c.data = append(c.data, byte(*v))
	}
}

// Bool stores a flag in one byte.
func (c *Codec) Bool(v *bool) {
	switch {
	case c.decoding:
		*v = c.next(1)[0] != 0
	case *v:
		c.data = append(c.data, 1)
	default:
		c.data = append(c.data, 0)
	}
}

// Float stores a number in eight bytes. It must be small enough to multiply.
func (c *Codec) Float(v *float64) {
	if c.decoding {
		*v = math.Float64frombits(binary.LittleEndian.Uint64(c.next(8)))
		c.Require(math.Abs(*v) < 1e100)
	} else {
		c.data = binary.LittleEndian.AppendUint64(c.data, math.Float64bits(*v))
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
