package weirtest

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// signature is what p signs a model's reasoning with.
func (p *Provider) signature(model string) string {
	sum := sha256.Sum256([]byte(p.secret + model))
	return base64.StdEncoding.EncodeToString(sum[:18])
}

// A validator checks one request against a real provider's rules, for
// [Config.Strict]. It keeps the first violation.
type validator struct {
	model     string
	signature string
	reasons   bool // the provider issues reasoning

	tools   []string // the names offered
	pending []string // the calls that have no result yet
	err     error    // the first rule broken
}

func (p *Provider) validate(req *Request) error {
	v := &validator{model: req.Model, signature: p.signature(req.Model), reasons: p.config.Reasoning}
	wireOf(req.Dialect).check(v, checkCloud(v, req))
	v.requireNoPending()
	return v.err
}

func (v *validator) require(ok bool, format string, args ...any) {
	if !ok && v.err == nil {
		v.err = fmt.Errorf(format, args...)
	}
}

func matches(pattern, text string) bool { return regexp.MustCompile(pattern).MatchString(text) }

// among reports whether word is in a list that is separated by white space.
func among(word, list string) bool { return slices.Contains(strings.Fields(list), word) }

// only refuses an object's members that are not among the known.
func (v *validator) only(object gjson.Result, known string) {
	for name := range object.Map() {
		v.require(among(name, known), "Unknown parameter: '%s'.", name)
	}
}

// without refuses members that the dialect has but the model does not.
func (v *validator) without(object gjson.Result, names ...string) {
	for _, name := range names {
		v.require(!object.Get(name).Exists(), "Unsupported parameter: '%s' is not supported with this model.", name)
	}
}

func (v *validator) role(role, known string) {
	v.require(among(role, known), "Invalid role: '%s'.", role)
}

func (v *validator) tool(name, pattern string) {
	v.require(matches(pattern, name), "Invalid tool name '%s': it must match %s.", name, pattern)
	v.require(!slices.Contains(v.tools, name), "Tool names must be unique: '%s'.", name)
	v.tools = append(v.tools, name)
}

const plainName = `^[a-zA-Z0-9_-]{1,64}$`

// call checks a tool call's id, and notes that the call needs a result.
func (v *validator) call(id, pattern string) {
	v.require(matches(pattern, id), "Invalid tool call id '%s': it must match %s.", id, pattern)
	v.pending = append(v.pending, id)
}

// result checks that a tool result answers a pending call.
func (v *validator) result(id string) {
	i := slices.Index(v.pending, id)
	if v.require(i >= 0, "No tool call found for the result of '%s'.", id); i >= 0 {
		v.pending = slices.Delete(v.pending, i, i+1)
	}
}

// requireNoPending refuses a conversation that goes on while a call has no result.
func (v *validator) requireNoPending() {
	v.require(len(v.pending) == 0, "No result found for the tool calls %q.", v.pending)
}

// arguments checks the top of a tool's schema, as OpenAI and Anthropic do.
func (v *validator) arguments(schema gjson.Result) {
	v.require(schema.Get("type").Str == "object", "A tool's schema must have the type 'object'.")
	for _, keyword := range []string{"oneOf", "anyOf", "allOf"} {
		v.require(!schema.Get(keyword).Exists(), "A tool's schema does not support %s at the top level.", keyword)
	}
}

// eachSchema steps a schema and those within it.
func eachSchema(schema gjson.Result, visit func(gjson.Result)) {
	if !schema.IsObject() {
		return
	}
	visit(schema)
	eachSchema(schema.Get("items"), visit)
	for _, holder := range []string{"properties", "$defs", "anyOf"} {
		schema.Get(holder).ForEach(func(_, inner gjson.Result) bool {
			eachSchema(inner, visit)
			return true
		})
	}
}

// closed requires an object's schema to forbid additional properties.
func (v *validator) closed(schema gjson.Result) {
	v.require(schema.Get("type").Str != "object" || schema.Get("additionalProperties").Raw == "false",
		"'additionalProperties' is required to be supplied and to be false.")
}

func (v *validator) function(f gjson.Result, namespace string) {
	v.tool(namespace+f.Get("name").Str, plainName)
	if schema := f.Get("parameters"); schema.IsObject() {
		if v.arguments(schema); f.Get("strict").Bool() {
			v.strictSchema(schema)
		}
	}
}

func (v *validator) strictSchema(schema gjson.Result) {
	eachSchema(schema, func(s gjson.Result) {
		v.closed(s)
		v.require(len(s.Get("required").Array()) == len(s.Get("properties").Map()), "'required' must include every key in 'properties'.")
	})
}

func (v *validator) outputFormat(kind string, format, prompt gjson.Result) {
	v.require(kind != "json_object" || strings.Contains(strings.ToLower(prompt.Raw), "json"),
		"The messages must contain the word 'json' to use 'json_object'.")
	if kind == "json_schema" {
		v.require(format.Get("name").Exists() && format.Get("schema.type").Str == "object", "An output format needs a name, and a schema of type 'object'.")
	}
	if format.Get("strict").Bool() {
		v.strictSchema(format.Get("schema"))
	}
}
