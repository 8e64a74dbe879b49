package mcp

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/tidwall/gjson"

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
	msg, err := decodeEnvelope(append(bytes.TrimSuffix(rest, []byte(",")), '}'))
	if req, ok := msg.(*jsonrpc.Request); ok && params != nil {
		req.Params = params
	} else if resp, ok := msg.(*jsonrpc.Response); ok && result != nil {
		resp.Result = result
	}
	return msg, err
}

// decodeEnvelope reads the usual request or response itself, since the SDK allocates
// 32 KB or more for each message. All else, and every fault, is for the SDK to judge.
func decodeEnvelope(text []byte) (jsonrpc.Message, error) {
	var version, method gjson.Result
	var id jsonrpc.ID
	usual := true
	for key, value := range gjson.ParseBytes(text).ForEach {
		switch {
		case key.Str == "jsonrpc":
			version = value
		case key.Str == "method" && value.Type == gjson.String:
			method = value
		case key.Str == "id" && (value.Type == gjson.String || value.Type == gjson.Number):
			id, _ = jsonrpc.MakeID(value.Value()) // either is an id
		default:
			usual = false
		}
	}
	switch {
	case !usual || version.Str != "2.0":
	case method.Exists():
		return &jsonrpc.Request{ID: id, Method: method.Str}, nil
	case id.IsValid():
		return &jsonrpc.Response{ID: id}, nil
	}
	return jsonrpc.DecodeMessage(text)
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
