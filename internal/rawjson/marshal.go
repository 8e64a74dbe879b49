package rawjson

import (
	"bytes"
	"encoding/json"

	"github.com/tidwall/gjson"
)

// MarshalRequest encodes a request whose conversation is in the field with this key, which it
// empties. size is about how long the result will be.
//
// encoding/json would grow a buffer to hold it all and then copy that, so it is given
// one turn at a time.
func MarshalRequest[R, T any](request *R, key string, field *[]T, size int) ([]byte, error) {
	turns := *field
	*field = []T{}
	frame, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	inside := gjson.GetBytes(frame, key).Index + len("[")

	const spare = 16 // for a format that is wordier than the caller's
	out := bytes.NewBuffer(make([]byte, 0, max(size, len(frame))+size/spare))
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
