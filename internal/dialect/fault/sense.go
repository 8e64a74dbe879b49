package fault

import (
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/internal/policy"
)

// This file reads what a model API's refusal is about. Providers word the same few things
// in endless ways, so each sign is a subject and a complaint that stand near each other,
// and not a list of known sentences. They are matched against [body.words].

// sign is a pattern that is compiled on first use, so that it does not slow weir's start.
type sign func() *regexp.Regexp

func newSign(alternatives ...string) sign {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(strings.Join(alternatives, "|")) })
}

// near matches a and b in either order, within one clause.
func near(a, b string) string {
	const gap = `(?:[^.;!|]|\.\d){0,60}?`
	return "(?:" + a + ")" + gap + "(?:" + b + ")|(?:" + b + ")" + gap + "(?:" + a + ")"
}

const usedUp = `insufficient|too low|exhaust|deplet|\bout of|not enough|exceed|reached|\bhit\b|used (?:up|all)|ran out|run out|expired`

// servers are what a gateway sends a model's requests to.
const servers = `(?:deployment|endpoint|provider|channel|upstream|backend|instance|replica|worker|account)s?\b`

var (
	// noMoney is about the whole account.
	noMoney = newSign(
		near(`\bcredits?\b|\bbalance\b|\bfunds\b|\bspend(?:ing)?\b|\bbudget\b|\bbilling\b|\bwallet\b|\bpoints\b`, usedUp),
		near(`\bpayment|\bbilling\b|\binvoice`, `required|overdue|past due|unpaid|disabled|not (?:been )?(?:active|enabled)|to be enabled`),
		`\bno (?:\w+ ){0,2}(?:credits|balance|funds)\b|arrear|\brecharge|\btop up|good standing|(?:purchase|buy|add) (?:more )?credits to continue|余额不足|欠费|充值`,
	)
	// noAllowance is about a quota or a plan, which may be one model's.
	noAllowance = newSign(
		near(`\bquota|\ballowance|\busage\b|\bplan\b|\bsubscription\b|\bpackage\b|\btrial\b|\bfree tier`, usedUp+`|not (?:yet )?include`),
		near(`\bcredits\b|\bextra usage|\b(?:paid|pro) plan|\bsubscription\b`, `require`),
		`\b(?:no|need an?) (?:\w+ ){0,2}(?:quota|plan|subscription|package)\b`,
		`(?:额度|配额|套餐|用量).{0,12}(?:不足|用尽|用完|耗尽|到期|上限)`,
	)
	// plan tells a 429 that will last from one that only uses the word "quota".
	plan = newSign(`\bplan\b|\bsubscription\b|\bpackage\b|\btrial\b|\bfree (?:tier|allocated)|\ballowance|\bcredits\b|套餐|额度`)
	// usage does too, unless the refusal's own code calls it a rate limit.
	usage = newSign(`\busage\b`)

	longPeriod = newSign(
		near(`\b(?:daily|weekly|monthly|today|day|week|month|\d+ ?h(?:ours?)?|tpd|rpd|billing cycle)\b|perday`, `limit|quota|\bcap\b|allowance|allocation|usage|too many|used up`),
		`\bresets? (?:at|on) \d|\btomorrow\b|(?:每日|今日|当日|每周|每月|本月|小时).{0,12}(?:上限|限额|额度)`,
	)
	shortPeriod = newSign(`(?:\bper|/) ?(?:min|sec)|\b(?:rpm|tpm|qps|qpm|rps)\b|concurren|in flight|slow down|\btoo (?:fast|quickly|frequent)|并发|频率`)
	rateLimit   = newSign(`rate ?limit|too many requests|throttl`)
	overloaded  = newSign(`overloaded|(?:at|no|over|insufficient) capacity|high demand|(?:temporarily|service) ?unavailable|(?:server|system|service) (?:is )?(?:too )?busy`)

	longContext = newSign(near(`context (?:length|window|size|limit)|\bn ctx\b|max (?:model|seq) len`, `exceed|longer|larger|greater|too (?:long|large|small)|maximum|overflow|only \d`))
	// longPrompt is broader, and so counts only where nothing else does.
	longPrompt = newSign(
		near(`\b(?:context|prompt|inputs?|request|conversation|history|messages|payload)\b|\dk? tokens|\btoken (?:count|limit)|(?:total|number of) tokens`,
			`exceed|(?:longer|larger|more) than|too (?:long|large|big)|overflow|over the limit|not fit|max(?:imum)? (?:\w+ )?length|only supports`),
		`\btokens\b[^.;]{0,30}(?:exceed|must be (?:less|<))|(?:maximum|range of) (?:prompt|input) length|too many (?:\w+ )?(?:tokens|bytes|images)`,
		`reduce the length|(?:上下文|输入|prompt ?).{0,8}(?:超长|过长|超出|超过)`,
	)
	// tooDear is a 402 that is about one request, and not about the account.
	tooDear = newSign(`fewer max tokens|can only afford|this request (?:requires|would)`)

	badKey = newSign(
		near(`\bapi ?key|\btoken\b|\bcredentials?\b|\bsignature\b`, `invalid|not valid|incorrect|expired|revoked|missing|leaked|does not match`),
		`unauthenticated|authentication|unrecognizedclient|expiredtoken`,
	)
	filtered = newSign(
		near(`\b(?:content|words?|text|prompt|input|output)\b`, `\bsensitive|\bunsafe|prohibited|harmful|offensive|\brisk`),
		`content ?(?:filter|policy|management|review)|moderation|censor|flagged|\bsafety\b|guardrail|inappropriate|usage (?:polic|guideline)|data ?inspection`,
		`敏感|(?:内容|输入|输出).{0,12}(?:违规|审核|不安全|不合规)`,
	)
	// These three put the blame on the model or its server, and not on anything in the request.
	// noSuchModel will last, while modelOff may be over in a moment.
	noSuchModel = newSign(
		near(`\bmodel\b`, `decommission|no longer (?:available|supported)|not found|(?:does ?)?n[o']t exist|retired|end of (?:its )?life`),
		`\b(?:invalid|unknown|unsupported|unrecognized|no such|not (?:an? )?(?:valid|known|supported|allowed|available)) model\b`,
		`\bmodel not (?:supported|allowed)|模型.{0,30}(?:不存在|已下线)|(?:不支持|无效)[的该此]?模型`,
	)
	modelOff = newSign(
		`\b(?:model|deployment|endpoint)(?: \S+){0,6}? (?:is|was|has been) (?:currently )?(?:not (?:supported|available|loaded|enabled)|un(?:available|loaded)|disabled|paused)(?:$|[.,]| for (?:your|this account|integrator)| in | \|)`,
		`\bmodel (?:not (?:available|loaded)|unavailable)|\bdegraded\b`,
		`\b(?:unable to|cannot|can't|no|not have|n't have) access (?:\w+ ){0,3}model\b`,
		`\bno (?:healthy|available|active|live) `+servers+`|\bno `+servers+` (?:\w+ ){0,2}(?:available|found)|[无没]有?可用的?(?:渠道|账号|节点)`,
	)
	// ownFailure is a message that ends by blaming the server or what stands behind it. One that
	// goes on to give a cause is left to be read by that.
	ownFailure = newSign(`^[^|]*(?:\b(?:upstream|backend|internal)(?: \w+){0,2} (?:error|fail\w+|timed out|unreachable)|try again later)[.! ]*(?:$|\|)`)

	// quotedName matches a name from the request, such as a tool's, which may be any word.
	quotedName = newSign("['`][\\w.:/[\\]-]+['`]")
	// asides matches what says nothing about a refusal: links, and advice that comes with
	// passing and lasting refusals alike.
	asides = newSign(`https?://\S+|check your plan and billing details|(?:thinking )?budget tokens|thinking budget|case sensitive|context (?:deadline|cancel)\w*|time(?:out| limit)? exceeded|\bupgrad\w+ [^.]*`)
)

