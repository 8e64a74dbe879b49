package fault

import (
	"strings"

	"github.com/tidwall/gjson"
)

// surplus matches a complaint that a request has a parameter which it should not, and captures
// that parameter's name.
var surplus = lazy("(?:unused|unknown|unrecogni[sz]ed|unexpected|extra) (?:keyword )?(?:param|arg|field|key)\\w*[: \\[]+['\"`](\\w+)['\"`]")

// blamesForeignParameter reports whether a refusal objects to a parameter that the request does
// not have. Something between the caller and the model must have added it, so the request may
// well succeed elsewhere.
func (c *classifier) blamesForeignParameter() bool {
	named := surplus().FindStringSubmatch(c.lower)
	return named != nil && gjson.ValidBytes(c.Request) && !hasParameter(gjson.ParseBytes(c.Request), named[1])
}

// hasParameter reports whether v has a member with that name, at any depth, and in snake or camel
// case. The names of a schema's properties are the caller's own, and so are no parameters.
func hasParameter(v gjson.Result, name string) (found bool) {
	if v.Type != gjson.JSON {
		return false
	}
	v.ForEach(func(key, value gjson.Result) bool {
		if key.Str == "properties" {
			value = value.Get("@values")
		}
		found = strings.EqualFold(strings.ReplaceAll(key.Str, "_", ""), strings.ReplaceAll(name, "_", "")) || hasParameter(value, name)
		return !found
	})
	return found
}
