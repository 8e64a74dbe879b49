package rawjson

import (
	"iter"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// Parse splits text, which is valid JSON, into members. A value that is not an
// object gives an Object with no members, whose String is still that value until a
// member is set.
func Parse(text string) *Object {
	o := &Object{text: text}
	rest, isObject := strings.CutPrefix(skipToValue(text), "{")
	if !isObject {
		return o
	}
	// Collecting the members on the stack first saves growing a slice on the heap.
	members := make([]member, 0, 16)
	for rest = skipToValue(rest); strings.HasPrefix(rest, `"`); rest = skipToValue(rest) {
		var key, value string
		key, rest = Cut(rest)
		value, rest = Cut(skipToValue(rest))
		members = append(members, newMember(unquote(key), value))
	}
	o.members = append(o.members, members...)
	return o
}

// Elements yields the elements of v, if it is an array.
func Elements(v gjson.Result) iter.Seq[*Object] {
	return func(yield func(*Object) bool) {
		rest, isArray := strings.CutPrefix(v.Raw, "[")
		for isArray {
			var element string
			if element, rest = Cut(skipToValue(rest)); element == "" || !yield(Parse(element)) {
				return
			}
		}
	}
}

func skipToValue(text string) string {
	for text != "" && (text[0] <= ' ' || text[0] == ',' || text[0] == ':') {
		text = text[1:]
	}
	return text
}

// unquote returns the text of a JSON string, and "" for any other value. Most of a
// request passes through here. gjson would copy it twice, a byte at a time, which
// makes translating a large request a quarter slower.
func unquote(raw string) string {
	if len(raw) < len(`""`) || raw[0] != '"' {
		return ""
	}
	rest := raw[1 : len(raw)-1]
	i := strings.IndexByte(rest, '\\')
	if i < 0 {
		return rest
	}
	text := make([]byte, 0, len(rest))
	for ; i >= 0 && i+1 < len(rest); i = strings.IndexByte(rest, '\\') {
		text = append(text, rest[:i]...)
		text, rest = appendEscape(text, rest[i:])
	}
	return Text(append(text, rest...))
}

// appendEscape appends what the escape at the front of s stands for, and returns what
// follows it.
func appendEscape(text []byte, s string) (_ []byte, rest string) {
	c := s[1]
	switch c {
	case 'n':
		c = '\n'
	case 't':
		c = '\t'
	case 'r':
		c = '\r'
	case 'b':
		c = '\b'
	case 'f':
		c = '\f'
	case 'u':
		r, rest := cutRune(s)
		return utf8.AppendRune(text, r), rest
	}
	return append(text, c), s[2:]
}

// cutRune reads a \u escape, or the two that make one character.
func cutRune(s string) (r rune, rest string) {
	r, rest = cutCodeUnit(s)
	if utf16.IsSurrogate(r) && strings.HasPrefix(rest, `\u`) {
		low, after := cutCodeUnit(rest)
		if pair := utf16.DecodeRune(r, low); pair != utf8.RuneError {
			return pair, after
		}
	}
	return r, rest
}

func cutCodeUnit(s string) (unit rune, rest string) {
	end := min(len(`\u0000`), len(s))
	n, _ := strconv.ParseUint(s[len(`\u`):end], 16, 16) // the JSON is valid
	return rune(n), s[end:]
}
