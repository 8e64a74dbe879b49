package neutral

import "github.com/tidwall/gjson"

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
