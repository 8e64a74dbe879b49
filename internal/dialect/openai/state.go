package openai

import (
	"bytes"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/rawjson"
)

// changesState reports whether a member of a request has the provider change
// something that outlasts the answer.
func changesState(key, value []byte) bool {
	switch string(key) {
	case "background": // it runs on, whether or not anybody waits
		return string(value) == "true"
	case "conversation": // the input and the answer are added to it
		return rawjson.NonEmpty(gjson.ParseBytes(value))
	case "tools":
		return hasActingTool(value)
	}
	return false
}

// hasActingTool reports whether the provider is to call an MCP server, or to run code
// in a container that the caller keeps.
func hasActingTool(tools []byte) bool {
	if !bytes.Contains(tools, []byte(`mcp"`)) && !bytes.Contains(tools, []byte(`container`)) {
		return false // as for most agents, whose tools are long
	}
	for _, tool := range gjson.ParseBytes(tools).ForEach {
		if tool.Get("type").Str == "mcp" || tool.Get("container").Type == gjson.String ||
			tool.Get("environment.container_id").Exists() || tool.Get("parameters.environment.container_id").Exists() {
			return true
		}
	}
	return false
}
