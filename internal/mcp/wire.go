package mcp

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/weir/weir/internal/dialect/scan"
)

// Nearly all of a message is its params or its result, which weir passes on as they
// are. So the SDK, which would go over them several times, sees only the rest.

// decode reads a message from valid JSON, and keeps no part of text.
func decode(text []byte) (jsonrpc.Message, error) {
	var params, result json.RawMessage
	rest := []byte("{")
	scan.Object(text, func(key, value []byte) {
		switch string(key) {
		case "params":
			params = bytes.Clone(value)
		case "result":
			result = bytes.Clone(value)
		default:
			rest = fmt.Appendf(rest, `"%s":%s,`, key, value)
		}
	})
	msg, err := jsonrpc.DecodeMessage(append(bytes.TrimSuffix(rest, []byte(",")), '}'))
	if req, ok := msg.(*jsonrpc.Request); ok && params != nil {
		req.Params = params
	} else if resp, ok := msg.(*jsonrpc.Response); ok && result != nil {
		resp.Result = result
	}
	return msg, err
}

// encode returns msg as one line, without its end.
func encode(msg jsonrpc.Message) ([]byte, error) {
	var (
		rest    jsonrpc.Message
		key     string
		payload []byte
	)
	switch msg := msg.(type) {
	case *jsonrpc.Request:
		rest, key, payload = &jsonrpc.Request{ID: msg.ID, Method: msg.Method}, `,"params":`, msg.Params
	case *jsonrpc.Response:
		rest, key, payload = &jsonrpc.Response{ID: msg.ID, Error: msg.Error}, `,"result":`, msg.Result
	}
	// What came over HTTP may run to several lines.
	if len(payload) == 0 || bytes.IndexByte(payload, '\n') >= 0 || bytes.IndexByte(payload, '\r') >= 0 {
		return jsonrpc.EncodeMessage(msg)
	}
	head, err := jsonrpc.EncodeMessage(rest)
	if err != nil {
		return nil, err
	}
	line := append(make([]byte, 0, len(head)+len(key)+len(payload)+len("\n")), head[:len(head)-len("}")]...)
	return append(append(append(line, key...), payload...), '}'), nil
}