// shows reports whether the refusal has a sign.
func (b *body) shows(s sign) bool { return s().MatchString(b.words) }

// wordsOf returns a refusal's message and codes as plain words in lower case. It reads only
// the start of the message, since the rest may quote the request.
func wordsOf(message string, codes []string) string {
	const longest = 500
	text := strings.Join(append([]string{message[:min(len(message), longest)]}, codes...), " | ")
	return asides().ReplaceAllString(strings.NewReplacer("_", " ", "-", " ").Replace(quotedName().ReplaceAllString(text, "x")), " ")
}

// bySense classifies a model API's refusal by what it is about, whatever its status. It
// leaves a 429 to [classifier.tooManyRequests], which also has headers to go by.
func (c *classifier) bySense() (policy.Outcome, bool) {
	switch {
	case c.shows(longContext), c.Status == http.StatusPaymentRequired && c.shows(tooDear):
		return policy.DoesNotFit, true
	case c.shows(filtered):
	case c.shows(shortPeriod) && (c.shows(rateLimit) || c.shows(noAllowance)) && c.Status != http.StatusRequestEntityTooLarge && c.Status < http.StatusInternalServerError:
		return c.tooManyRequests(), true
	case c.shows(noMoney), c.mentions("your specified") && c.shows(noAllowance): // The second is Anthropic's cap on spending.
		return c.noCredit(), true
	case c.Status == http.StatusPaymentRequired, c.Status == http.StatusRequestEntityTooLarge:
	case c.shows(longPeriod), c.shows(noAllowance) && c.Status < http.StatusInternalServerError:
		return policy.Spent, true
	case c.shows(rateLimit) && c.Status < http.StatusInternalServerError:
		return c.tooManyRequests(), true
	case c.shows(overloaded) && c.Status < http.StatusInternalServerError:
		return policy.Unavailable, true
	case c.shows(longPrompt) && !c.shows(rateLimit):
		return policy.DoesNotFit, true
	}
	return 0, false
}

// lastsBySense classifies a model API's 429 that has nothing better to go by.
func (c *classifier) lastsBySense() policy.Outcome {
	soon := c.result.Hint > 0 && c.result.Hint <= time.Minute
	switch {
	case c.limitIsZero(), c.result.Hint > time.Hour:
		return policy.Spent
	case c.shows(shortPeriod):
	case c.shows(longPeriod) && (!c.shows(noMoney) || soon):
		return policy.Spent
	case soon:
	case c.shows(noMoney):
		return c.noCredit()
	case c.shows(noAllowance) && (c.shows(plan) || c.shows(usage) && !strings.HasPrefix(c.json.Get("code").Str, "rate_limit")):
		return policy.Spent
	}
	return policy.Throttled
}

// isDeclined reports whether a refusal that the caller is blamed for is particular to this
// model or account, so that another might serve the same request.
func (c *classifier) isDeclined() bool {
	switch c.Status {
	case http.StatusForbidden:
		return !c.shows(badKey) && !c.shows(filtered)
	case http.StatusNotFound, http.StatusGone, http.StatusMethodNotAllowed, http.StatusNotAcceptable, http.StatusMisdirectedRequest:
		// None of these is about what the request says.
		return true
	}
	return c.Status != http.StatusUnauthorized && (c.shows(noSuchModel) || c.shows(modelOff) || c.shows(ownFailure) && !c.shows(filtered))
}
