package mcp

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/dialect/limit"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/policy"
)

// MCP has no status codes for a tool's errors, so weir reads their text. An error
// is the caller's fault, and passes through unchanged, unless it clearly reports a
// rate limit, a spent quota or an outage.

// Patterns holds the user's regular expressions for the text of a server's errors.
// A list that is not nil replaces the built-in patterns of its kind.
type Patterns struct {
	// Ignore matches errors that are the caller's fault, whatever else matches.
	Ignore []*regexp.Regexp
	// Throttled matches refusals that did nothing, so that even a write is sent again.
	Throttled []*regexp.Regexp
	// Unavailable matches outages of the service behind the tool.
	Unavailable []*regexp.Regexp
}

const (
	throttleWords = `rate[ _-]?limit(?:ed|_error|error|(?:s| has been| was| is)?[ _-]?(?:exceeded|reached|hit))|` +
		`(?:exceeded|reached|hit) (?:\w+ ){0,3}rate[ _-]?limit|too[ _]?many[ _]?requests|throttl(?:ed|ing ?exception)|resource_exhausted`
	// statusWords show that the number after them is an HTTP status, and not a
	// line number or an id.
	statusWords = `(?:^|\b(?:http(?:/[\d.]+)?|status|code|error|responded with|returned|failed with)\W{1,4})`
)

// lazyRegexp compiles pattern on first use, so that it does not slow weir's start.
func lazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// The built-in patterns. They are matched against an error's [headline].
var (
	// mistakePattern matches a bad argument, a missing file or a failed command.
	mistakePattern = lazyRegexp(`invalid[ _](?:arg|param|input)|validation (?:error|failed)|\b(?:enoent|eacces|syntax ?error|traceback|assert\w*)\b|` +
		`not found|no such (?:file|table|column)|command failed|exit(?:ed with)? (?:code|status)`)
	// throttlePattern matches a rate limit anywhere in the headline.
	throttlePattern = lazyRegexp(throttleWords + `|` + statusWords + `429\b`)
	// leadingThrottlePattern matches a rate limit that is the whole error: nothing
	// comes before it but prefixes such as "API error: ", or the start of some JSON.
	leadingThrottlePattern = lazyRegexp(`^(?:(?:[\w.-]*\w ){0,3}\w*(?:error|exception|failed)(?: [\w'"-]+){0,4}: |\{.*?"(?:message|error|code|status|type)": ?"?)*` +
		`(?:[\w.-]*\w ){0,2}(?:(?:request failed )?(?:with )?status code )?(?:` + throttleWords + `|429\b)`)
	// spentPattern matches a quota or credit that is used up.
	spentPattern = lazyRegexp(`(?:monthly|daily|plan|usage) (?:\w+ )?(?:quota|limit) (?:\w+ ){0,2}(?:exceeded|reached|exhausted)|exceeds your plan|(?:insufficient|out of) credits`)
	// outagePattern matches a failure of the network, or of the service behind the tool.
	outagePattern = lazyRegexp(`(?:service|temporarily|currently|upstream|backend|server) (?:is )?(?:unavailable|overloaded|down)\b|bad gateway|gateway time-?out|` +
		`internal (?:server )?error|\b(?:econnrefused|econnreset|etimedout|enotfound|eai_again|ehostunreach|enetunreach)\b|` +
		`connection (?:refused|reset|timed out)|(?:request|connect|read|upstream) timed out|i/o timeout|socket hang up|fetch failed|no such host|` +
		statusWords + `(?:50[0234]|529)\b`)
)

// classifyFailure returns the outcome of an exchange that got no response.
func classifyFailure(err error) engine.Reply {
	reply := engine.Reply{Result: policy.Result{Outcome: policy.Failed}, Message: err.Error()}
	if status, ok := errors.AsType[*statusError](err); ok {
		reply.Result = status.Result
	} else if _, ok := errors.AsType[*unsentError](err); ok {
		reply.Outcome = policy.Unavailable
	}
	reply.Final = reply.Final || errors.Is(err, errNotMCP)
	_, timedOut := errors.AsType[timeoutError](err)
	_, overdue := errors.AsType[*overdueError](err)
	reply.Timeout = timedOut || overdue
	return reply
}

// classify returns the outcome of a tool call that got a response. The reply's
// message is in weir's own words, since the server's could hold a secret.
func (p *Patterns) classify(resp *jsonrpc.Response, arguments gjson.Result, effect Effect) engine.Reply {
	text, isError := errorText(resp)
	if !isError {
		return engine.Reply{}
	}
	line := headline(text)
	// When a tool fetches any URL that it is given, one site's trouble must not
	// slow the tool down or open its circuit.
	hasURL, namesHost := findURLs(arguments, text)
	lowerArguments := strings.ToLower(arguments.Raw)
	matchesBuiltin := func(replacement []*regexp.Regexp, pattern func() *regexp.Regexp) bool {
		return replacement == nil && !namesHost && !mistakePattern().MatchString(line) &&
			slices.ContainsFunc(pattern().FindAllString(line, -1), func(match string) bool { return !isEcho(match, lowerArguments) })
	}

	res, message := policy.Result{Hint: retryHint(resp, text)}, ""
	switch {
	case matchesAny(p.Ignore, text):
		res = policy.Result{Outcome: policy.CallersFault}
	case matchesAny(p.Throttled, text):
		res.Outcome, message = policy.Throttled, "it reported a rate limit"
	case matchesBuiltin(p.Throttled, spentPattern):
		res.Outcome, message = policy.Spent, "it reported that its quota is used up"
		if effect == Write {
			res.Hint = 0 // With a hint, the engine would send the write again.
		}
	case matchesBuiltin(p.Throttled, throttlePattern), p.Throttled == nil && errorCode(resp) == http.StatusTooManyRequests:
		res.Outcome, message = policy.Throttled, "it reported a rate limit"
		if effect == Write && errorCode(resp) != http.StatusTooManyRequests && !leadingThrottlePattern().MatchString(line) {
			// The write may be half done, as in "Sent 3 of 5: rate limit exceeded".
			res.Outcome = policy.Failed
		}
	case matchesAny(p.Unavailable, text), !hasURL && matchesBuiltin(p.Unavailable, outagePattern):
		// The outcome is not Unavailable, which would promise that nothing was done.
		res.Outcome, message = policy.Failed, "it reported an outage"
	default:
		res = policy.Result{Outcome: policy.CallersFault}
	}
	return engine.Reply{Result: res, Message: message}
}

