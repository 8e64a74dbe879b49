// Package fault classifies an error reply: it says which outcome the reply is, and
// how long it asks the caller to wait.
//
// One reader serves every dialect, because errors cross between them: OpenRouter
// relays Anthropic's, and Google's arrive through OpenAI's API. The user's own
// patterns come first, then codes and headers, and then the sense of the words.
// For that, clauses.go reduces each sentence to the topics in topics.go, cause.go finds a
// cause in those, and sense.go weighs it against the status.
package fault

import (
	"cmp"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/dialect/catalog"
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
	// Request is the body that was sent, if that is known, and Size its size.
	Request []byte
	Size    policy.Size
	// Provider is the name in package catalog of whoever sent it, if that is known.
	Provider string
	// Patterns are the user's own, for this upstream.
	Patterns Patterns
}

// Patterns match the bodies of errors that mean an outcome, whatever weir would make of them.
type Patterns struct {
	Ignore, Spent, DoesNotFit, Throttled, Unavailable []*regexp.Regexp
}

// match returns the outcome of the first kind of pattern that matches one of texts.
func (p Patterns) match(texts ...string) (policy.Outcome, bool) {
	for _, kind := range [...]struct {
		patterns []*regexp.Regexp
		outcome  policy.Outcome
	}{
		{p.Ignore, policy.CallersFault}, {p.Spent, policy.Spent}, {p.DoesNotFit, policy.DoesNotFit},
		{p.Throttled, policy.Throttled}, {p.Unavailable, policy.Unavailable},
	} {
		for _, pattern := range kind.patterns {
			if slices.ContainsFunc(texts, pattern.MatchString) {
				return kind.outcome, true
			}
		}
	}
	return 0, false
}

// Fault is what a Reply means.
type Fault struct {
	policy.Result
	// Message and Code are the provider's own. They may quote a credential.
	Message, Code string
	// Parameter is the part of the request that the provider blames, if it names one.
	Parameter string
}

// Read classifies r, which arrived at now.
func Read(r Reply, now time.Time) Fault {
	c := classifier{Reply: r, body: parse(r.Body, r.Header.Get("X-Amzn-Errortype")), clock: limit.ServerTime(r.Header, now)}
	if r.Status < http.StatusBadRequest {
		// The error came inside a 200, so the headers were written for a success.
		// Anthropic's successes can carry a Retry-After that means nothing.
		c.Status, c.Header = c.status(), r.Header.Clone()
		c.Header.Del("Retry-After")
		c.Header.Del("Retry-After-Ms")
	}
	c.cause = c.clauses.cause(c.Status >= http.StatusInternalServerError)
	c.copyHeaders()
	c.result.Status = c.Status
	c.result.Limits = limit.Read(c.Header, now)
	c.result.Hint = c.hint()
	var chosen bool
	if c.result.Outcome, chosen = r.Patterns.match(c.message, string(r.Body)); !chosen {
		c.result.Outcome = c.outcome()
		c.result.Declined = r.Model && c.result.Outcome == policy.CallersFault && c.isDeclined()
	}

	switch c.result.Outcome {
	case policy.Throttled, policy.Unavailable, policy.Failed:
		c.result.Final = c.Header.Get("X-Should-Retry") == "false"
	case policy.DoesNotFit, policy.CallersFault:
		c.result.Hint = 0
	case policy.OK, policy.Spent:
	}
	f := Fault{Result: c.result, Message: c.message, Parameter: c.json.Get("param").Str}
	if len(c.codes) > 0 {
		f.Code = c.codes[0]
	}
	return f
}

// classifier holds a reply while its result is worked out.
type classifier struct {
	Reply
	body
	cause  cause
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
		limit.WaitInText(c.message), limit.TimeInText(c.message, c.clock),
		c.retryInfo(),
		c.wait("resets_in_seconds"), c.wait("resets_at"), c.wait("metadata.resets_at"),
		c.wait("retry_after"), c.wait("metadata.retry_after_seconds"),
	)
}

func (c *classifier) wait(path string) time.Duration {
	return limit.ParseWait(c.json.Get(path).String(), c.clock)
}

func (c *classifier) outcome() policy.Outcome {
	if c.Status == http.StatusUnauthorized { // A tier must not hide a bad key, whatever the body says.
		return policy.CallersFault
	}
	if outcome, ok := c.byCode(); ok {
		return outcome
	}
	if c.Model && c.Status != http.StatusTooManyRequests {
		if outcome, ok := c.bySense(); ok {
			return outcome
		}
	}
	switch c.Status {
	case http.StatusTooManyRequests:
		return c.tooManyRequests()
	case http.StatusForbidden:
		return c.forbidden()
	case http.StatusPaymentRequired:
		// To a payments API, 402 is one declined card.
		if c.mentions("credits", "quota", "balance") {
			return c.noCredit()
		}
	case statusPlanLimit, statusPayGoLimit:
		return c.noCredit()
	case http.StatusRequestEntityTooLarge:
		return policy.DoesNotFit
	case http.StatusFailedDependency:
		if c.Model { // Bedrock's status for a fault of the model
			return policy.Failed
		}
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
	case c.hasCode("in_flight_budget_exhausted", "servicequotaexceededexception"):
		return policy.Throttled, true
	case c.hasCode("context_length_exceeded", "weight_exceeds_budget"):
		return policy.DoesNotFit, true
	case c.hasCode("insufficient_quota") && c.Status == http.StatusTooManyRequests && c.isDashScope():
		c.cause = c.clauses.without(inCode).cause(false)
		return c.tooManyRequests(), true
	case c.hasCode("insufficient_quota", "billing_error", "organization_usage_limit_exceeded"):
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

// isDashScope reports whether the reply is from DashScope, even by way of a proxy. It gives
// its limit on tokens a minute the code that means spent credit everywhere else.
func (c *classifier) isDashScope() bool {
	return c.Provider == catalog.DashScope || c.mentions("#token-limit", "allocated quota", "aliyun.com", "alibabacloud.com")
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
