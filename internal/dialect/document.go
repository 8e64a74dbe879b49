package dialect

import (
	"bytes"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/dialect/scan"
	"github.com/weir/weir/internal/dialect/sse"
)

// ReadDocument calls member for each member of a 2xx body, and judges what is
// the same in every dialect: whether the body is cut, and whether it is an
// error. A body that is not a JSON object is neither, unless it is blank.
func ReadDocument(body []byte, member func(key, value []byte)) Answer {
	body = bytes.TrimSpace(body) // blank lines keep a connection alive
	if len(body) > 0 && body[0] != '{' {
		return Answer{}
	}
	var a Answer
	summary := scan.Object(body, func(key, value []byte) {
		if string(key) == "error" {
			a.Failed = Filled(gjson.ParseBytes(value))
		}
		member(key, value)
	})
	a.Cut = !summary.Complete
	return a
}

// Filled reports whether v is a string, array or object with something in it.
func Filled(v gjson.Result) bool {
	if v.Type == gjson.JSON {
		return strings.Trim(v.Raw, "{}[] \t\r\n") != ""
	}
	return v.Str != ""
}

// Number reads a count, which is never negative or large enough to overflow a
// sum.
func Number(v gjson.Result) int {
	return int(min(max(v.Num, 0), 1<<28))
}

// EventType returns an event's name or, where it has none, its data's type.
func EventType(e *sse.Event) []byte {
	if len(e.Name) > 0 {
		return e.Name
	}
	return []byte(gjson.GetBytes(e.Data, "type").Str)
}
