package scan

import (
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"
)

// maxDepth is encoding/json's bound on nesting.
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
