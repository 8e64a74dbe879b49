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

// An inspection is one request's passage through a real provider's rules.
type inspection struct {
	model     string
	signature string
	reasons   bool // the provider issues reasoning

	tools   []string // the names offered
	waiting []string // the calls that have no result yet
	err     error    // the first rule broken
}

func (p *Provider) inspect(req *Request) error {
	in := &inspection{model: req.Model, signature: p.signature(req.Model), reasons: p.config.Reasoning}
	wireOf(req.Dialect).check(in, gjson.ParseBytes(req.Body))
	in.settled()
	return in.err
}

func (in *inspection) require(ok bool, format string, args ...any) {
	if !ok && in.err == nil {
		in.err = fmt.Errorf(format, args...)
	}
}

func matches(pattern, text string) bool { return regexp.MustCompile(pattern).MatchString(text) }

// among reports whether word is in a list that is separated by white space.
func among(word, list string) bool { return slices.Contains(strings.Fields(list), word) }

// only refuses an object's members that are not among the known.
func (in *inspection) only(object gjson.Result, known string) {
	for name := range object.Map() {
		in.require(among(name, known), "Unknown parameter: '%s'.", name)
	}
}

// without refuses members that the dialect has but the model does not.
func (in *inspection) without(object gjson.Result, names ...string) {
	for _, name := range names {
		in.require(!object.Get(name).Exists(), "Unsupported parameter: '%s' is not supported with this model.", name)
	}
}

func (in *inspection) role(role, known string) {
	in.require(among(role, known), "Invalid role: '%s'.", role)
}

func (in *inspection) tool(name, pattern string) {
	in.require(matches(pattern, name), "Invalid tool name '%s': it must match %s.", name, pattern)
	in.require(!slices.Contains(in.tools, name), "Tool names must be unique: '%s'.", name)
	in.tools = append(in.tools, name)
}

const plainName = `^[a-zA-Z0-9_-]{1,64}$`

func (in *inspection) call(id, pattern string) {
	in.require(matches(pattern, id), "Invalid tool call id '%s': it must match %s.", id, pattern)
	in.waiting = append(in.waiting, id)
}

func (in *inspection) result(id string) {
	i := slices.Index(in.waiting, id)
	if in.require(i >= 0, "No tool call found for the result of '%s'.", id); i >= 0 {
		in.waiting = slices.Delete(in.waiting, i, i+1)
	}
}

// settled refuses a conversation that goes on while a call has no result.
func (in *inspection) settled() {
	in.require(len(in.waiting) == 0, "No result found for the tool calls %q.", in.waiting)
}

// arguments checks the top of a tool's schema, as OpenAI and Anthropic do.
func (in *inspection) arguments(schema gjson.Result) {
	in.require(schema.Get("type").Str == "object", "A tool's schema must have the type 'object'.")
	for _, keyword := range []string{"oneOf", "anyOf", "allOf"} {
		in.require(!schema.Get(keyword).Exists(), "A tool's schema does not support %s at the top level.", keyword)
	}
}

// eachSchema visits a schema and those within it.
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

func (in *inspection) closed(schema gjson.Result) {
	in.require(schema.Get("type").Str != "object" || schema.Get("additionalProperties").Raw == "false",
		"'additionalProperties' is required to be supplied and to be false.")
}
