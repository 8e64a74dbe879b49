package fault

import (
	"net/http"
	"strings"
	"time"

	"github.com/weir/weir/internal/policy"
)

// This file weighs the cause that a model API gives against the status that it gave it under.

var (
	// noRoom matches a server's complaint about the cap on output that it worked out for itself,
	// by taking the prompt from the context.
	noRoom = lazy(`max\w*tokens[^.]{0,40}(?:got|is|=) ?-\d\d`)
	// tooDear matches a 402 that is about one request, and not about the account.
	tooDear = lazy(`fewer max.tokens|can only afford|this request (?:requires|would)`)
)

// bySense classifies a model API's refusal by its cause, whatever its status. It leaves a
// 429 to [classifier.tooManyRequests], which also has headers to go by.
func (c *classifier) bySense() (policy.Outcome, bool) {
	switch c.Status {
	case http.StatusRequestEntityTooLarge:
		return policy.DoesNotFit, true
	case http.StatusPaymentRequired:
		switch {
		case c.cause == promptTooLong, tooDear().MatchString(c.lower):
			return policy.DoesNotFit, true
		case c.cause == rateLimited && c.clauses.have(shortSpan):
			return c.tooManyRequests(), true
		}
		return c.noCredit(), true
	}
	switch serverError := c.Status >= http.StatusInternalServerError; {
	case c.cause == promptTooLong, noRoom().MatchString(c.lower):
		return policy.DoesNotFit, true
	case c.cause == contentFilter:
		return policy.CallersFault, true
	case c.cause == noMoney, c.cause == noQuota && c.mentions("your specified"): // The second is Anthropic's cap on spending.
		return c.noCredit(), true
	case c.cause == noAllowance, c.cause == noQuota && !serverError:
		return policy.Spent, true
	case serverError:
		// Many servers let a complaint about the request escape as a 500, above all from a chat
		// template, and gateways pass one on as a 502.
		isComplaint := c.cause == malformed || c.cause == incapable
		return policy.CallersFault, isComplaint && (c.Status == http.StatusInternalServerError || c.Status == http.StatusBadGateway)
	case c.cause == rateLimited:
		return c.tooManyRequests(), true
	case c.Status == http.StatusForbidden, c.Status == http.StatusNotFound: // Neither passes in a moment, whatever it says.
	case c.cause == overloaded:
		return policy.Unavailable, true
	case c.cause == notReady:
		return policy.Failed, true
	}
	return 0, false
}

// lastsBySense classifies a model API's 429 that has nothing better to go by. To take a
// passing limit for a lasting one loses the call, so any doubt makes it a throttle.
func (c *classifier) lastsBySense() policy.Outcome {
	soon := c.result.Hint > 0 && c.result.Hint <= time.Minute
	switch {
	case c.limitIsZero(), c.result.Hint > time.Hour:
		return policy.Spent
	case c.cause == contentFilter && c.result.Hint == 0:
		return policy.CallersFault
	case soon:
		if (c.cause == noAllowance || c.cause == noMoney) && c.clauses.have(longSpan) {
			return policy.Spent
		}
	case c.cause == promptTooLong && c.clauses.have(window|tooLarge): // Other limits on tokens are for a minute.
		return policy.DoesNotFit
	case c.cause == noMoney:
		return c.noCredit()
	case c.cause == noAllowance, c.cause == switchedOff:
		return policy.Spent
	case c.clauses.have(later):
	case c.cause == noQuota && c.clauses.have(usage) && !strings.HasPrefix(c.json.Get("code").Str, "rate_limit"),
		c.cause != rateLimited && c.cause != overloaded && c.clauses.without(bound).have(money):
		return policy.Spent
	}
	return policy.Throttled
}

// isDeclined reports whether a refusal that the caller is blamed for is particular to this
// model or account, so that another might serve the same request. A fault of the request, the
// key or the content would be the same anywhere.
func (c *classifier) isDeclined() bool {
	switch c.Status {
	case http.StatusUnauthorized, http.StatusProxyAuthRequired, statusCancelled:
		return false
	case http.StatusNotFound, http.StatusGone:
		return true
	case http.StatusBadRequest, http.StatusUnprocessableEntity, http.StatusLengthRequired, http.StatusRequestURITooLong,
		http.StatusUnsupportedMediaType, http.StatusRequestHeaderFieldsTooLarge, http.StatusConflict:
		// Only these statuses are about what the request says, and so their words must excuse it.
		return c.cause == closed || c.cause == switchedOff || c.cause == incapable || c.cause == brokeDown || c.blamesForeignParameter() ||
			c.cause == unexplained && (c.clauses.blameService() || c.quotesServerError())
	}
	return c.cause != badKey && c.cause != contentFilter
}

// quotesServerError reports whether a gateway's body has the 5xx that it was given, and blames no
// part of the request.
func (c *classifier) quotesServerError() bool {
	return StatusIn(c.json) >= http.StatusInternalServerError && !c.clauses.have(member|invalid|missing)
}

// MayBeAboutForm reports whether a refusal's message leaves it open that the way in which the
// request is written is at fault, by giving no other cause.
func MayBeAboutForm(message string) bool {
	cause := parse([]byte(message), "").clauses.cause(false)
	return cause == unexplained || cause == malformed || cause == brokeDown
}

// IsWithheld reports whether a refusal's message is a gateway's, which says that the server
// behind it refused but not why.
func IsWithheld(message string) bool {
	said := parse([]byte(message), "").clauses
	return said.have(relayed) && !said.have(member|feature|prompt|content)
}
