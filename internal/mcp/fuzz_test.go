package mcp

import (
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/policy"
)

func FuzzOnlyAnErrorIsHeldAgainstAServer(f *testing.F) {
	f.Add(complained("Rate limit exceeded, try again in 20s"), `{"q":["https://a.example/x"]}`)
	f.Add(`{"content":[{"type":"text","text":"status 503"}]}`, `{}`)
	f.Add(complained("status 503"), strings.Repeat("[", 1<<20))
	f.Fuzz(func(t *testing.T, result, arguments string) {
		reply := new(Patterns).judge(&jsonrpc.Response{Result: []byte(result)}, gjson.Parse(arguments), Write)
		if reply.Hint < 0 || reply.Hint > policy.Forever || reply.Outcome.IsError() && !gjson.Get(result, "isError").Bool() {
			t.Errorf("got %+v", reply)
		}
	})
}
