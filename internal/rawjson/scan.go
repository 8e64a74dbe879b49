// Package rawjson reads and edits JSON as text, without decoding it into Go
// values. It is where weir walks JSON: Scan and Members look at a large body in
// one pass, and an Object edits one while keeping the text of everything else.
//
// Nearly all of a request to a model is the inside of strings. This package
// skips a string by searching for its closing quote, which is much faster than
// reading it, and it never recurses, so deep nesting cannot overflow the stack.
package rawjson

import (
	"bytes"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"
)

// Members calls member with the key (without its quotes) and the JSON value of
// each top-level member of an object. It reports whether the object's closing
// brace was reached. It allocates nothing, and does not validate data.
func Members(data []byte, member func(key, value []byte)) (complete bool) {
	return Scan(data, member, nil)
}

// Scan is Members that also calls onString, unless that is nil, for each member
// at any depth whose value is a string. In {"source":{"url":"x"}}, parent is
// source, key is url and value is x. Escapes are left as they are.
func Scan(data []byte, member func(key, value []byte), onString func(parent, key, value []byte)) (complete bool) {
	var (
		depth            int
		str, key, parent []byte // the last string, the last key, and the key of its object
		name             []byte // the top-level key, whose value begins at start
		start            int
		isValue          bool
	)
	for i := 0; i < len(data); i++ {
		switch c := data[i]; c {
		case '"':
			end := stringEnd(Text(data), i+1)
			if end < 0 {
				return false
			}
			str, i = data[i+1:end], end
			if isValue && onString != nil {
				onString(parent, key, str)
			}
		case ':':
			key, isValue = str, true
			if depth == 1 {
				name, start = str, i+1
			}
		case '{', '[':
			if depth == 0 && c == '[' {
				return false
			}
			depth, parent, isValue = depth+1, key, false
		case ',', '}', ']':
			if depth == 1 && start > 0 {
				member(name, bytes.TrimSpace(data[start:i]))
				start = 0
			}
			isValue = false
			if c == ',' {
				continue
			}
			if depth, parent = depth-1, nil; depth <= 0 {
				return depth == 0
			}
		}
	}
	return false
}

// Mentions reports whether data may have a member, at any depth, whose value is
// not null and whose key ends in one of the suffixes. It is a quick test of whether
// an event is worth parsing, which looks only at what stands around each colon.
func Mentions(data []byte, suffixes ...string) bool {
	for {
		colon := bytes.IndexByte(data, ':')
		if colon < 0 {
			return false
		}
		quote := colon - 1
		for quote > 0 && data[quote] <= ' ' {
			quote--
		}
		key, value := data[:max(quote, 0)], data[colon+1:]
		for _, suffix := range suffixes {
			// The first letter tells most keys apart, without a call to compare.
			start := len(key) - len(suffix)
			if start >= 0 && key[start] == suffix[0] && string(key[start:]) == suffix && !isNull(value) {
				return true
			}
		}
		data = value
	}
}

func isNull(value []byte) bool {
	for len(value) > 0 && value[0] <= ' ' {
		value = value[1:]
	}
	return bytes.HasPrefix(value, []byte("null"))
}

// maxDepth is the deepest nesting that encoding/json accepts.
const maxDepth = 10_000

// Text returns data as a string without copying it. data must not change while the
// string, or any part of it, is in use.
func Text(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

// Valid reports whether data is JSON nested no deeper than 10,000. Use it in
// place of gjson's check, which recurses without a bound: a few megabytes of
// brackets overflow the stack, and that ends the process.
func Valid(data []byte) bool { return valid(Text(data)) }

// IsObject reports whether text is Valid, and an object.
func IsObject(text string) bool {
	return strings.HasPrefix(strings.TrimSpace(text), "{") && valid(text)
}

func valid(text string) bool {
	if len(text) > maxDepth && strings.Count(text, "{")+strings.Count(text, "[") > maxDepth {
		if _, depth := measure(strings.TrimSpace(text)); depth > maxDepth {
			return false
		}
	}
	return gjson.Valid(text)
}

// Cut returns the JSON value that text begins with, and what follows it. Nothing is
// validated, and a value that does not end is all of text.
func Cut(text string) (value, rest string) {
	n, _ := measure(text)
	return text[:n], text[n:]
}

// measure returns the length of the value that text begins with, and how deep it nests.
func measure(text string) (length, deepest int) {
	for i, depth := 0, 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			if i = stringEnd(text, i+1); i < 0 {
				return len(text), deepest
			} else if depth == 0 {
				return i + 1, 0
			}
		case '{', '[':
			depth++
			deepest = max(deepest, depth)
		case '}', ']':
			if depth == 0 {
				return i, 0
			} else if depth--; depth == 0 {
				return i + 1, deepest
			}
		case ',', ' ', '\t', '\r', '\n':
			if depth == 0 {
				return i, 0
			}
		}
	}
	return len(text), deepest
}

// stringEnd returns the index of the quote that ends the string whose text
// begins at i, or -1.
func stringEnd(text string, i int) int {
	for {
		n := strings.IndexByte(text[i:], '"')
		if n < 0 {
			return -1
		}
		i += n
		// The string's opening quote stops this loop at the latest.
		run := i
		for text[run-1] == '\\' {
			run--
		}
		if (i-run)%2 == 0 {
			return i
		}
		i++
	}
}

// Partial collects a JSON object that arrives in fragments, such as a tool
// call's arguments in a stream. It tracks the braces as they come, so that the
// text is validated only when it may have ended. The zero value is empty.
type Partial struct {
	text              []byte
	depth             int
	inString, escaped bool
}

// Add appends a fragment.
func (p *Partial) Add(fragment string) {
	p.text = append(p.text, fragment...)
	for _, c := range []byte(fragment) {
		switch {
		case p.escaped:
			p.escaped = false
		case c == '"':
			p.inString = !p.inString
		case p.inString:
			p.escaped = c == '\\'
		case c == '{':
			p.depth++
		case c == '}':
			p.depth--
		}
	}
}

// Bytes returns the text so far.
func (p *Partial) Bytes() []byte { return p.text }

// Complete reports whether the text so far is a valid JSON object.
func (p *Partial) Complete() bool {
	return p.depth == 0 && bytes.HasSuffix(bytes.TrimSpace(p.text), []byte("}")) && Valid(p.text)
}
