// Package rawjson edits JSON objects, keeping the order of their members and
// the very text of each value that it is not asked to change.
package rawjson

import (
	"encoding/json"
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/dialect"
)

// Object is a JSON object, taken apart one level deep. The zero value is {}.
type Object struct {
	members []member
	text    string // what it was parsed from, until it changes
	before  string // an element to put before it, in its array
}

type member struct {
	key   string
	value gjson.Result
}

// Parse takes apart text, which is valid JSON. Any other value than an object
// has no members, and keeps its text until one is set.
func Parse(text string) *Object {
	o := &Object{text: text}
	if v := gjson.Parse(text); v.IsObject() {
		v.ForEach(func(key, value gjson.Result) bool {
			o.members = append(o.members, member{key.Str, value})
			return true
		})
	}
	return o
}

// Clone returns a copy that can be changed apart from o.
func (o *Object) Clone() *Object { return &Object{members: slices.Clone(o.members), text: o.text} }

func (o *Object) index(key string) int {
	return slices.IndexFunc(o.members, func(m member) bool { return m.key == key })
}

// Get returns a member's value.
func (o *Object) Get(key string) gjson.Result {
	if i := o.index(key); i >= 0 {
		return o.members[i].value
	}
	return gjson.Result{}
}

// Type returns the member by which most objects of these APIs say what they are.
func (o *Object) Type() string { return o.Get("type").Str }

// Has reports whether a member is there and is not null.
func (o *Object) Has(key string) bool { return o.Get(key).Type != gjson.Null }

// Empty reports whether there are no members.
func (o *Object) Empty() bool { return len(o.members) == 0 }

// Set gives a member a value that is made of strings, numbers and structs.
func (o *Object) Set(key string, value any) { o.SetRaw(key, string(dialect.JSON(value))) }

// SetRaw gives a member a value that is already JSON.
func (o *Object) SetRaw(key, value string) {
	switch i := o.index(key); {
	case i < 0:
		o.members, o.text = append(o.members, member{key, gjson.Parse(value)}), ""
	case o.members[i].value.Raw != value:
		o.members[i].value, o.text = gjson.Parse(value), ""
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
		if !m.value.IsObject() {
			continue
		}
		inner := Parse(m.value.Raw)
		if edit(inner); inner.text == "" {
			o.members[i].value, o.text = gjson.Parse(inner.String()), ""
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
func (o *Object) Precede(value any) { o.before = string(dialect.JSON(value)) }

// String returns the object as JSON.
func (o *Object) String() string {
	if o.text != "" {
		return o.text
	}
	size := 2
	for _, m := range o.members {
		size += len(m.key) + len(m.value.Raw) + len(`"":,`)
	}
	b := append(make([]byte, 0, size), '{')
	for i, m := range o.members {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(append(gjson.AppendJSONString(b, m.key), ':'), m.value.Raw...)
	}
	return string(append(b, '}'))
}

// Elements yields the elements of v, if it is an array.
func Elements(v gjson.Result) iter.Seq[*Object] {
	return func(yield func(*Object) bool) {
		if v.IsArray() {
			v.ForEach(func(_, element gjson.Result) bool { return yield(Parse(element.Raw)) })
		}
	}
}

// Valid reports whether text is one JSON object.
func Valid(text string) bool {
	if !strings.HasPrefix(strings.TrimSpace(text), "{") {
		return false
	}
	// gjson's check is several times faster, but recurses without a bound.
	const safeDepth = 100_000
	if strings.Count(text, "{")+strings.Count(text, "[") > safeDepth {
		return json.Valid([]byte(text))
	}
	return gjson.Valid(text)
}
