// Package scan finds a few facts in a large JSON object without parsing it.
//
// Nearly all of a request to a model is the inside of strings, which are
// skipped at the speed of a search for one byte. Nothing is allocated, and nesting
// costs no stack. A request is not validated: that is the provider's business.
package scan

import "bytes"

// Summary describes a whole object.
type Summary struct {
	// Text is the object's size in bytes, less its inline attachments.
	Text int
	// Attachments counts images, documents and sounds, inline or linked.
	Attachments int
	// Complete says that the object's closing brace was reached.
	Complete bool
}

// Object reads body in one pass, and calls member with each top-level key, less
// its quotes, and the JSON of its value.
func Object(body []byte, member func(key, value []byte)) Summary {
	sum := Summary{Text: len(body)}
	var (
		depth            int
		str, key, parent []byte // the last string, the last key, and the key of its object
		name             []byte // the top-level key, whose value begins at start
		start            int
		isValue          bool
	)
	for i := 0; i < len(body); i++ {
		switch c := body[i]; c {
		case '"':
			end := stringEnd(Text(body), i+1)
			if end < 0 {
				return sum
			}
			str, i = body[i+1:end], end
			if isValue {
				sum.note(parent, key, str)
			}
		case ':':
			key, isValue = str, true
			if depth == 1 {
				name, start = str, i+1
			}
		case '{', '[':
			if depth == 0 && c == '[' {
				return sum
			}
			depth, parent, isValue = depth+1, key, false
		case ',', '}', ']':
			if depth == 1 && start > 0 {
				member(name, bytes.TrimSpace(body[start:i]))
				start = 0
			}
			isValue = false
			if c == ',' {
				continue
			}
			if depth, parent = depth-1, nil; depth <= 0 {
				sum.Complete = depth == 0
				return sum
			}
		}
	}
	return sum
}

// note counts value if it is an attachment.
func (s *Summary) note(parent, key, value []byte) {
	switch string(key) {
	case "data":
		if isBase64(value) && isSource(parent) {
			s.Attachments++
			s.Text -= len(value)
		}
	case "url":
		if isSource(parent) {
			s.noteURL(value)
		}
	case "image_url", "file_url", "file_data", "fileUri", "file_uri":
		s.noteURL(value)
	}
}

func (s *Summary) noteURL(url []byte) {
	s.Attachments++
	if bytes.HasPrefix(url, []byte("data:")) || isBase64(url) {
		s.Text -= len(url)
	}
}

// isSource reports whether key names an object that holds an attachment.
func isSource(key []byte) bool {
	switch string(key) {
	case "source", "image_url", "input_audio", "inlineData", "inline_data":
		return true
	}
	return false
}

// isBase64 judges by the start of value, since a document's source may also be
// plain text.
func isBase64(value []byte) bool {
	const sample = 64
	return len(value) >= sample && !bytes.ContainsAny(value[:sample], " .,:;(<{")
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
