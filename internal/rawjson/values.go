package rawjson

import (
	"bytes"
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

// MarshalRequest encodes a request to a model. field points to the request's
// conversation, whose JSON key is key, and is left empty. size is about how long
// the result will be.
//
// It gives encoding/json one turn at a time, and collects the result in a buffer
// of the right size. Given the whole request, encoding/json grows a buffer of its
// own and then copies it, and translating 4 MB allocates a third more.
func MarshalRequest[R, T any](request *R, key string, field *[]T, size int) ([]byte, error) {
	turns := *field
	*field = []T{}
	frame, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	inside := gjson.GetBytes(frame, key).Index + len("[")

	const spareShare, sparePerTurn = 16, 32 // for a format that is wordier than the caller's
	out := bytes.NewBuffer(make([]byte, 0, max(size, len(frame))+size/spareShare+len(turns)*sparePerTurn))
	out.Write(frame[:inside])
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	for i := range turns {
		if i > 0 {
			out.WriteByte(',')
		}
		if err := encoder.Encode(&turns[i]); err != nil {
			return nil, err
		}
		out.Truncate(out.Len() - len("\n"))
	}
	out.Write(frame[inside:])
	return out.Bytes(), nil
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

// HasText reports whether v is a string that is not empty, or holds one at any depth.
// Some servers write every field that they do not use, as an object of empty strings.
func HasText(v gjson.Result) bool {
	if v.Type != gjson.JSON {
		return v.Str != ""
	}
	found := v.IsArray() && v.Get("0").Str != ""
	Scan([]byte(`{"":`+v.Raw+"}"), func(_, _ []byte) {}, func(_, _, value []byte) { found = found || len(value) > 0 })
	return found
}
