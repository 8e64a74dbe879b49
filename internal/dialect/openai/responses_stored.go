package openai

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/rawjson"
)

// Stored is what a Responses API keeps under one id, for later requests to name. For an item
// that is the item, and for a response the conversation up to its end.
type Stored struct {
	// previous names the response that comes before items, if there is one.
	previous string
	items    []string // as JSON
}

// Size returns the bytes that s holds.
func (s Stored) Size() (n int) {
	for _, item := range s.items {
		n += len(item)
	}
	return n
}

// Store returns what a provider would keep, by id, after it gave response to request.
func Store(request []byte, response gjson.Result) map[string]Stored {
	body, id := gjson.ParseBytes(request), response.Get("id").Str
	if id == "" || body.Get("store").Type == gjson.False {
		return nil
	}
	// These are copies, or else they would keep all of the request and the response in memory.
	part := func(of gjson.Result, key string) gjson.Result { return gjson.Parse(strings.Clone(of.Get(key).Raw)) }
	kept := map[string]Stored{}
	conversation := Stored{part(body, "previous_response_id").Str, inputItems(part(body, "input"))}
	for _, item := range part(response, "output").Array() {
		conversation.items = append(conversation.items, item.Raw)
		if id := item.Get("id").Str; id != "" {
			kept[id] = Stored{items: []string{item.Raw}}
		}
	}
	kept[strings.Clone(id)] = conversation
	return kept
}

// Inline returns request with the responses and items that it names written out in full, as
// far as find has them. It returns nil if find has none.
func Inline(request []byte, find func(id string) (Stored, bool)) []byte {
	body := rawjson.Parse(rawjson.Text(request))
	items, changed := inputItems(body.Get("input")), false
	for i, item := range items {
		if stored, ok := find(referenceIn(item)); ok && len(stored.items) == 1 {
			items[i], changed = stored.items[0], true
		}
	}
	if earlier, ok := find(body.Get("previous_response_id").Str); ok {
		items, changed = slices.Concat(earlier.items, items), true
		if body.Delete("previous_response_id"); earlier.previous != "" {
			body.Set("previous_response_id", earlier.previous)
		}
	}
	if !changed {
		return nil
	}
	body.SetRaw("input", "["+strings.Join(items, ",")+"]")
	return body.Bytes()
}

// inputItems returns the items of a request's input, which may be only a text.
func inputItems(input gjson.Result) (items []string) {
	if input.Type == gjson.String {
		return []string{`{"role":"user","content":` + input.Raw + "}"}
	}
	for _, item := range input.Array() {
		items = append(items, item.Raw)
	}
	return items
}

// referenceIn returns the id that an item refers to, or "" if it has content of its own.
func referenceIn(item string) string {
	v := gjson.Parse(item)
	if cmp.Or(v.Get("type").Str, v.Get("role").Str, "item_reference") != "item_reference" {
		return ""
	}
	return v.Get("id").Str
}
