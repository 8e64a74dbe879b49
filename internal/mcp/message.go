package mcp

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/weir/weir/internal/rawjson"
)

// The methods that weir looks at. Every other is only relayed.
const (
	methodInitialize  = "initialize"
	methodDiscover    = "server/discover"
	methodPing        = "ping"
	methodListTools   = "tools/list"
	methodCallTool    = "tools/call"
	methodListen      = "subscriptions/listen"
	methodSetLevel    = "logging/setLevel"
	methodSubscribe   = "resources/subscribe"
	methodUnsubscribe = "resources/unsubscribe"

	notificationInitialized  = "notifications/initialized"
	notificationCancelled    = "notifications/cancelled"
	notificationProgress     = "notifications/progress"
	notificationToolsChanged = "notifications/tools/list_changed"
)

// newID returns a random request id, which will not clash with those of the client or
// a server.
func newID() jsonrpc.ID {
	id, _ := jsonrpc.MakeID("weir-" + strconv.FormatUint(rand.Uint64(), 36)) // cannot fail for a string
	return id
}

// cancelledID returns the request that a cancellation's params name.
func cancelledID(params json.RawMessage) jsonrpc.ID {
	id, _ := jsonrpc.MakeID(gjson.GetBytes(params, "requestId").Value()) // an invalid id gives zero, which matches no request
	return id
}

// cancellation returns the notification that cancels id. It keeps the other fields
// of params, such as the reason.
func cancellation(id jsonrpc.ID, params json.RawMessage) *jsonrpc.Request {
	return &jsonrpc.Request{Method: notificationCancelled, Params: setField(params, "requestId", id.Raw())}
}

// parseRPCError returns the JSON-RPC error in the body of an HTTP error, or nil. The
// SDK's decoder will not do, as it rejects the null id that such errors often have.
func parseRPCError(body []byte) *jsonrpc.Error {
	var envelope struct{ Error *jsonrpc.Error }
	if json.Unmarshal(body, &envelope) != nil || envelope.Error == nil || envelope.Error.Code == 0 {
		return nil
	}
	return envelope.Error
}

// isRPCError reports whether err is an error response from a server, as opposed to
// a failure to get any response.
func isRPCError(err error) bool {
	_, ok := errors.AsType[*jsonrpc.Error](err)
	return ok
}

// statelessVersion returns the revision named in a request's params, as it is in each
// request since 2026-07-28. It is empty for the revisions with a handshake.
func statelessVersion(params json.RawMessage) string {
	return gjson.GetBytes(params, metaPath(sdk.MetaKeyProtocolVersion)).Str
}

// baseParamsOf returns the part of params that every stateless request repeats: the
// revision, and the client's name and capabilities. weir starts its own requests from
// it. For a revision with a handshake it is an empty object.
func baseParamsOf(params json.RawMessage) json.RawMessage {
	base := json.RawMessage("{}")
	for _, key := range []string{sdk.MetaKeyProtocolVersion, sdk.MetaKeyClientInfo, sdk.MetaKeyClientCapabilities} {
		base = copyField(base, params, metaPath(key))
	}
	return base
}

// metaPath returns the gjson path of a key in _meta.
func metaPath(key string) string { return "_meta." + gjson.Escape(key) }

// setField returns a copy of object with value at path. Every other byte is unchanged.
func setField[T any](object json.RawMessage, path string, value T) json.RawMessage {
	changed, err := sjson.SetBytes(object, path, value)
	if err != nil { // It is not an object, so there is nowhere to put it.
		return object
	}
	return changed
}

// deleteField returns a copy of object with nothing at path.
func deleteField(object json.RawMessage, path string) json.RawMessage {
	changed, err := sjson.DeleteBytes(object, path)
	if err != nil {
		return object
	}
	return changed
}

// copyField returns to with the value that from has at path, if it has one.
func copyField(to, from json.RawMessage, path string) json.RawMessage {
	if value := gjson.GetBytes(from, path); value.Exists() {
		return setField(to, path, json.RawMessage(value.Raw))
	}
	return to
}

// A message has a payload, which is its params or its result, and an envelope, which
// is the rest. The payload is nearly all of its size, and weir passes it on unchanged.
// The SDK would parse it several times, so only the envelope is given to the SDK.

// decodeMessage parses a message from valid JSON. The caller may reuse text afterwards.
func decodeMessage(text []byte) (jsonrpc.Message, error) {
	var params, result json.RawMessage
	envelope := []byte("{")
	rawjson.Members(text, func(key, value []byte) {
		switch string(key) {
		case "params":
			params = bytes.Clone(value)
		case "result":
			result = bytes.Clone(value)
		default:
			envelope = fmt.Appendf(envelope, `"%s":%s,`, key, value)
		}
	})
	msg, err := decodeEnvelope(append(bytes.TrimSuffix(envelope, []byte(",")), '}'))
	if req, ok := msg.(*jsonrpc.Request); ok && params != nil {
		req.Params = params
	} else if resp, ok := msg.(*jsonrpc.Response); ok && result != nil {
		resp.Result = result
	}
	return msg, err
}

// decodeEnvelope parses a message without its payload. It handles the common shapes
// itself, since the SDK allocates 32 KB or more for each message, and leaves the
// others to the SDK, including every invalid one.
func decodeEnvelope(text []byte) (jsonrpc.Message, error) {
	var version, method gjson.Result
	var id jsonrpc.ID
	common := true
	for key, value := range gjson.ParseBytes(text).ForEach {
		switch {
		case key.Str == "jsonrpc":
			version = value
		case key.Str == "method" && value.Type == gjson.String:
			method = value
		case key.Str == "id" && (value.Type == gjson.String || value.Type == gjson.Number):
			id, _ = jsonrpc.MakeID(value.Value()) // cannot fail for a string or a number
		default:
			common = false
		}
	}
	switch {
	case !common || version.Str != "2.0":
	case method.Exists():
		return &jsonrpc.Request{ID: id, Method: method.Str}, nil
	case id.IsValid():
		return &jsonrpc.Response{ID: id}, nil
	}
	return jsonrpc.DecodeMessage(text)
}

// encodeMessage returns msg as one line, without the final newline.
func encodeMessage(msg jsonrpc.Message) ([]byte, error) {
	var (
		envelope jsonrpc.Message
		key      string
		payload  []byte
	)
	switch msg := msg.(type) {
	case *jsonrpc.Request:
		envelope, key, payload = &jsonrpc.Request{ID: msg.ID, Method: msg.Method}, `,"params":`, msg.Params
	case *jsonrpc.Response:
		envelope, key, payload = &jsonrpc.Response{ID: msg.ID, Error: msg.Error}, `,"result":`, msg.Result
	}
	// A payload that came over HTTP may have line breaks, which the SDK removes.
	if len(payload) == 0 || bytes.IndexByte(payload, '\n') >= 0 || bytes.IndexByte(payload, '\r') >= 0 {
		return jsonrpc.EncodeMessage(msg)
	}
	head, err := jsonrpc.EncodeMessage(envelope)
	if err != nil {
		return nil, err
	}
	line := append(make([]byte, 0, len(head)+len(key)+len(payload)+len("\n")), head[:len(head)-len("}")]...)
	return append(append(append(line, key...), payload...), '}'), nil
}
