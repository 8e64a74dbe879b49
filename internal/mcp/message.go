package mcp

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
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

	noteInitialized  = "notifications/initialized"
	noteCancelled    = "notifications/cancelled"
	noteProgress     = "notifications/progress"
	noteToolsChanged = "notifications/tools/list_changed"
)

// newID returns an id for a request that no client or server has used.
func newID() jsonrpc.ID {
	id, _ := jsonrpc.MakeID("weir-" + strconv.FormatUint(rand.Uint64(), 36)) // any string is an id
	return id
}

// cancelledID returns the request that a cancellation's params name.
func cancelledID(params json.RawMessage) jsonrpc.ID {
	id, _ := jsonrpc.MakeID(gjson.GetBytes(params, "requestId").Value()) // zero, and so nobody's, if it is no id
	return id
}

// cancellation returns the notification that cancels id, with whatever else
// params says.
func cancellation(id jsonrpc.ID, params json.RawMessage) *jsonrpc.Request {
	return &jsonrpc.Request{Method: noteCancelled, Params: set(params, "requestId", id.Raw())}
}

// errorIn returns the JSON-RPC error in body, or nil. Its id is often null,
// which the SDK's decoder refuses.
func errorIn(body []byte) *jsonrpc.Error {
	var envelope struct{ Error *jsonrpc.Error }
	if json.Unmarshal(body, &envelope) != nil || envelope.Error == nil || envelope.Error.Code == 0 {
		return nil
	}
	return envelope.Error
}

// statelessVersion returns the revision that a request names for itself, as each
// does since 2026-07-28. It is empty for the revisions with a handshake.
func statelessVersion(params json.RawMessage) string {
	return gjson.GetBytes(params, metaPath(sdk.MetaKeyProtocolVersion)).Str
}

// envelope returns the params of a request of weir's own in the same revision,
// and from the same client, as the request with these params.
func envelope(params json.RawMessage) json.RawMessage {
	own := json.RawMessage("{}")
	for _, key := range []string{sdk.MetaKeyProtocolVersion, sdk.MetaKeyClientInfo, sdk.MetaKeyClientCapabilities} {
		own = copyField(own, params, metaPath(key))
	}
	return own
}

func metaPath(key string) string { return "_meta." + gjson.Escape(key) }

// set returns a copy of the object with value at path, and every other byte as it was.
func set[T any](object json.RawMessage, path string, value T) json.RawMessage {
	changed, err := sjson.SetBytes(object, path, value)
	if err != nil { // It is not an object, so there is nowhere to put it.
		return object
	}
	return changed
}

// without returns a copy of the object with nothing at path.
func without(object json.RawMessage, path string) json.RawMessage {
	changed, err := sjson.DeleteBytes(object, path)
	if err != nil {
		return object
	}
	return changed
}

// copyField returns a copy of to with what from has at path, if anything.
func copyField(to, from json.RawMessage, path string) json.RawMessage {
	if value := gjson.GetBytes(from, path); value.Exists() {
		return set(to, path, json.RawMessage(value.Raw))
	}
	return to
}

// sleep waits for d, and reports whether ctx outlasted it.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
