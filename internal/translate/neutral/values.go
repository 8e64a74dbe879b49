package neutral

import "github.com/tidwall/gjson"

// Number returns v if it is a number, and otherwise nil.
func Number(v gjson.Result) *float64 {
	if v.Type != gjson.Number {
		return nil
	}
	return &v.Num
}

// Strings reads a string, or a list of them.
func Strings(v gjson.Result) (all []string) {
	for _, s := range v.Array() {
		if s.Str != "" {
			all = append(all, s.Str)
		}
	}
	return all
}

// Object returns the text of v if it is an object, and otherwise "".
func Object(v gjson.Result) string {
	if !v.IsObject() {
		return ""
	}
	return v.Raw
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
