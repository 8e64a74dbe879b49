package openai

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/dialect/neutral"
	"github.com/weir/weir/internal/rawjson"
)

// EditRequest implements neutral.Codec.
func (responsesCodec) EditRequest(body *rawjson.Object, r *neutral.Request, p neutral.Profile) error {
	body.Set("model", p.Model)
	if r.MaxOutput > 0 {
		body.Set("max_output_tokens", p.ClampOutput(r.MaxOutput))
	}
	if p.FixedSampling() {
		body.Delete("temperature", "top_p")
	}
	if p.GPTBefore(500) {
		body.Delete("reasoning")
		body.Filter("include", func(name *rawjson.Object) bool { return !strings.Contains(name.String(), "reasoning") })
	}
	if p.GPTBefore(500) || p.OSeries() {
		body.Edit("text", func(text *rawjson.Object) { text.Delete("verbosity") })
	}
	ids := p.NewCallIDs()
	body.Filter("input", func(item *rawjson.Object) bool {
		if r.Stored != "" { // the items must still match those that the provider has stored
			return true
		}
		// Reasoning items are dropped, and OpenAI refuses an item whose id it
		// links to missing reasoning.
		if isModelOutput(item) {
			item.Delete("id")
		}
		if id := item.Get("call_id").Str; strings.HasSuffix(item.Type(), "_output") && id != "" {
			item.Set("call_id", ids.Of(id))
		} else if id != "" {
			item.Set("call_id", ids.New(id))
		}
		return item.Type() != "reasoning"
	})
	return nil
}

// isModelOutput reports whether a model wrote item. Such an item does not need its
// id.
func isModelOutput(item *rawjson.Object) bool {
	return item.Get("role").Str == "assistant" || strings.HasSuffix(item.Type(), "_call")
}

// AnswerEditor implements neutral.Codec.
func (responsesCodec) AnswerEditor(to neutral.Caller) func(*rawjson.Object) bool {
	if stored := to.Body.Get("store").Type != gjson.False; stored && to.SameUpstream {
		// The caller may name these items by their ids, and the primary has them.
		return func(*rawjson.Object) bool { return true }
	}
	keep := func(item *rawjson.Object) bool {
		if item.Has("call_id") {
			item.Set("call_id", to.IDs.Of(item.Get("call_id").Str))
		}
		replaceItemID(item, "id")
		return item.Type() != "reasoning"
	}
	var items rawjson.Renumbering
	return func(e *rawjson.Object) bool {
		e.Filter("output", keep)
		e.Edit("response", func(r *rawjson.Object) { r.Filter("output", keep) })
		kept := !strings.HasPrefix(e.Type(), "response.reasoning")
		e.Edit("item", func(item *rawjson.Object) {
			if kept = keep(item); !kept && e.Has("output_index") {
				items.Drop(e.Get("output_index"))
			}
		})
		replaceItemID(e, "item_id")
		return items.Apply(e, "output_index") && kept
	}
}

// replaceItemID gives an item an id that OpenAI does not know. With the real id,
// it would later refuse the item because the reasoning that went with it has been
// dropped.
func replaceItemID(o *rawjson.Object, key string) {
	if kind, rest, ok := strings.Cut(o.Get(key).Str, "_"); ok {
		o.Set(key, kind+"_"+neutral.Digest(rest))
	}
}
