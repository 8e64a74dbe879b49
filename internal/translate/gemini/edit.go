package gemini

import (
	"github.com/weir/weir/internal/rawjson"
	"github.com/weir/weir/internal/translate/neutral"
	"github.com/weir/weir/internal/translate/profile"
)

// EditRequest changes what p would refuse in a request of its own format.
func (Codec) EditRequest(body *rawjson.Object, r *neutral.Request, p profile.Profile) error {
	if r.Stored == cachedContent {
		return neutral.Unfitf("cached content, which belongs to one model")
	}
	switch {
	case !body.Has("request"):
		body.Delete("model")
		edit(body, r, p)
	case p.Home:
		body.Set("model", p.Model)
		body.Edit("request", func(inner *rawjson.Object) { edit(inner, r, p) })
	default:
		*body = *object(body, "request")
		body.Delete("session_id", "labels")
		edit(body, r, p)
	}
	return nil
}

func edit(body *rawjson.Object, r *neutral.Request, p profile.Profile) {
	body.Edit(key(body, "generationConfig"), func(c *rawjson.Object) {
		if r.MaxOutput > 0 {
			c.Set(key(c, "maxOutputTokens"), p.Lower(r.MaxOutput))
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
			unsign(part, profile.Unsigned)
			return !part.Get("thought").Bool() && !part.Empty()
		})
	})
}

// unsign removes a part's signature. A call, which needs one, gets the stand-in.
func unsign(part *rawjson.Object, standIn string) {
	if signature := key(part, "thoughtSignature"); get(part, "functionCall").Exists() {
		part.Set(signature, standIn)
	} else {
		part.Delete(signature)
	}
}

// Filter returns a function that takes from an answer, or from each chunk of
// one, what the caller's primary would later refuse.
func (Codec) Filter(to profile.Caller) func(*rawjson.Object) bool {
	filter := func(chunk *rawjson.Object) {
		chunk.Each("candidates", func(candidate *rawjson.Object) {
			candidate.Edit("content", func(c *rawjson.Object) {
				c.Filter("parts", func(part *rawjson.Object) bool {
					unsign(part, answerSignature())
					return !part.Empty()
				})
			})
		})
	}
	return func(chunk *rawjson.Object) bool {
		if to.Wrapped && !chunk.Has("response") {
			*chunk = *rawjson.Parse(`{"response":` + chunk.String() + "}")
		}
		filter(chunk)
		chunk.Edit("response", filter)
		return true
	}
}
