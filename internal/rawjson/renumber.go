package rawjson

import (
	"slices"

	"github.com/tidwall/gjson"
)

// Renumbering closes the gaps that dropped items leave in a stream's numbers,
// which SDKs use as indexes into a list.
type Renumbering struct{ dropped []int64 }

// Drop notes that an item is gone.
func (r *Renumbering) Drop(number gjson.Result) {
	if i, found := slices.BinarySearch(r.dropped, number.Int()); !found {
		r.dropped = slices.Insert(r.dropped, i, number.Int())
	}
}

// Apply corrects the number under key, if event has one. It returns false if
// the event belongs to an item that is gone.
func (r *Renumbering) Apply(event *Object, key string) bool {
	if !event.Has(key) {
		return true
	}
	number := event.Get(key).Int()
	before, gone := slices.BinarySearch(r.dropped, number)
	event.Set(key, number-int64(before))
	return !gone
}
