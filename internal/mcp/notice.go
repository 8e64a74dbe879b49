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

// A notice is text that weir puts at the start of a tool's result, to tell the
// model that the result is degraded or missing, and what to do about that.

// noticeField is the field of structuredContent that repeats the notice. Some
// clients show their model only the structured content.
const noticeField = "weir_notice"

// noticeMeta gives programs the facts of a notice. It is the result's _meta.weir.
type noticeMeta struct {
	Degraded   string    `json:"degraded,omitempty"`
	Source     string    `json:"source,omitempty"`
	AgeSeconds *int      `json:"age_seconds,omitempty"`
	Error      string    `json:"error,omitempty"`
	RetryAt    time.Time `json:"retry_at,omitzero"`
}

// degradedResult returns the answer of the fallback tier t, with a notice. cause
// is why the primary did not answer.
func (c *call) degradedResult(t *tierState, cause error) json.RawMessage {
	primary := c.primary()
	opening := fmt.Sprintf("Degraded result: %s did not answer (%s).", primary.name(), reason(cause))
	if t.backend != nil {
		return c.withNotice(t.response.Result, noticeMeta{Degraded: "fallback", Source: t.name()},
			fmt.Sprintf("%s This is a fresh answer from its fallback, %s. Say so if you rely on it.", opening, t.name()))
	}
	age := t.cached.Age()
	return c.withNotice(t.cached.Value, noticeMeta{Degraded: "stale", Source: primary.name(), AgeSeconds: new(int(age.Seconds()))},
		fmt.Sprintf("%s This is its last good answer to the same arguments, from the cache. It is %s old and may be out of date. Say so if you rely on it.",
			opening, words.Duration(age.Truncate(time.Second))))
}

// giveUp responds to a call that no tier answered, and tells the model what to do.
// err is the engine's refusal, or nil if the primary's last attempt ended the call.
func (c *call) giveUp(err error) {
	primary := c.primary()
	if err == nil {
		err = errors.New(primary.reply.Message)
	}
	var meta noticeMeta
	var notice string
	switch {
	case primary.mayHaveRun && primary.effect != ReadOnly:
		meta.Error = "outcome_unknown"
		notice = fmt.Sprintf("Outcome unknown: the call was sent to %s, but %s. It may or may not have taken effect. "+
			"Check which before you call it again, and say so if you cannot.", primary.name(), reason(err))
	case primary.reply.Outcome != policy.OK && !primary.reply.Outcome.IsError():
		// The server rejected the request itself, as with HTTP 403. Waiting would not help.
		c.fail(fmt.Sprintf("weir: %s: %v", primary.name(), err))
		return
	default:
		until := "until further notice"
		if wait := primary.retryAfter(err); wait < policy.Forever/2 {
			meta.RetryAt = time.Now().Add(wait + time.Second - 1).Truncate(time.Second).UTC()
			until = fmt.Sprintf("until %s at the earliest, which is in %s", meta.RetryAt.Format(time.RFC3339), words.Duration(wait.Round(time.Second)))
		}
		why := reason(err)
		if errors.Is(err, engine.ErrWaitExceeded) {
			why += ", and weir's max_wait leaves no more time to wait"
		}
		meta.Error = "unavailable"
		notice = fmt.Sprintf("The tool %s is unavailable %s: %s. Do not call it before then. "+
			"Answer the rest of the request without it, and say what is missing.", primary.name(), until, why)
	}
	if gjson.GetBytes(c.Params, "task").Exists() {
		// The client expects the handle of a task, which has no room for a notice.
		c.fail("weir: " + notice)
		return
	}
	c.respond(c.withNotice(setField(primary.errorResult(), "isError", true), meta, notice), nil)
}

// errorResult returns the tool's last error in the form of a result, or nil if the
// last attempt had no response.
func (t *tierState) errorResult() json.RawMessage {
	switch {
	case t.response == nil:
		return nil
	case t.response.Error != nil:
		return setField(nil, "content", []json.RawMessage{textBlock(t.response.Error.Error())})
	}
	return t.response.Result
}

