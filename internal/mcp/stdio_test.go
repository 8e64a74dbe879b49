package mcp

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

type output struct {
	bytes.Buffer
	io.Closer
}

func TestABatchIsAnsweredInOneLine(t *testing.T) {
	const batch = `[{"jsonrpc":"2.0","id":1,"method":"a"},{"jsonrpc":"2.0","method":"note"},{"jsonrpc":"2.0","id":2,"method":"b"}]`
	var out output
	s := newStdioTransport(strings.NewReader(batch+"\n"), &out, nil)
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
				var out output
				s := newStdioTransport(in, &out, nil)
				receive := func(line string, messages int) (last jsonrpc.Message) {
					fmt.Fprintln(peer, line)
					for range messages {
						last, _ = s.Read(t.Context())
					}
					synctest.Wait()
					return last
				}
				second := receive(batch, 2).(*jsonrpc.Request)
				if cancelsFirst {
					receive(cancel, 1)
				}
				if err := s.Write(t.Context(), &jsonrpc.Response{ID: second.ID, Result: json.RawMessage("{}")}); err != nil {
					t.Fatal(err)
				}
				if !cancelsFirst {
					receive(cancel, 1)
				}
				equal(t, "what was written", out.String(), want)
			})
		})
	}
}
