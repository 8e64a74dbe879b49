package rawjson

import (
	"encoding/json"
	"testing"
	"unicode/utf8"
)

func FuzzObjectsAreReadAsEncodingJSONReadsThem(f *testing.F) {
	f.Add(` { "a" : "\"\\\/\b\f\n\r\t\u003c\u00e9\ud83d\ude00" ,"\u0062":[ 1 , {"c":"]"},"x", null ], "":-1e3,"d":true}`)
	f.Add(`{"lone":"\ud83d \ude00\ud83d\u0041\ud83d\ud83d\ude00\ud83d","e":[],"f":{}}`)
	f.Add(`{"cut":"\u12`)
	f.Fuzz(func(t *testing.T, text string) {
		o := Parse(text)
		var want map[string]json.RawMessage
		if json.Unmarshal([]byte(text), &want) != nil || len(want) < len(o.members) || !utf8.ValidString(text) {
			return // It is not an object, or repeats a key.
		}
		for key, raw := range want {
			var str string
			var list []json.RawMessage
			_, _ = json.Unmarshal(raw, &str), json.Unmarshal(raw, &list) // it may be either or neither
			got, n := o.Get(key), 0
			for element := range Elements(got) {
				if n++; n > len(list) || element.String() != string(list[n-1]) {
					t.Fatalf("element %d of %s is %s", n, raw, element)
				}
			}
			if got.Raw != string(raw) || got.Str != str || n != len(list) {
				t.Errorf("%q is %s, read as %q with %d elements; want %s", key, got.Raw, got.Str, n, raw)
			}
		}
	})
}
