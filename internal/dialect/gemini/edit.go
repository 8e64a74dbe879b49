package gemini

import (
	"github.com/weir/weir/internal/dialect/neutral"
	"github.com/weir/weir/internal/rawjson"
)

// EditRequest implements neutral.Codec.
func (codec) EditRequest(body *rawjson.Object, r *neutral.Request, p neutral.Profile) error {
	if r.Stored == cachedContent {
		return neutral.Unsupportedf("cached content, which belongs to one model")
	}
	switch {
	case !inEnvelope(body):
		body.Delete("model")
		edit(body, r, p)
	case p.SameUpstream:
		body.Set("model", p.Model)
		body.Edit("request", func(inner *rawjson.Object) { edit(inner, r, p) })
	default:
		*body = *object(body, "request")
		body.Delete("session_id", "labels")
		edit(body, r, p)
	}
	return nil
}

func edit(body *rawjson.Object, r *neutral.Request, p neutral.Profile) {
	body.Edit(key(body, "generationConfig"), func(c *rawjson.Object) {
		if r.MaxOutput > 0 {
			c.Set(key(c, "maxOutputTokens"), p.ClampOutput(r.MaxOutput))
		}
		switch thinking := key(c, "thinkingConfig"); {
		case p.GeminiBefore(205):
			c.Delete(thinking)
		case p.GeminiBefore(300):
			c.Edit(thinking, func(t *rawjson.Object) { t.Delete(key(t, "thinkingLevel")) })
		}
	})
	body.Filter("contents", func(c *rawjson.Object) bool {
		return !c.Filter("parts", func(part *rawjson.Object) bool {
			replaceSignature(part, neutral.PlaceholderSignature)
			return !part.Get("thought").Bool() && !part.Empty()
		})
	})
}

// replaceSignature removes a part's thought signature, which only the model that
// wrote it accepts. A tool call must have one, so it gets the placeholder.
func replaceSignature(part *rawjson.Object, placeholder string) {
	if signature := key(part, "thoughtSignature"); get(part, "functionCall").Exists() {
		part.Set(signature, placeholder)
	} else {
		part.Delete(signature)
	}
}

// AnswerEditor implements neutral.Codec.
func (codec) AnswerEditor(to neutral.Caller) func(*rawjson.Object) bool {
	wrapped := inEnvelope(to.Body)
	filter := func(chunk *rawjson.Object) {
		chunk.Each("candidates", func(candidate *rawjson.Object) {
			candidate.Edit("content", func(c *rawjson.Object) {
				c.Filter("parts", func(part *rawjson.Object) bool {
					replaceSignature(part, answerSignature())
					return !part.Empty()
				})
			})
		})
	}
	return func(chunk *rawjson.Object) bool {
		if wrapped && !chunk.Has("response") {
			*chunk = *rawjson.Parse(`{"response":` + chunk.String() + "}")
		}
		filter(chunk)
		chunk.Edit("response", filter)
		return true
	}
}
