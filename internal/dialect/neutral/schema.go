package neutral

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/rawjson"
)

// maxSchemaDepth bounds the work on a schema. No provider takes one so deep.
const maxSchemaDepth = 64

// WalkSchema calls visit, which may change it, for a JSON Schema and each schema
// within it. It descends only into the keywords that hold schemas, so a property
// that is named like a keyword is not mistaken for one. The order of properties is
// kept, because models write them in that order.
func WalkSchema(text string, visit func(*rawjson.Object)) string {
	var descend func(s *rawjson.Object, depth int)
	descend = func(s *rawjson.Object, depth int) {
		if s.Empty() || depth > maxSchemaDepth {
			return
		}
		inner := func(s *rawjson.Object) { descend(s, depth+1) }
		for _, key := range []string{"properties", "patternProperties", "$defs", "definitions"} {
			s.Edit(key, func(named *rawjson.Object) { named.EditAll(inner) })
		}
		for _, key := range []string{"items", "prefixItems", "additionalProperties", "anyOf", "any_of", "oneOf", "allOf", "not"} {
			s.Edit(key, inner)
			s.Each(key, inner)
		}
		visit(s)
	}
	root := rawjson.Parse(text)
	descend(root, 0)
	return root.String()
}

// ArgumentsSchema returns a tool's schema as a plain object, which is all that
// OpenAI and Anthropic take at the top level. If it has oneOf, anyOf or allOf
// there, the branches' properties are merged and the keyword moves into the
// description.
func ArgumentsSchema(text string) string {
	s := rawjson.Parse(text)
	s.Delete("$schema")
	s.Set("type", "object")
	if !s.Get("properties").IsObject() {
		s.SetRaw("properties", "{}")
	}
	for _, key := range []string{"oneOf", "anyOf", "allOf"} {
		for branch := range rawjson.Elements(s.Get(key)) {
			s.Edit("properties", func(merged *rawjson.Object) { mergeProperties(merged, branch.Get("properties")) })
		}
		MoveToDescription(s, key)
	}
	return s.String()
}

// mergeProperties adds properties to merged. A property that differs between
// branches becomes an anyOf of the two.
func mergeProperties(merged *rawjson.Object, properties gjson.Result) {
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

// MoveToDescription moves a keyword into the description, where the model still reads it.
func MoveToDescription(s *rawjson.Object, keyword string) {
	if v := s.Get(keyword); v.Exists() {
		s.Set("description", strings.TrimSpace(s.Get("description").Str+" ("+keyword+": "+v.Raw+")"))
		s.Delete(keyword)
	}
}

// IsObjectSchema reports whether a schema's only type is object.
func IsObjectSchema(text string) bool { return gjson.Get(text, "type").Str == "object" }

// DescribesObject reports whether a schema has properties, or has object among its
// types.
func DescribesObject(s *rawjson.Object) bool {
	return s.Has("properties") || slices.ContainsFunc(s.Get("type").Array(), func(t gjson.Result) bool { return t.Str == "object" })
}

// IsStrictSchema reports whether OpenAI's strict mode takes a schema: every object
// requires all of its properties, and allows no others.
func IsStrictSchema(text string) bool {
	strict := IsObjectSchema(text)
	WalkSchema(text, func(s *rawjson.Object) {
		if s.Has("oneOf") || s.Has("allOf") || s.Has("not") {
			strict = false
		}
		if DescribesObject(s) {
			closed := s.Get("additionalProperties").Type == gjson.False
			strict = strict && closed && len(s.Get("required").Array()) == len(s.Get("properties").Map())
		}
	})
	return strict
}

// InputSchema is the schema under which a tool that takes text is offered to a
// model that knows only functions.
const InputSchema = `{"type":"object","properties":{"input":{"type":"string","description":"The tool's whole input, as plain text."}},"required":["input"],"additionalProperties":false}`

// WrapInput returns text as arguments that match InputSchema.
func WrapInput(text string) string {
	return `{"input":` + string(gjson.AppendJSONString(nil, text)) + "}"
}

// UnwrapInput undoes WrapInput. It passes on other arguments as they are, so
// that the tool can tell the model what was wrong with them.
func UnwrapInput(arguments string) string {
	if input := gjson.Get(arguments, "input"); input.Type == gjson.String {
		return input.Str
	}
	return arguments
}
