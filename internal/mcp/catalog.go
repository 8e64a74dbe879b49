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

// maxPages bounds weir's own listing of a server's tools.
const maxPages = 100

// catalog is what a server has said of its tools.
type catalog struct {
	mu    sync.Mutex
	tools map[string]listing
	// edition counts the times that the tools may have changed.
	edition int
	// listed is when weir last asked for this edition itself.
	listed time.Time
}

// listing is one tool's entry in a list.
type listing struct {
	effect  Effect
	schema  gjson.Result // of its input
	edition int
}

// learn takes in a result of tools/list.
func (c *catalog) learn(page json.RawMessage) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tools == nil {
		c.tools = map[string]listing{}
	}
	for _, tool := range gjson.GetBytes(page, "tools").ForEach {
		entry := listing{Write, tool.Get("inputSchema"), c.edition}
		if tool.Get("annotations.readOnlyHint").Type == gjson.True {
			entry.effect = ReadOnly
		} else if tool.Get("annotations.idempotentHint").Type == gjson.True {
			entry.effect = Idempotent
		}
		c.tools[tool.Get("name").Str] = entry
	}
}

func (c *catalog) outdate() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.edition++
	c.listed = time.Time{}
}

// find returns the last that was heard of a tool, and whether to ask again.
func (c *catalog) find(name string) (entry listing, known, ask bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry, known = c.tools[name]
	return entry, known, (!known || entry.edition != c.edition) && time.Since(c.listed) > settled
}

// describe returns a tool's listing, with the user's word on its effect. A client
// may call a tool that it never listed, so this may ask the server, with the
// params that envelope gives. It calls waiting before it waits for a start.
func (b *backend) describe(ctx context.Context, name string, envelope func(*link) json.RawMessage, waiting func()) listing {
	entry, known, ask := b.catalog.find(name)
	if ask && (!known || b.current() != nil) {
		l, _ := b.await(ctx, waiting) // without one, a copy may do
		b.list(ctx, l, envelope(l))
		entry, _, _ = b.catalog.find(name)
	}
	entry.effect = cmp.Or(b.Tools[name].Effect, entry.effect, Write)
	return entry
}

// list fills the catalog from l or, where that is nil or fails, from copies.
func (b *backend) list(ctx context.Context, l *link, params json.RawMessage) {
	for range maxPages {
		var page json.RawMessage
		if l != nil {
			page, _ = l.ask(ctx, methodListTools, params, min(b.Timeouts.FirstByte, promptly)) // nil on any error
		}
		if page != nil {
			b.copies.keep(methodListTools, params, page)
		} else {
			page = b.copies.find(methodListTools, params)
		}
		b.catalog.learn(page)
		cursor := gjson.GetBytes(page, "nextCursor").Str
		if cursor == "" {
			break
		}
		params = set(params, "cursor", cursor)
	}
	if l != nil && ctx.Err() == nil {
		b.catalog.mu.Lock()
		defer b.catalog.mu.Unlock()
		b.catalog.listed = time.Now()
	}
}

// copies is the last good results of the requests that describe a server.
type copies struct {
	// shelf, if set, keeps them for processes that start while the server is down.
	shelf *shelf

	mu      sync.Mutex
	results map[cache.Key]json.RawMessage
}

func copyKey(method string, params json.RawMessage) cache.Key {
	version := cmp.Or(gjson.GetBytes(params, "protocolVersion").Str, statelessVersion(params))
	return cache.NewKey(method, version, gjson.GetBytes(params, "cursor").Str)
}

func (c *copies) keep(method string, params, result json.RawMessage) {
	key := copyKey(method, params)
	if c.shelf != nil {
		c.shelf.put(key, result)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.results == nil || len(c.results) > 2*maxPages { // Cursors may never repeat.
		c.results = map[cache.Key]json.RawMessage{}
	}
	c.results[key] = result
}

// find returns the last good result of such a request, or nil.
func (c *copies) find(method string, params json.RawMessage) json.RawMessage {
	key := copyKey(method, params)
	c.mu.Lock()
	result := c.results[key]
	c.mu.Unlock()
	if result == nil && c.shelf != nil {
		entry, _ := c.shelf.get(key) // a miss has no value
		return entry.Value
	}
	return result
}
