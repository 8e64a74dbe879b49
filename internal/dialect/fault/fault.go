// Package fault reads an error reply into an outcome.
//
// One reader serves every dialect, because errors cross them: OpenRouter relays
// Anthropic's, and Google's arrive in OpenAI's API. Codes are trusted first, then
// headers, and wording only where a provider gives nothing better.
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

// Read judges r, which arrived at now.
func Read(r Reply, now time.Time) Fault {
	j := judge{Reply: r, body: parse(r.Body), clock: limit.ServerTime(r.Header, now)}
	if r.Status < http.StatusBadRequest {
		// The headers were written for a success, and Anthropic's successes can
		// carry a Retry-After that means nothing.
		j.Status, j.Header = j.status(), r.Header.Clone()
		j.Header.Del("Retry-After")
		j.Header.Del("Retry-After-Ms")
	}
	j.copyHeaders()
	j.result.Status = j.Status
	j.result.Readings = limit.Read(j.Header, now)
	j.result.Hint = j.hint()
	j.result.Outcome = j.outcome()

	switch j.result.Outcome {
	case policy.Throttled, policy.Unavailable, policy.Failed:
		j.result.Final = j.Header.Get("X-Should-Retry") == "false"
	case policy.DoesNotFit, policy.CallersFault:
		j.result.Hint = 0
	case policy.OK, policy.Spent:
	}
	f := Fault{Result: j.result, Message: j.message}
	if len(j.codes) > 0 {
		f.Code = j.codes[0]
	}
	return f
}

// judge works out one reply's result.
type judge struct {
	Reply
	body
	clock  time.Time // the server's
	result policy.Result
}

// copyHeaders takes in the limit headers that OpenRouter puts in the body.
func (j *judge) copyHeaders() {
	copied := j.json.Get("metadata.headers")
	if !copied.IsObject() {
		return
	}
	h := http.Header{}
	copied.ForEach(func(name, value gjson.Result) bool {
		h.Set(name.Str, value.String())
		return true
	})
	maps.Copy(h, j.Header)
	j.Header = h
}

// hint returns the wait that the reply asks for in so many words.
func (j *judge) hint() time.Duration {
	return cmp.Or(
		limit.RetryAfter(j.Header, j.clock),
		limit.WaitInText(j.message),
		j.retryInfo(),
		j.wait("resets_in_seconds"), j.wait("resets_at"), j.wait("metadata.resets_at"),
		j.wait("retry_after"), j.wait("metadata.retry_after_seconds"),
	)
}

func (j *judge) wait(path string) time.Duration {
	return limit.ParseWait(j.json.Get(path).String(), j.clock)
}

func (j *judge) outcome() policy.Outcome {
	if outcome, ok := j.byCode(); ok {
		return outcome
	}
	switch j.Status {
	case http.StatusTooManyRequests:
		return j.tooMany()
	case http.StatusForbidden:
		return j.forbidden()
	case http.StatusPaymentRequired:
		// To a payments API, 402 is one declined card.
		if j.Model || j.says("credits", "quota", "balance") {
			return j.noCredit()
		}
	case statusPlanLimit, statusPayGoLimit:
		return j.noCredit()
	case http.StatusRequestEntityTooLarge:
		return policy.DoesNotFit
	case http.StatusBadRequest, http.StatusUnprocessableEntity:
		return j.badRequest()
	case statusCancelled:
		if j.is("cancelled") { // Google gave up, since the caller is still here
			return policy.Failed
		}
	}
	return byStatus(j.Status)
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

// byCode judges by the codes that mean one thing under any status.
func (j *judge) byCode() (policy.Outcome, bool) {
	switch {
	case !j.Model:
	case j.is("in_flight_budget_exhausted"):
		return policy.Throttled, true
	case j.is("context_length_exceeded", "exceed_context_size_error", "weight_exceeds_budget"):
		return policy.DoesNotFit, true
	case j.is("insufficient_quota", "credit_balance_exhausted", "billing_error", "enforced_spend_limit_reached",
		"organization_usage_limit_exceeded", "organization_spend_limit_exceeded", "project_spend_limit_exceeded"):
		return j.noCredit(), true
	case j.is("usage_limit_reached", "usage_not_included", "quota_exhausted"):
		return policy.Spent, true
	case j.is("overloaded_error", "server_is_overloaded"):
		return policy.Unavailable, true
	}
	return 0, false
}

func (j *judge) noCredit() policy.Outcome {
	j.result.Billing = true
	return policy.Spent
}

func (j *judge) badRequest() policy.Outcome {
	switch {
	case !j.Model:
	case j.says("credit balance is too low"),
		j.says("you have reached your specified") && j.says("api usage limits"):
		return j.noCredit()
	case j.says("prompt is too long", "prompt too long", "input is too long", "maximum context length",
		"reduce the length of the messages", "input tokens exceeded", "exceeds the context window",
		"exceed context limit", "exceeds the available context size"),
		j.says("input token count") && j.says("exceeds the maximum"):
		return policy.DoesNotFit
	}
	return policy.CallersFault
}

// forbidden tells the 403s that are limits from those that are not.
func (j *judge) forbidden() policy.Outcome {
	switch {
	case j.json.Get("metadata.resets_at").Exists(), j.Model && j.says("key limit exceeded"): // OpenRouter's budgets
		return j.noCredit()
	case j.says("secondary rate", "rate limit exceeded", "abuse detection"),
		j.Header.Get("Retry-After") != "",
		j.message == "" && j.Header.Get("X-Ratelimit-Remaining") == "0":
		return j.tooMany()
	}
	return policy.CallersFault
}
