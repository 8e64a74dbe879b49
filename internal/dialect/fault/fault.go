// Package fault classifies an error reply: it says which outcome the reply is, and
// how long it asks the caller to wait.
//
// One reader serves every dialect, because errors cross between them: OpenRouter
// relays Anthropic's, and Google's arrive through OpenAI's API. Codes are trusted
// first, then headers, and wording only where a provider gives nothing better.
package fault

import (
	"cmp"
	"maps"
	"net/http"
	"time"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/dialect/limit"
	"github.com/weir/weir/internal/policy"
)

// Statuses that net/http has no name for.
const (
	statusPlanLimit  = 432 // Tavily
	statusPayGoLimit = 433 // Tavily
	statusNoCapacity = 498 // Groq
	statusCancelled  = 499
	statusOverloaded = 529 // Anthropic
)

// Reply is an error as it arrived.
type Reply struct {
	// Status is below 400 for an error inside a 200.
	Status int
	Header http.Header
	// Body is the decompressed body, or the data of an error event.
	Body []byte

	// Model says that the reply is from a model API. Other services use the
	// same words and statuses for other things.
	Model bool
	// Size is that of the request.
	Size policy.Size
}

// Fault is what a Reply means.
type Fault struct {
	policy.Result
	// Message and Code are the provider's own. They may quote a credential.
	Message, Code string
}

// Read classifies r, which arrived at now.
func Read(r Reply, now time.Time) Fault {
	c := classifier{Reply: r, body: parse(r.Body), clock: limit.ServerTime(r.Header, now)}
	if r.Status < http.StatusBadRequest {
		// The error came inside a 200, so the headers were written for a success.
		// Anthropic's successes can carry a Retry-After that means nothing.
		c.Status, c.Header = c.status(), r.Header.Clone()
		c.Header.Del("Retry-After")
		c.Header.Del("Retry-After-Ms")
	}
	c.copyHeaders()
	c.result.Status = c.Status
	c.result.Limits = limit.Read(c.Header, now)
	c.result.Hint = c.hint()
	c.result.Outcome = c.outcome()

	switch c.result.Outcome {
	case policy.Throttled, policy.Unavailable, policy.Failed:
		c.result.Final = c.Header.Get("X-Should-Retry") == "false"
	case policy.DoesNotFit, policy.CallersFault:
		c.result.Hint = 0
	case policy.OK, policy.Spent:
	}
	f := Fault{Result: c.result, Message: c.message}
	if len(c.codes) > 0 {
		f.Code = c.codes[0]
	}
	return f
}

// classifier holds a reply while its result is worked out.
type classifier struct {
	Reply
	body
	clock  time.Time // the time by the server's clock
	result policy.Result
}

// copyHeaders adds the limit headers that OpenRouter puts in the body to the real
// ones.
func (c *classifier) copyHeaders() {
	copied := c.json.Get("metadata.headers")
	if !copied.IsObject() {
		return
	}
	h := http.Header{}
	copied.ForEach(func(name, value gjson.Result) bool {
		h.Set(name.Str, value.String())
		return true
	})
	maps.Copy(h, c.Header)
	c.Header = h
}

// hint returns the wait that the reply explicitly asks for, or zero.
func (c *classifier) hint() time.Duration {
	return cmp.Or(
		limit.RetryAfter(c.Header, c.clock),
		limit.WaitInText(c.message),
		c.retryInfo(),
		c.wait("resets_in_seconds"), c.wait("resets_at"), c.wait("metadata.resets_at"),
		c.wait("retry_after"), c.wait("metadata.retry_after_seconds"),
	)
}

func (c *classifier) wait(path string) time.Duration {
	return limit.ParseWait(c.json.Get(path).String(), c.clock)
}

func (c *classifier) outcome() policy.Outcome {
	if outcome, ok := c.byCode(); ok {
		return outcome
	}
	switch c.Status {
	case http.StatusTooManyRequests:
		return c.tooManyRequests()
	case http.StatusForbidden:
		return c.forbidden()
	case http.StatusPaymentRequired:
		// To a payments API, 402 is one declined card.
		if c.Model || c.mentions("credits", "quota", "balance") {
			return c.noCredit()
		}
	case statusPlanLimit, statusPayGoLimit:
		return c.noCredit()
	case http.StatusRequestEntityTooLarge:
		return policy.DoesNotFit
	case http.StatusBadRequest, http.StatusUnprocessableEntity:
		return c.badRequest()
	case statusCancelled:
		if c.hasCode("cancelled") { // the caller has not cancelled, so Google must have
			return policy.Failed
		}
	}
	return byStatus(c.Status)
}

func byStatus(status int) policy.Outcome {
	switch status {
	case http.StatusServiceUnavailable, statusOverloaded, statusNoCapacity,
		521, 522, 523, 525, 526: // Cloudflare never reached the origin
		return policy.Unavailable
	case http.StatusRequestTimeout:
		return policy.Failed
	case http.StatusNotImplemented, http.StatusHTTPVersionNotSupported:
		return policy.CallersFault
	}
	if status >= http.StatusInternalServerError {
		return policy.Failed
	}
	return policy.CallersFault
}

// byCode classifies by the codes that mean one thing under any status.
func (c *classifier) byCode() (policy.Outcome, bool) {
	switch {
	case !c.Model:
	case c.hasCode("in_flight_budget_exhausted"):
		return policy.Throttled, true
	case c.hasCode("context_length_exceeded", "exceed_context_size_error", "weight_exceeds_budget"):
		return policy.DoesNotFit, true
	case c.hasCode("insufficient_quota", "credit_balance_exhausted", "billing_error", "enforced_spend_limit_reached",
		"organization_usage_limit_exceeded", "organization_spend_limit_exceeded", "project_spend_limit_exceeded"):
		return c.noCredit(), true
	case c.hasCode("usage_limit_reached", "usage_not_included", "quota_exhausted"):
		return policy.Spent, true
	case c.hasCode("overloaded_error", "server_is_overloaded"):
		return policy.Unavailable, true
	}
	return 0, false
}

func (c *classifier) noCredit() policy.Outcome {
	c.result.Billing = true
	return policy.Spent
}

func (c *classifier) badRequest() policy.Outcome {
	switch {
	case !c.Model:
	case c.mentions("credit balance is too low"),
		c.mentions("you have reached your specified") && c.mentions("api usage limits"):
		return c.noCredit()
	case c.mentions("prompt is too long", "prompt too long", "input is too long", "maximum context length",
		"reduce the length of the messages", "input tokens exceeded", "exceeds the context window",
		"exceed context limit", "exceeds the available context size"),
		c.mentions("input token count") && c.mentions("exceeds the maximum"):
		return policy.DoesNotFit
	}
	return policy.CallersFault
}

// forbidden classifies a 403, which some providers use for limits.
func (c *classifier) forbidden() policy.Outcome {
	switch {
	case c.json.Get("metadata.resets_at").Exists(), c.Model && c.mentions("key limit exceeded"): // OpenRouter's budgets
		return c.noCredit()
	case c.mentions("secondary rate", "rate limit exceeded", "abuse detection"),
		c.Header.Get("Retry-After") != "",
		c.message == "" && c.Header.Get("X-Ratelimit-Remaining") == "0":
		return c.tooManyRequests()
	}
	return policy.CallersFault
}