// isEcho reports whether a match may only be repeating the call's arguments, as in
// "No results for too many requests". A bare number does not count as an echo,
// since it occurs in too many arguments by chance.
func isEcho(match, arguments string) bool {
	return strings.Trim(match, "0123456789") != "" && strings.Contains(arguments, match)
}

func matchesAny(patterns []*regexp.Regexp, text string) bool {
	return slices.ContainsFunc(patterns, func(p *regexp.Regexp) bool { return p.MatchString(text) })
}

// errorCode returns the code of resp's JSON-RPC error, or zero.
func errorCode(resp *jsonrpc.Response) int64 {
	if e, ok := errors.AsType[*jsonrpc.Error](resp.Error); ok {
		return e.Code
	}
	return 0
}

// errorText returns the text of a JSON-RPC error, or of a result with isError. It
// is empty for the codes that mean a bad request, so that no pattern matches them.
func errorText(resp *jsonrpc.Response) (text string, isError bool) {
	const longest = 8 << 10
	switch c := errorCode(resp); {
	case c == jsonrpc.CodeInvalidParams, c == jsonrpc.CodeInvalidRequest, c == jsonrpc.CodeMethodNotFound:
		return "", true
	case resp.Error != nil:
		text = resp.Error.Error()
	case gjson.GetBytes(resp.Result, "isError").Type != gjson.True:
		return "", false
	default:
		var parts []string
		for _, part := range gjson.GetBytes(resp.Result, `content.#(type=="text")#.text`).Array() {
			parts = append(parts, part.Str)
		}
		text = cmp.Or(strings.Join(parts, "\n"), gjson.GetBytes(resp.Result, "structuredContent").Raw)
	}
	return text[:min(len(text), longest)], true
}

// headline returns the start of an error in lower case: its first line, or more if
// that line only introduces the error. The rest is often a web page, a log or a
// file, in which any words could occur.
func headline(text string) string {
	const longest = 300
	text = strings.TrimSpace(text)
	if first, _, _ := strings.Cut(text, "\n"); !strings.ContainsRune(first, '{') && !strings.HasSuffix(strings.ToLower(first), "error:") {
		text = first
	}
	text = strings.Join(strings.Fields(strings.ToLower(text)), " ")
	return text[:min(len(text), longest)]
}

// findURLs reports whether any of a call's arguments is a URL, and whether the
// text of its error names the host of one.
func findURLs(arguments gjson.Result, text string) (hasURL, namesHost bool) {
	// Each level of nesting is parsed again, so the depth needs a bound.
	const maxDepth = 16
	eachString(arguments, maxDepth, func(argument string) {
		if u, err := url.Parse(argument); err == nil && u.Hostname() != "" {
			hasURL = true
			namesHost = namesHost || strings.Contains(text, u.Hostname())
		}
	})
	return hasURL, namesHost
}

// eachString calls f with each string in v, down to the given depth.
func eachString(v gjson.Result, depth int, f func(string)) {
	if v.Type != gjson.JSON || depth == 0 {
		f(v.Str)
		return
	}
	for _, item := range v.ForEach {
		eachString(item, depth-1, f)
	}
}

// MCP has no field for the time to wait before a retry. Servers give it in prose,
// or copy a header or a field from the service behind them.
var (
	retryFieldPattern = lazyRegexp(`(?i)retry[_-]?after(?:[_-]?(ms|seconds))?\\?"?\s*[:=]\s*\\?"?([\d.]+ ?[a-z]*)`)
	waitPhrasePattern = lazyRegexp(`(?i)\bwait (?:for )?(\d.*)`)
)

// retryHint returns the wait that an error with this text asks for, or zero.
func retryHint(resp *jsonrpc.Response, text string) time.Duration {
	if e, ok := errors.AsType[*jsonrpc.Error](resp.Error); ok {
		text += "\n" + string(e.Data)
	}
	if d := limit.WaitInText(text); d > 0 {
		return d
	}
	if m := retryFieldPattern().FindStringSubmatch(text); m != nil {
		unit, value := m[1], m[2]
		return cmp.Or(limit.WaitInText("retry after "+value+unit), limit.ParseWait(value, time.Now()))
	}
	if m := waitPhrasePattern().FindStringSubmatch(text); m != nil {
		return limit.WaitInText("retry after " + m[1])
	}
	return 0
}
