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

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/policy"
)

// Patterns says what the text of a tool's error means. A list that is not nil
// replaces the built-in judgement of its kind.
type Patterns struct {
	// Ignore matches errors that are the caller's business, whatever else matches.
	Ignore []*regexp.Regexp
	// Throttled matches refusals that did nothing, so that even a write is sent again.
	Throttled []*regexp.Regexp
	// Unavailable matches outages of the service behind the tool.
	Unavailable []*regexp.Regexp
}

const (
	throttleWords = `rate[ _-]?limit(?:ed|_error|error|(?:s| has been| was| is)?[ _-]?(?:exceeded|reached|hit))|` +
		`(?:exceeded|reached|hit) (?:\w+ ){0,3}rate[ _-]?limit|too[ _]?many[ _]?requests|throttl(?:ed|ing ?exception)|resource_exhausted`
	// statusWords come before a number that is a status, and not a line or an id.
	statusWords = `(?:^|\b(?:http(?:/[\d.]+)?|status|code|error|responded with|returned|failed with)\W{1,4})`
)

func lazily(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// The built-in patterns, which see a headline.
var (
	mistake = lazily(`invalid[ _](?:arg|param|input)|validation (?:error|failed)|\b(?:enoent|eacces|syntax ?error|traceback|assert\w*)\b|` +
		`not found|no such (?:file|table|column)|command failed|exit(?:ed with)? (?:code|status)`)
	throttle = lazily(throttleWords + `|` + statusWords + `429\b`)
	// refusal is a throttle with nothing before it but the layers that passed it on.
	refusal = lazily(`^(?:(?:[\w.-]*\w ){0,3}\w*(?:error|exception|failed)(?: [\w'"-]+){0,4}: |\{.*?"(?:message|error|code|status|type)": ?"?)*` +
		`(?:[\w.-]*\w ){0,2}(?:(?:request failed )?(?:with )?status code )?(?:` + throttleWords + `|429\b)`)
	spent  = lazily(`(?:monthly|daily|plan|usage) (?:\w+ )?(?:quota|limit) (?:\w+ ){0,2}(?:exceeded|reached|exhausted)|exceeds your plan|(?:insufficient|out of) credits`)
	outage = lazily(`(?:service|temporarily|currently|upstream|backend|server) (?:is )?(?:unavailable|overloaded|down)\b|bad gateway|gateway time-?out|` +
		`internal (?:server )?error|\b(?:econnrefused|econnreset|etimedout|enotfound|eai_again|ehostunreach|enetunreach)\b|` +
		`connection (?:refused|reset|timed out)|(?:request|connect|read|upstream) timed out|i/o timeout|socket hang up|fetch failed|no such host|` +
		statusWords + `(?:50[0234]|529)\b`)
)

// judge reads the response to a call with these arguments. Its message is weir's
// own, since the server's words could hold a secret.
func (p *Patterns) judge(resp *jsonrpc.Response, arguments gjson.Result, effect Effect) engine.Reply {
	text, isError := errorText(resp)
	if !isError {
		return engine.Reply{}
	}
	line, site := headline(text), aboutSite(text, arguments)
	given := strings.ToLower(arguments.Raw)
	builtin := func(own []*regexp.Regexp, pattern func() *regexp.Regexp) bool {
		// An error that quotes its arguments says nothing by doing so.
		return own == nil && site != namesSite && !mistake().MatchString(line) &&
			slices.ContainsFunc(pattern().FindAllString(line, -1), func(words string) bool { return !quotes(words, given) })
	}

	res, message := policy.Result{Hint: waitIn(resp, text)}, ""
	switch {
	case matches(p.Ignore, text):
		res = policy.Result{Outcome: policy.CallersFault}
	case matches(p.Throttled, text):
		res.Outcome, message = policy.Throttled, "it reported a rate limit"
	case builtin(p.Throttled, spent):
		res.Outcome, message = policy.Spent, "it reported that its quota is used up"
		if effect == Write {
			res.Hint = 0 // which would have it sent again
		}
	case builtin(p.Throttled, throttle), p.Throttled == nil && code(resp) == http.StatusTooManyRequests:
		res.Outcome, message = policy.Throttled, "it reported a rate limit"
		if effect == Write && code(resp) != http.StatusTooManyRequests && !refusal().MatchString(line) {
			// The limit may have stopped it halfway.
			res.Outcome = policy.Failed
		}
	case matches(p.Unavailable, text), site == noSite && builtin(p.Unavailable, outage):
		// Not Unavailable, which would promise that nothing was done.
		res.Outcome, message = policy.Failed, "it reported an outage"
	default:
		res = policy.Result{Outcome: policy.CallersFault}
	}
	return engine.Reply{Result: res, Message: message}
}

// quotes reports whether words could have come from the arguments. Digits alone
// are found in too many.
func quotes(words, arguments string) bool {
	return strings.Trim(words, "0123456789") != "" && strings.Contains(arguments, words)
}

func matches(patterns []*regexp.Regexp, text string) bool {
	return slices.ContainsFunc(patterns, func(p *regexp.Regexp) bool { return p.MatchString(text) })
}

// code returns the code of a JSON-RPC error, or zero.
func code(resp *jsonrpc.Response) int64 {
	if e, ok := errors.AsType[*jsonrpc.Error](resp.Error); ok {
		return e.Code
	}
	return 0
}

// errorText returns what a response says went wrong. It is empty for the
// protocol's own complaints about a request.
func errorText(resp *jsonrpc.Response) (text string, isError bool) {
	const longest = 8 << 10
	switch c := code(resp); {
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

// headline returns the start of an error, where it says what it is. What follows
// is often a page, a log or a file, which could say anything.
func headline(text string) string {
	const longest = 300
	text = strings.TrimSpace(text)
	if first, _, _ := strings.Cut(text, "\n"); !strings.ContainsRune(first, '{') && !strings.HasSuffix(strings.ToLower(first), "error:") {
		text = first
	}
	text = strings.Join(strings.Fields(strings.ToLower(text)), " ")
	return text[:min(len(text), longest)]
}

// site is whether a call was about a web address. One dead site must not open the
// circuit of a tool that fetches any.
type site uint8

const (
	noSite    site = iota
	hasSite        // an argument is a URL
	namesSite      // and the error names its host
)

func aboutSite(text string, arguments gjson.Result) (s site) {
	eachString(arguments, deepestArgument, func(argument string) {
		if u, err := url.Parse(argument); err == nil && u.Hostname() != "" {
			if s = max(s, hasSite); strings.Contains(text, u.Hostname()) {
				s = namesSite
			}
		}
	})
	return s
}

// deepestArgument bounds the search for URLs, since each level is read afresh.
const deepestArgument = 16

func eachString(v gjson.Result, depth int, f func(string)) {
	if v.Type != gjson.JSON || depth == 0 {
		f(v.Str)
		return
	}
	for _, item := range v.ForEach {
		eachString(item, depth-1, f)
	}
}
