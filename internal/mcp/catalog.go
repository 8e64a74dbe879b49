package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/cache"
)

const (
	// maxPages bounds how many pages of tools/list weir fetches for itself.
	maxPages = 100
	// refreshEvery is the shortest time between two such fetches while the tools
	// are unchanged, so that calls of an unknown tool do not each cause one.
	refreshEvery = 10 * time.Second
)

// catalog holds what a server's tools/list has said of each tool, which weir needs
// to know whether a call may be repeated. It is safe for concurrent use.
type catalog struct {
	mu    sync.Mutex
	tools map[string]toolInfo
	// generation goes up whenever the tools may have changed. Older entries are
	// kept, since they are the best guess while the server is down.
	generation int
	// refreshedAt is when weir last fetched this generation's list itself.
	refreshedAt time.Time
}

// toolInfo is what the catalog knows of one tool.
type toolInfo struct {
	effect      Effect
	inputSchema gjson.Result
	generation  int
}

// add records the tools in one page of tools/list.
func (c *catalog) add(page json.RawMessage) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tools == nil {
		c.tools = map[string]toolInfo{}
	}
	for _, tool := range gjson.GetBytes(page, "tools").ForEach {
		info := toolInfo{Write, tool.Get("inputSchema"), c.generation}
		if tool.Get("annotations.readOnlyHint").Type == gjson.True {
			info.effect = ReadOnly
		} else if tool.Get("annotations.idempotentHint").Type == gjson.True {
			info.effect = Idempotent
		}
		c.tools[tool.Get("name").Str] = info
	}
}

// invalidate marks every entry as out of date.
func (c *catalog) invalidate() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.generation++
	c.refreshedAt = time.Time{}
}

func (c *catalog) markRefreshed() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refreshedAt = time.Now()
}

// find returns a tool's entry, and whether the list should be fetched again first.
func (c *catalog) find(name string) (info toolInfo, known, needsRefresh bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	info, known = c.tools[name]
	return info, known, (!known || info.generation != c.generation) && time.Since(c.refreshedAt) > refreshEvery
}

// lookUpTool returns what is known of a tool. Its effect is the configured one, or
// else the annotated one, or else Write.
//
// A client may call a tool without listing it first, so lookUpTool may have to
// fetch the list, with the params that baseParams returns. It calls beforeWait if
// it must wait for the server to start, which it does up to limit.
func (b *backend) lookUpTool(ctx context.Context, name string, baseParams func(*connection) json.RawMessage, limit timeout, beforeWait func()) toolInfo {
	info, known, needsRefresh := b.catalog.find(name)
	if needsRefresh && (!known || b.current() != nil) {
		conn, _ := b.await(ctx, limit, beforeWait) // nil if the server is down
		b.refreshCatalog(ctx, conn, baseParams(conn))
		info, _, _ = b.catalog.find(name)
	}
	info.effect = cmp.Or(b.Tools[name].Effect, info.effect, Write)
	return info
}

// refreshCatalog fetches every page of tools/list. If conn is nil or a request
// fails, it uses the saved page.
func (b *backend) refreshCatalog(ctx context.Context, conn *connection, params json.RawMessage) {
	seen := map[string]bool{}
	for range maxPages {
		var page json.RawMessage
		if conn != nil {
			page, _ = conn.query(ctx, methodListTools, params, timeout{after: min(b.Timeouts.FirstByte, shortTimeout)}) // nil on any error
		}
		if page != nil {
			b.metadata.save(methodListTools, params, page)
		} else {
			page = b.metadata.find(methodListTools, params)
		}
		b.catalog.add(page)
		// Since revision 2026-07-28, only a missing cursor marks the end. Servers that
		// still mark it with an empty one come round to the same cursor again.
		cursor := gjson.GetBytes(page, "nextCursor")
		if cursor.Type != gjson.String || seen[cursor.Str] || cursor.Str == "" && statelessVersion(params) == "" {
			break
		}
		seen[cursor.Str] = true
		params = setField(params, "cursor", cursor.Str)
	}
	if conn != nil && ctx.Err() == nil {
		b.catalog.markRefreshed()
	}
}

// savedMetadata holds a server's last good results of initialize, server/discover
// and tools/list, so that they can be answered while it is down. It is safe for
// concurrent use.
type savedMetadata struct {
	// cache, if set, also keeps them for processes that start during an outage.
	cache *serverCache

	mu      sync.Mutex
	results map[cache.Key]json.RawMessage
}

// metadataKey keeps the results of different revisions and pages apart.
func metadataKey(method string, params json.RawMessage) cache.Key {
	version := cmp.Or(gjson.GetBytes(params, "protocolVersion").Str, statelessVersion(params))
	cursor := gjson.GetBytes(params, "cursor")
	key := cache.NewKey(method, version, cursor.Str)
	if cursor.Raw == `""` { // An empty cursor does not mean the first page.
		return key.With("empty cursor")
	}
	return key
}

func (m *savedMetadata) save(method string, params, result json.RawMessage) {
	key := metadataKey(method, params)
	if m.cache != nil {
		m.cache.put(key, result)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	// A server that never repeats a cursor must not grow the map without bound.
	if m.results == nil || len(m.results) > 2*maxPages {
		m.results = map[cache.Key]json.RawMessage{}
	}
	m.results[key] = result
}

// find returns the saved result of such a request, or nil.
func (m *savedMetadata) find(method string, params json.RawMessage) json.RawMessage {
	key := metadataKey(method, params)
	m.mu.Lock()
	result := m.results[key]
	m.mu.Unlock()
	if result == nil && m.cache != nil {
		entry, _ := m.cache.get(key) // its value is nil on a miss
		return entry.Value
	}
	return result
}
