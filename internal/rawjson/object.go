package rawjson

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Object is a JSON object, split into its members for reading and editing. It
// keeps their order, and the exact text of each value that is not changed. The
// zero value is {}.
type Object struct {
	members []member
	text    string // what it was parsed from, until it changes
	before  string // an element to put before it, in its array
}

// member is a key, the JSON of its value, and the text of that if it is a string.
type member struct{ key, raw, str string }

func newMember(key, raw string) member { return member{key, raw, unquote(raw)} }

func (m member) value() gjson.Result {
	if strings.HasPrefix(m.raw, `"`) {
		return gjson.Result{Type: gjson.String, Raw: m.raw, Str: m.str}
	}
	return gjson.Parse(m.raw)
}

// Clone returns a copy that can be changed without affecting o.
func (o *Object) Clone() *Object { return &Object{members: slices.Clone(o.members), text: o.text} }

func (o *Object) index(key string) int {
	return slices.IndexFunc(o.members, func(m member) bool { return m.key == key })
}

// Get returns a member's value.
func (o *Object) Get(key string) gjson.Result {
	if i := o.index(key); i >= 0 {
		return o.members[i].value()
	}
	return gjson.Result{}
}

// All yields each member's key and value, in order.
func (o *Object) All(yield func(string, gjson.Result) bool) {
	for _, m := range o.members {
		if !yield(m.key, m.value()) {
			return
		}
	}
}

// Type returns the string in the member "type".
func (o *Object) Type() string { return o.Get("type").Str }

// Has reports whether a member is there and is not null.
func (o *Object) Has(key string) bool { return o.Get(key).Type != gjson.Null }

// Changed reports whether o differs from the text that it was parsed from.
func (o *Object) Changed() bool { return o.text == "" }

// Empty reports whether there are no members.
func (o *Object) Empty() bool { return len(o.members) == 0 }

// Set gives a member a value that is made of strings, numbers and structs.
func (o *Object) Set(key string, value any) { o.SetRaw(key, string(Marshal(value))) }

// SetRaw gives a member a value that is already JSON.
func (o *Object) SetRaw(key, value string) {
	switch i := o.index(key); {
	case i < 0:
		o.members, o.text = append(o.members, newMember(key, value)), ""
	case o.members[i].raw != value:
		o.members[i], o.text = newMember(key, value), ""
	}
}

// Rename changes a member's key, if it is there.
func (o *Object) Rename(from, to string) {
	if from != to && o.Has(from) {
		o.Delete(to)
		o.members[o.index(from)].key, o.text = to, ""
	}
}

// Delete removes members.
func (o *Object) Delete(keys ...string) {
	kept := slices.DeleteFunc(o.members, func(m member) bool { return slices.Contains(keys, m.key) })
	if len(kept) < len(o.members) {
		o.members, o.text = kept, ""
	}
}

// Edit lets edit change a member, if it is an object.
func (o *Object) Edit(key string, edit func(*Object)) {
	if v := o.Get(key); v.IsObject() {
		inner := Parse(v.Raw)
		edit(inner)
		o.SetRaw(key, inner.String())
	}
}

// EditAll lets edit change every member that is an object.
func (o *Object) EditAll(edit func(*Object)) {
	for i, m := range o.members {
		if !m.value().IsObject() {
			continue
		}
		inner := Parse(m.raw)
		if edit(inner); inner.text == "" {
			o.members[i].raw, o.text = inner.String(), ""
		}
	}
}

// Filter lets keep change each element of a member that is an array, and
// removes those for which it returns false. It reports whether that removed
// them all.
func (o *Object) Filter(key string, keep func(*Object) bool) (emptied bool) {
	if !o.Get(key).IsArray() {
		return false
	}
	var kept []string
	changed := false
	for element := range Elements(o.Get(key)) {
		stays := keep(element)
		if element.before != "" {
			kept, changed = append(kept, element.before), true
		}
		if changed = changed || !stays || element.text == ""; stays {
			kept = append(kept, element.String())
		}
	}
	if changed {
		o.SetRaw(key, "["+strings.Join(kept, ",")+"]")
	}
	return changed && len(kept) == 0
}

// Each lets edit change each element of a member that is an array.
func (o *Object) Each(key string, edit func(*Object)) {
	o.Filter(key, func(element *Object) bool {
		edit(element)
		return true
	})
}

// Append adds an element that is already JSON to a member that is an array.
func (o *Object) Append(key, element string) {
	var all []string
	for _, e := range o.Get(key).Array() {
		all = append(all, e.Raw)
	}
	o.SetRaw(key, "["+strings.Join(append(all, element), ",")+"]")
}

// Precede inserts value before an element that Filter or Each is visiting.
func (o *Object) Precede(value any) { o.before = string(Marshal(value)) }

// String returns the object as JSON.
func (o *Object) String() string {
	if o.text != "" {
		return o.text
	}
	return Text(o.Bytes())
}

// Bytes is String for a caller that needs a slice of its own.
func (o *Object) Bytes() []byte {
	if o.text != "" {
		return []byte(o.text)
	}
	size := 2
	for _, m := range o.members {
		size += len(m.key) + len(m.raw) + len(`"":,`)
	}
	b := append(make([]byte, 0, size), '{')
	for i, m := range o.members {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(append(gjson.AppendJSONString(b, m.key), ':'), m.raw...)
	}
	return append(b, '}')
}

// Renumbering keeps the numbers of a stream's items consecutive when some items
// are dropped. SDKs use those numbers as indexes into a list.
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