// retryAfter returns the shortest wait after which calling t again could succeed.
func (t *tierState) retryAfter(err error) time.Duration {
	wait := max(t.reply.Hint, time.Second)
	if refusal, ok := errors.AsType[*engine.Refusal](err); ok {
		wait = max(wait, refusal.RetryAfter)
	} else if t.reply.Outcome == policy.Spent {
		wait = cmp.Or(t.reply.Hint, policy.Forever)
	}
	if down, ok := errors.AsType[*unsentError](t.err); ok {
		wait = max(wait, time.Until(down.retryAt))
	}
	return wait
}

// reason returns a clause that says why a tool did not answer. A refusal's own
// text will not do: it is a whole sentence for an operator, with a name and a
// wait that the notice already gives.
func reason(err error) string {
	refusal, ok := errors.AsType[*engine.Refusal](err)
	if !ok {
		return err.Error()
	}
	return refusal.ExplainToModel()
}

// withNotice returns result with a notice as the first block of its content.
func (c *call) withNotice(result json.RawMessage, meta noticeMeta, notice string) json.RawMessage {
	notice = "[weir] " + notice
	content := []json.RawMessage{textBlock(notice)}
	for _, block := range gjson.GetBytes(result, "content").Array() {
		content = append(content, json.RawMessage(block.Raw))
	}
	if structured := gjson.GetBytes(result, "structuredContent"); structured.IsObject() && meta.Error == "" {
		result = setField(result, "structuredContent."+noticeField, notice)
	} else if structured.Exists() && meta.Error != "" {
		// Any tool can fail, but only the schemas of tools with fallbacks allow the
		// notice's field. So an error loses its structured content, which becomes text
		// if there is no other.
		if result = deleteField(result, "structuredContent"); len(content) == 1 {
			content = append(content, textBlock(structured.Raw))
		}
	}
	if statelessVersion(c.Params) != "" {
		result = setField(result, "resultType", "complete")
	}
	return setField(setField(result, "content", content), "_meta.weir", meta)
}

func textBlock(text string) json.RawMessage {
	return setField(json.RawMessage(`{"type":"text"}`), "text", text)
}

// loosenSchemas changes the output schemas in a page of tools/list so that they
// allow degraded results, since clients reject a result that does not fit. A tool
// whose only fallback is the cache gains the notice's field. A tool that may be
// answered by another loses its schema, as the other's results could have any shape.
func (r *relay) loosenSchemas(page json.RawMessage) json.RawMessage {
	if r.Fallbacks == nil {
		return page
	}
	for i, tool := range gjson.GetBytes(page, "tools").Array() {
		name, schema := tool.Get("name").Str, tool.Get("outputSchema")
		info, _, _ := r.primary.catalog.find(name)
		tiers := r.Fallbacks(name)
		if !schema.Exists() || len(tiers) == 0 || cmp.Or(r.Server.Tools[name].Effect, info.effect) != ReadOnly {
			continue
		}
		path := "tools." + strconv.Itoa(i) + ".outputSchema"
		if slices.ContainsFunc(tiers, func(t Tier) bool { return !t.isCache() }) || !canAddProperty(schema) {
			page = deleteField(page, path)
		} else {
			page = setField(page, path+".properties."+noticeField, json.RawMessage(`{"type":"string"}`))
		}
	}
	return page
}

// canAddProperty reports whether listing one more property in schema is enough to
// allow it. Some keywords could still forbid it.
func canAddProperty(schema gjson.Result) bool {
	return !slices.ContainsFunc([]string{"$ref", "allOf", "anyOf", "oneOf", "if", "propertyNames", "maxProperties"},
		func(keyword string) bool { return schema.Get(gjson.Escape(keyword)).Exists() })
}
