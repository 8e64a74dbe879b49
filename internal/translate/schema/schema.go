// Package schema fits JSON Schemas to the subsets that providers take. The order
// of properties is kept, because models write them in that order.
package schema

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/rawjson"
)

// maxDepth bounds the work on a schema. No provider takes one so deep.
const maxDepth = 64

// walk lets visit change a schema and each one within it. It knows where
// schemas stand, so that a property named like a keyword is not taken for one.
func walk(text string, visit func(*rawjson.Object)) string {
	var descend func(s *rawjson.Object, depth int)
	descend = func(s *rawjson.Object, depth int) {
		if s.Empty() || depth > maxDepth {
			return
		}
		inner := func(s *rawjson.Object) { descend(s, depth+1) }
		for _, key := range []string{"properties", "patternProperties", "$defs", "definitions"} {
			s.Edit(key, func(named *rawjson.Object) { named.EditAll(inner) })
		}
		for _, key := range []string{"items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not"} {
			s.Edit(key, inner)
			s.Each(key, inner)
		}
		visit(s)
	}
	root := rawjson.Parse(text)
	descend(root, 0)
	return root.String()
}

// FromGemini turns Gemini's own kind of schema into JSON Schema.
func FromGemini(text string) string {
	if text == "" {
		return ""
	}
	return walk(text, func(s *rawjson.Object) {
		s.Delete("propertyOrdering", "property_ordering")
		for _, names := range [][2]string{
			{"any_of", "anyOf"}, {"min_items", "minItems"}, {"max_items", "maxItems"}, {"min_length", "minLength"}, {"max_length", "maxLength"},
		} {
			s.Rename(names[0], names[1])
		}
		for _, key := range []string{"minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties"} {
			if n, err := strconv.Atoi(s.Get(key).Str); err == nil { // protobuf writes these as strings
				s.Set(key, n)
			}
		}
		switch kind := strings.ToLower(s.Type()); {
		case kind == "type_unspecified":
			s.Delete("type")
		case kind != "" && s.Get("nullable").Bool():
			s.Set("type", []string{kind, "null"})
		case kind != "":
			s.Set("type", kind)
		}
		s.Delete("nullable")
	})
}

// Arguments returns a tool's schema as a plain object, which is all that OpenAI
// and Anthropic take at the top. Alternatives there are merged, and described.
func Arguments(text string) string {
	s := rawjson.Parse(text)
	s.Delete("$schema")
	s.Set("type", "object")
	if !s.Get("properties").IsObject() {
		s.SetRaw("properties", "{}")
	}
	for _, key := range []string{"oneOf", "anyOf", "allOf"} {
		for branch := range rawjson.Elements(s.Get(key)) {
			s.Edit("properties", func(merged *rawjson.Object) { merge(merged, branch.Get("properties")) })
		}
		describe(s, key)
	}
	return s.String()
}

// merge adds properties to merged. One that differs between branches may be either.
func merge(merged *rawjson.Object, properties gjson.Result) {
	if !properties.IsObject() {
		return
	}
	properties.ForEach(func(name, property gjson.Result) bool {
		if other := merged.Get(name.Str); other.Exists() && other.Raw != property.Raw {
			property.Raw = `{"anyOf":[` + other.Raw + "," + property.Raw + "]}"
		}
		merged.SetRaw(name.Str, property.Raw)
		return true
	})
}

// describe moves a keyword into the description, where the model still reads it.
func describe(s *rawjson.Object, keyword string) {
	if v := s.Get(keyword); v.Exists() {
		s.Set("description", strings.TrimSpace(s.Get("description").Str+" ("+keyword+": "+v.Raw+")"))
		s.Delete(keyword)
	}
}

// IsObject reports whether a schema describes an object.
func IsObject(text string) bool { return gjson.Get(text, "type").Str == "object" }

func describesObject(s *rawjson.Object) bool {
	return s.Has("properties") || slices.ContainsFunc(s.Get("type").Array(), func(t gjson.Result) bool { return t.Str == "object" })
}

// IsStrict reports whether OpenAI's strict mode takes a schema: every object is
// closed, and requires all of its properties.
func IsStrict(text string) bool {
	strict := IsObject(text)
	walk(text, func(s *rawjson.Object) {
		if s.Has("oneOf") || s.Has("allOf") || s.Has("not") {
			strict = false
		}
		if describesObject(s) {
			closed := s.Get("additionalProperties").Type == gjson.False
			strict = strict && closed && len(s.Get("required").Array()) == len(s.Get("properties").Map())
		}
	})
	return strict
}

// Closed returns a schema as Anthropic's structured output takes it, with every
// object closed and bounds moved into descriptions. Where that would rule out
// the answers that were meant, it names the obstacle instead.
func Closed(text string) (closed, obstacle string) {
	closed = walk(text, func(s *rawjson.Object) {
		s.Delete("$schema")
		s.Rename("oneOf", "anyOf")
		for _, bound := range []string{
			"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf",
			"minLength", "maxLength", "minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties",
		} {
			describe(s, bound)
		}
		if !describesObject(s) {
			return
		}
		if more := s.Get("additionalProperties"); more.IsObject() || more.Type != gjson.False && !s.Has("properties") {
			obstacle = "objects with free keys"
		}
		s.Set("additionalProperties", false)
	})
	if recursive(text) {
		obstacle = cmp.Or(obstacle, "recursion")
	}
	return closed, obstacle
}

// recursive reports whether some chain of references comes back to its start.
func recursive(text string) bool {
	const open, done = 1, 2
	state := map[string]int{}
	var loops func(ref string) bool
	loops = func(ref string) (found bool) {
		if state[ref] != 0 {
			return state[ref] == open
		}
		state[ref] = open
		target := rawjson.Parse(text)
		for _, step := range strings.Split(ref, "/")[1:] {
			target = rawjson.Parse(target.Get(step).Raw)
		}
		target.Delete("$defs", "definitions")
		walk(target.String(), func(s *rawjson.Object) {
			next := s.Get("$ref").Str
			found = found || next != "" && loops(next)
		})
		state[ref] = done
		return found
	}
	return loops("#")
}
