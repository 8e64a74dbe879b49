package mcp

import (
	"cmp"
	"errors"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/weir/weir/internal/dialect/hint"
)

// The protocol has no place for a wait, so servers give one in prose, or as a
// header or a field that they copied.
var (
	waitField = lazily(`(?i)retry[_-]?after(?:[_-]?(ms|seconds))?\\?"?\s*[:=]\s*\\?"?([\d.]+ ?[a-z]*)`)
	waitProse = lazily(`(?i)\bwait (?:for )?(\d.*)`)
)

// waitIn returns the wait that an error asks for, or zero.
func waitIn(resp *jsonrpc.Response, text string) time.Duration {
	if e, ok := errors.AsType[*jsonrpc.Error](resp.Error); ok {
		text += "\n" + string(e.Data)
	}
	if d := hint.FromText(text); d > 0 {
		return d
	}
	if m := waitField().FindStringSubmatch(text); m != nil {
		return cmp.Or(hint.FromText("retry after "+m[2]+m[1]), hint.Parse(m[2], time.Now()))
	}
	if m := waitProse().FindStringSubmatch(text); m != nil {
		return hint.FromText("retry after " + m[1])
	}
	return 0
}
