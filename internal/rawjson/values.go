package rawjson

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"
)

// Marshal encodes a value that is made only of strings, numbers and structs.
// Such a value always encodes, so there is no error to return.
func Marshal(v any) []byte {
	data, _ := json.Marshal(v)
	return data
}

// NonEmpty reports whether v is a string, array or object with something in it.
func NonEmpty(v gjson.Result) bool {
	if v.Type == gjson.JSON {
		return strings.Trim(v.Raw, "{}[] \t\r\n") != ""
	}
	return v.Str != ""
}

// Count reads a count, such as a number of tokens. The result is never negative,
// and never so large that adding up a few could overflow.
func Count(v gjson.Result) int {
	return int(min(max(v.Num, 0), 1<<28))
}

// Float returns v if it is a number, and otherwise nil.
func Float(v gjson.Result) *float64 {
	if v.Type != gjson.Number {
		return nil
	}
	return &v.Num
}

// Strings reads a string, or a list of them. It leaves out empty ones.
func Strings(v gjson.Result) (all []string) {
	for _, s := range v.Array() {
		if s.Str != "" {
			all = append(all, s.Str)
		}
	}
	return all
}

// ObjectText returns the JSON of v if it is an object, and otherwise "".
func ObjectText(v gjson.Result) string {
	if !v.IsObject() {
		return ""
	}
	return v.Raw
}
