package mcp

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/words"
)

// noticeField repeats a notice in structured content, which is all that some
// clients show their model.
const noticeField = "weir_notice"

// disclosure is a notice's facts, for programs. It goes under "weir" in _meta.
type disclosure struct {
	Degraded   string    `json:"degraded,omitempty"`
	Source     string    `json:"source,omitempty"`
	AgeSeconds *int      `json:"age_seconds,omitempty"`
	Error      string    `json:"error,omitempty"`
	RetryAt    time.Time `json:"retry_at,omitzero"`
}

// degraded returns the answer of s, a later tier, marked as such.
func (c *call) degraded(s *stop, passage engine.Passage) json.RawMessage {
	own := c.stops[0]
	lead := fmt.Sprintf("Degraded result: %s did not answer (%s).", own.name(), reason(passage.Setbacks[0].Err))
	if s.backend != nil {
		return c.disclose(s.response.Result, disclosure{Degraded: "fallback", Source: s.name()},
			fmt.Sprintf("%s This is a fresh answer from its fallback, %s. Say so if you rely on it.", lead, s.name()))
	}
	age := s.entry.Age()
	return c.disclose(s.entry.Value, disclosure{Degraded: "stale", Source: own.name(), AgeSeconds: new(int(age.Seconds()))},
		fmt.Sprintf("%s This is its last good answer to the same arguments, from the cache. It is %s old and may be out of date. Say so if you rely on it.",
			lead, words.Duration(age.Truncate(time.Second))))
}

// giveUp tells the model what to do about a call that got no answer. err is the
// engine's, if it refused the call.
func (c *call) giveUp(err error) {
	own := c.stops[0]
	if err == nil {
		err = errors.New(own.reply.Message)
	}
	var facts disclosure
	var notice string
	switch {
	case own.doubt && own.effect != ReadOnly:
		facts.Error = "outcome_unknown"
		notice = fmt.Sprintf("Outcome unknown: the call was sent to %s, but %s. It may or may not have taken effect. "+
			"Check which before you call it again, and say so if you cannot.", own.name(), reason(err))
	case own.reply.Outcome != policy.OK && !own.reply.Outcome.IsError():
		c.fail(fmt.Sprintf("weir: %s: %v", own.name(), err)) // Waiting would not help.
		return
	default:
		until := "until further notice"
		if wait := own.retryAfter(err); wait < policy.Forever/2 {
			facts.RetryAt = time.Now().Add(wait + time.Second - 1).Truncate(time.Second).UTC()
			until = fmt.Sprintf("until %s at the earliest, which is in %s", facts.RetryAt.Format(time.RFC3339), words.Duration(wait.Round(time.Second)))
		}
		facts.Error = "unavailable"
		notice = fmt.Sprintf("The tool %s is unavailable %s: %s. Do not call it before then. "+
			"Answer the rest of the request without it, and say what is missing.", own.name(), until, reason(err))
	}
	if gjson.GetBytes(c.Params, "task").Exists() { // Its result could only be a task.
		c.fail("weir: " + notice)
		return
	}
	c.respond(c.disclose(set(own.ownWords(), "isError", true), facts, notice), nil)
}

// ownWords returns the tool's last error as a result, which may be empty.
func (s *stop) ownWords() json.RawMessage {
	switch {
	case s.response == nil:
		return nil
	case s.response.Error != nil:
		return set(nil, "content", []json.RawMessage{textBlock(s.response.Error.Error())})
	}
	return s.response.Result
}

// retryAfter returns the soonest that calling s again could help.
func (s *stop) retryAfter(err error) time.Duration {
	wait := max(s.reply.Hint, time.Second)
	if refusal, ok := errors.AsType[*engine.Refusal](err); ok {
		wait = max(wait, refusal.RetryAfter)
	} else if s.reply.Outcome == policy.Spent {
		wait = cmp.Or(s.reply.Hint, policy.Forever)
	}
	if down, ok := errors.AsType[*unsentError](s.err); ok {
		wait = max(wait, time.Until(down.retryAt))
	}
	return wait
}

// reason says in a clause why a tool did not answer.
func reason(err error) string {
	refusal, ok := errors.AsType[*engine.Refusal](err)
	switch {
	case !ok:
		return err.Error()
	case refusal.Reason == policy.Held:
		return "it was switched off by hand"
	case refusal.Message != "":
		return refusal.Message
	case refusal.Reason == policy.Quota:
		return "its quota is used up"
	case refusal.Code == engine.CircuitOpen:
		return "it has been failing"
	}
	return "it is at its limit"
}

// disclose returns result with a notice before its content, where the model will
// read it.
func (c *call) disclose(result json.RawMessage, facts disclosure, notice string) json.RawMessage {
	notice = "[weir] " + notice
	content := []json.RawMessage{textBlock(notice)}
	for _, block := range gjson.GetBytes(result, "content").Array() {
		content = append(content, json.RawMessage(block.Raw))
	}
	// An error's structure would be checked against a schema that has no notice.
	if structured := gjson.GetBytes(result, "structuredContent"); structured.IsObject() && facts.Error == "" {
		result = set(result, "structuredContent."+noticeField, notice)
	} else if structured.Exists() && facts.Error != "" {
		if result = without(result, "structuredContent"); len(content) == 1 {
			content = append(content, textBlock(structured.Raw))
		}
	}
	if statelessVersion(c.Params) != "" {
		result = set(result, "resultType", "complete")
	}
	return set(set(result, "content", content), "_meta.weir", facts)
}

func textBlock(text string) json.RawMessage {
	return set(json.RawMessage(`{"type":"text"}`), "text", text)
}

// loosenSchemas returns a page of tools whose output schemas hold for their
// degraded results too, since clients refuse a result that does not fit. A tool
// with only a cache gains the notice's field. One that another tool may answer for
// can promise no shape at all.
func (r *relay) loosenSchemas(page json.RawMessage) json.RawMessage {
	if r.Fallbacks == nil {
		return page
	}
	for i, tool := range gjson.GetBytes(page, "tools").Array() {
		name, schema := tool.Get("name").Str, tool.Get("outputSchema")
		entry, _, _ := r.primary.catalog.find(name)
		tiers := r.Fallbacks(name)
		if !schema.Exists() || len(tiers) == 0 || cmp.Or(r.Server.Tools[name].Effect, entry.effect) != ReadOnly {
			continue
		}
		path := "tools." + strconv.Itoa(i) + ".outputSchema"
		if slices.ContainsFunc(tiers, func(t Tier) bool { return t.Server != nil }) || !isPlainObject(schema) {
			page = without(page, path)
		} else {
			page = set(page, path+".properties."+noticeField, json.RawMessage(`{"type":"string"}`))
		}
	}
	return page
}

// isPlainObject reports whether listing one more property is enough for a schema
// to allow it.
func isPlainObject(schema gjson.Result) bool {
	return !slices.ContainsFunc([]string{"$ref", "allOf", "anyOf", "oneOf", "if", "propertyNames", "maxProperties"},
		func(keyword string) bool { return schema.Get(gjson.Escape(keyword)).Exists() })
}
