package gemini

import (
	"net/url"
	"strconv"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/dialect/catalog"
	"github.com/weir/weir/internal/dialect/neutral"
	"github.com/weir/weir/internal/rawjson"
)

// Provider is Google's API.
var Provider = &neutral.Provider{API: "gemini", Dialect: Dialect{}, Formats: []*neutral.Format{Format}}

// Format is generateContent.
var Format = &neutral.Format{
	Name:         "gemini",
	Codec:        codec{},
	Dialect:      Dialect{},
	Events:       events{},
	Matches:      func(path string) bool { return Dialect{}.Kind(path) == dialect.Generation && !isInteractions(path) },
	Endpoint:     endpoint,
	FormatEvent:  formatEvent,
	ReplaceModel: replaceModel,
	StreamsArray: func(path string) bool { return strings.HasSuffix(path, methodSuffix(true)) },
}

// codec translates generateContent. Its methods are in request.go, answer.go and
// edit.go.
type codec struct{}

func methodSuffix(streamed bool) string {
	if streamed {
		return ":streamGenerateContent"
	}
	return ":generateContent"
}

func endpoint(base *url.URL, model string, streamed bool) *url.URL {
	u := &url.URL{Path: "/models/" + model + methodSuffix(streamed)}
	switch {
	case strings.Contains(base.Path, "/publishers/"):
	case strings.Contains(base.Path, "/locations/"), catalog.NameAt(base) == catalog.Vertex:
		u.Path = "/publishers/google" + u.Path
	default:
		u.Path = "/v1beta" + u.Path
	}
	if streamed {
		u.RawQuery = "alt=sse"
	}
	return u
}

// replaceModel changes the model and the method at the end of path. Code
// Assist's paths have only a method.
func replaceModel(path, model string, streamed bool) string {
	path = path[:strings.LastIndexByte(path, ':')]
	if i := strings.LastIndex(path, "/models/"); i >= 0 {
		path = path[:i] + "/models/" + model
	}
	return path + methodSuffix(streamed)
}

// inEnvelope reports whether a request is in Code Assist's envelope, which holds
// the usual request under "request". Its answer comes under "response".
func inEnvelope(body *rawjson.Object) bool { return body.Has("request") }

// key returns the spelling that o uses for a member. Google's APIs accept every
// camelCase name in snake_case too.
func key(o *rawjson.Object, camel string) string {
	if o.Has(camel) {
		return camel
	}
	snake := make([]byte, 0, 32)
	for _, c := range []byte(camel) {
		if unicode.IsUpper(rune(c)) {
			snake, c = append(snake, '_'), c-'A'+'a'
		}
		snake = append(snake, c)
	}
	if o.Has(string(snake)) {
		return string(snake)
	}
	return camel
}

func get(o *rawjson.Object, camel string) gjson.Result { return o.Get(key(o, camel)) }

func object(o *rawjson.Object, camel string) *rawjson.Object { return rawjson.Parse(get(o, camel).Raw) }

// list returns a member's elements. Google's APIs accept a single value in place
// of a list of one.
func list(o *rawjson.Object, camel string) (all []*rawjson.Object) {
	for _, element := range get(o, camel).Array() {
		all = append(all, rawjson.Parse(element.Raw))
	}
	return all
}

// toJSONSchema converts Gemini's own kind of schema to JSON Schema.
func toJSONSchema(text string) string {
	if text == "" {
		return ""
	}
	return neutral.WalkSchema(text, func(s *rawjson.Object) {
		s.Rename("any_of", "anyOf")
		s.Delete("propertyOrdering", "property_ordering")
		for _, names := range [][2]string{
			{"min_items", "minItems"}, {"max_items", "maxItems"}, {"min_length", "minLength"}, {"max_length", "maxLength"},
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
