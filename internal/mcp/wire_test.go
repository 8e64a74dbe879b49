package mcp

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"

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
		got, err := decode([]byte(text))
		if (err == nil) != (refused == nil) || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v; want %+v, %v", text, got, err, want, refused)
		}
		if err != nil {
			continue
		}
		wanted, _ := jsonrpc.EncodeMessage(want)
		if line, err := encode(got); err != nil || !bytes.Equal(line, wanted) {
			t.Errorf("wrote %s, %v; want %s", line, err, wanted)
		}
	}
}

type written struct {
	bytes.Buffer
	io.Closer
}

func TestABatchIsAnsweredInOneLine(t *testing.T) {
	const batch = `[{"jsonrpc":"2.0","id":1,"method":"a"},{"jsonrpc":"2.0","method":"note"},{"jsonrpc":"2.0","id":2,"method":"b"}]`
	var out written
	s := newStream(strings.NewReader(batch+"\n"), &out, nil)
	for range 3 {
		msg, err := s.Read(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		if req := msg.(*jsonrpc.Request); req.IsCall() {
			if err := s.Write(t.Context(), &jsonrpc.Response{ID: req.ID, Result: json.RawMessage("{}")}); err != nil {
				t.Fatal(err)
			}
		}
	}
	if want := `[{"jsonrpc":"2.0","id":1,"result":{}},{"jsonrpc":"2.0","id":2,"result":{}}]` + "\n"; out.String() != want {
		t.Errorf("got %s", &out.Buffer)
	}
}

func TestACancelledCallDoesNotHoldUpItsBatch(t *testing.T) {
	const (
		batch  = `[{"jsonrpc":"2.0","id":1,"method":"a"},{"jsonrpc":"2.0","id":2,"method":"b"}]`
		cancel = `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`
		want   = `[{"jsonrpc":"2.0","id":2,"result":{}}]` + "\n"
	)
	for name, cancelsFirst := range map[string]bool{"before the other is answered": true, "after": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				in, peer := io.Pipe()
				defer peer.Close()
				var out written
				s := newStream(in, &out, nil)
				hear := func(line string, messages int) (last jsonrpc.Message) {
					fmt.Fprintln(peer, line)
					for range messages {
						last, _ = s.Read(t.Context())
					}
					synctest.Wait()
					return last
				}
				second := hear(batch, 2).(*jsonrpc.Request)
				if cancelsFirst {
					hear(cancel, 1)
				}
				if err := s.Write(t.Context(), &jsonrpc.Response{ID: second.ID, Result: json.RawMessage("{}")}); err != nil {
					t.Fatal(err)
				}
				if !cancelsFirst {
					hear(cancel, 1)
				}
				equal(t, "what was written", out.String(), want)
			})
		})
	}
}
