package mcp

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

func TestMessagesAreReadAndWrittenAsTheSDKDoes(t *testing.T) {
	for _, text := range []string{
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","arguments":{"result":"\"}\\"}}}`,
		`{ "params" : [1], "method" : "m", "extra" : {"id":2}, "jsonrpc" : "2.0" }`,
		`{"jsonrpc":"2.0","id":"x","method":"ping"}`,
		`{"jsonrpc":"2.0","id":1,"method":"m","p\u0061rams":{}}`,
		`{"result":null,"jsonrpc":"2.0","id":7}`,
		"{\"jsonrpc\":\"2.0\",\"id\":7,\"result\":{\r\n\"a\":1\n}}",
		`{"jsonrpc":"2.0","id":7,"error":{"code":-1,"message":"no","data":[1]}}`,
		`{"jsonrpc":"2.0","id":"\u00e9\"","method":""}`, `{"jsonrpc":"2.0","id":-1.5e3,"method":null}`, `{"jsonrpc":"2.0","id":null,"method":"m"}`,
		`{"jsonrpc":"1.0","id":1,"method":"m"}`, `{"jsonrpc":"2.0","id":[1],"method":"m"}`, `{"jsonrpc":"2.0","id":1,"method":7}`,
		`{"jsonrpc":"2.0","result":{}}`, `{"id":1,"result":{}}`, `{}`, `7`,
	} {
		want, refused := jsonrpc.DecodeMessage([]byte(text))
		got, err := decodeMessage([]byte(text))
		if (err == nil) != (refused == nil) || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v; want %+v, %v", text, got, err, want, refused)
		}
		if err != nil {
			continue
		}
		wanted, _ := jsonrpc.EncodeMessage(want)
		if line, err := encodeMessage(got); err != nil || !bytes.Equal(line, wanted) {
			t.Errorf("wrote %s, %v; want %s", line, err, wanted)
		}
	}
}
