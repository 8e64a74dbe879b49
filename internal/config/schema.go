package config

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/dialect/catalog"
	"github.com/weir/weir/internal/fallback"
	"github.com/weir/weir/weirhttp"
)

// schema describes the whole file, and binds each key to a field of c.
func (c *Config) schema() setting {
	return section{
		{"upstreams", table{
			example: "openai",
			names: func() []string {
				names := make([]string, len(c.upstreams))
				for i, u := range c.upstreams {
					names[i] = u.Name
				}
				return names
			},
			entry: func(name string) setting { return c.upstream(name).schema(c.keyless) },
		}},
		{"pools", pools{c}},
		{"fallbacks", chains{c}},
		{"similar", c.similarKeys()},
		{"callers", c.callerKeys()},
		{"budgets", budgets{c}},
		{"alarms", alarmKeys(&c.Alarms)},
	}
}

// schema describes one entry under upstreams. If keyless is set, the variable
// that key_env names need not be set.
func (u *upstream) schema(keyless bool) setting {
	readKey := func(variable string) (string, error) {
		if keyless || u.API == mcpAPI {
			return nameKey(variable)
		}
		return u.readKey(variable)
	}
	keys := slices.Concat(section{
		{"url", bind(&u.URL, syntax[string]{u.readURL, u.showURL})},
		{"api", bind(&u.API, u.apis())},
		{"key_env", bind(&u.keyEnv, syntax[string]{readKey, strings.Clone})},
		{"errors", u.errorKeys()},
	}, u.mcpKeys(), policyKeys(&u.Policy), section{
		{"stale_for", bind(&u.StaleFor, window())},
		{"fallback_limit", limitKeys(&u.FallbackLimit)},
		{"not_secret", conditional{names{&u.NotSecret}, u.forHTTPTools}},
		{"timeouts", timeoutKeys(&u.Timeouts.FirstByte, &u.Timeouts.Idle)},
		{"stream", conditional{bind(&u.Stream, streams()), u.forModels}},
		{"models", conditional{table{
			example: "gpt-4o",
			names:   func() []string { return slices.Sorted(maps.Keys(u.Models)) },
			entry:   u.modelSchema,
		}, u.forHTTP}},
	})
	return withFinish{keys, u.check}
}

// errorKeys returns the patterns by outcome. An MCP server has only some of them.
func (u *upstream) errorKeys() section {
	e := &u.Errors
	forHTTP := func() error {
		if u.API == mcpAPI {
			return errors.New("has no effect on an MCP server; write throttled, unavailable or ignore")
		}
		return nil
	}
	return section{
		{"throttled", patterns{&e.Throttled}},
		{"unavailable", patterns{&e.Unavailable}},
		{"spent", conditional{patterns{&e.Spent}, forHTTP}},
		{"does_not_fit", conditional{patterns{&e.DoesNotFit}, forHTTP}},
		{"ignore", patterns{&e.Ignore}},
	}
}

func timeoutKeys(firstByte, idle *time.Duration) section {
	return section{{"first_byte", bind(firstByte, timeout())}, {"idle", bind(idle, timeout())}}
}

func limitKeys(l *weir.Limits) section {
	return section{
		{"requests", bind(&l.Requests, rates())},
		{"tokens", bind(&l.Tokens, rates())},
		{"concurrency", bind(&l.Concurrency, threshold())},
	}
}

func capacityKeys(c *weirhttp.Capacity) section {
	return section{
		{"context", bind(&c.Context, tokens())},
		{"max_output", bind(&c.MaxOutput, tokens())},
		{"tools", bind(&c.NoTools, negatedBool())},
		{"images", bind(&c.NoImages, negatedBool())},
	}
}

// policyKeys returns the keys that an upstream and each of its models share.
func policyKeys(p *weir.Policy) section {
	r, b := &p.Retry, &p.Breaker
	return section{
		{"limits", limitKeys(&p.Limits)},
		{"retry", section{
			{"attempts", bind(&r.Attempts, attempts())},
			{"base", bind(&r.Base, delay())},
			{"jitter", bind(&r.Jitter, jitter())},
			{"hedge", bind(&r.NoHedge, negatedSwitch())},
			{"on", match{&r.On}},
		}},
		{"breaker", withFinish{section{
			{"on", match{&b.On}},
			{"failures", bind(&b.Failures, threshold())},
			{"throttles", conditional{bind(&b.Throttles, threshold()), func() error { return checkNoBreakerOn(b, b.Throttles == weir.Off) }}},
			{"ratio", conditional{bind(&b.Ratio, ratio()), func() error { return checkNoBreakerOn(b, b.Ratio == weir.Off) }}},
			{"window", bind(&b.Window, window())},
			{"cooldown", bind(&b.Cooldown, delay())},
			{"max_cooldown", bind(&b.MaxCooldown, bound())},
			{"probes", bind(&b.Probes, probes())},
		}, func() error { return checkCooldowns(b) }}},
		{"when_open", bind(&p.WhenOpen, oneOf("a choice", weir.Wait, weir.Fail))},
		{"max_wait", bind(&p.MaxWait, bound())},
		{"fallback_after", bind(&p.FallbackAfter, bound())},
	}
}

func streams() syntax[weirhttp.Stream] {
	return oneOf("a way to stream", weirhttp.Live, weirhttp.Whole)
}

// modelSchema describes one entry under an upstream's models.
func (u *upstream) modelSchema(model string) setting {
	p, capacity := u.Models[model], u.Capacities[model]
	keys := append(capacityKeys(&capacity), key{"price", modelPrice{u, model}})
	for i := range keys {
		keys[i].setting = conditional{keys[i].setting, u.forModels}
	}
	return withFinish{append(keys, policyKeys(&p)...), func() error {
		if strings.Contains(strings.TrimSuffix(model, "*"), "*") {
			return errors.New("a * may only end the name, as in gpt-4*")
		}
		if u.Models == nil {
			u.Models, u.Capacities = map[string]weir.Policy{}, map[string]weirhttp.Capacity{}
		}
		u.Models[model], u.Capacities[model] = p, capacity
		return nil
	}}
}

func (u *upstream) readURL(s string) (string, error) {
	u.hasURL, u.mcp.URL = true, s
	return parseURL(s)
}

// apis is the syntax of the api key. It sets badAPI if the value is invalid.
func (u *upstream) apis() syntax[weirhttp.API] {
	known := oneOf("an API", weirhttp.OpenAI, weirhttp.Anthropic, weirhttp.Gemini, weirhttp.Bedrock, weirhttp.Vertex, weirhttp.HTTP, mcpAPI)
	return syntax[weirhttp.API]{format: known.format, parse: func(s string) (weirhttp.API, error) {
		api, err := known.parse(s)
		u.badAPI = err != nil
		return api, err
	}}
}

// forModels is the condition of the keys that apply only to a model API.
func (u *upstream) forModels() error {
	if u.isModel() || u.badAPI {
		return nil
	}
	return errors.New("has no effect unless api is openai, anthropic, gemini, bedrock or vertex; set api, or remove this key")
}

// forHTTP is the condition of the keys that an MCP server does not have.
func (u *upstream) forHTTP() error {
	if u.API == mcpAPI {
		return errors.New("has no effect on an MCP server; remove this key")
	}
	return nil
}

// forHTTPTools is the condition of the keys that apply only to an HTTP tool.
func (u *upstream) forHTTPTools() error {
	if u.isModel() {
		return errors.New("has no effect on a model API; remove this key")
	}
	return u.forHTTP()
}

// check validates an upstream once all its keys have been read.
func (u *upstream) check() error {
	u.inFile = true
	if err := fallback.CheckUpstreamName(u.Name); err != nil {
		return err
	}
	if u.API == mcpAPI {
		return u.checkMCP()
	}
	if u.hasURL || u.WithDefaults().URL != "" {
		return nil
	}
	if catalog.Named(u.Name) != nil {
		if u.keyEnv != "" {
			return errors.New("has key_env, so it needs the url that the key is for")
		}
		return nil // Its settings apply to calls that are addressed to its provider's hosts.
	}
	if u.mcp.Command != nil {
		return nil // It lacks api: mcp, which the command key has already reported.
	}
	var builtins []string
	for _, b := range weirhttp.Builtins() {
		builtins = append(builtins, b.Name)
	}
	if near, ok := nearest(u.Name, builtins); ok {
		return fmt.Errorf("is not built in and has no url; did you mean %s?", near)
	}
	return errors.New("is not built in, so it needs a url like https://api.example.com")
}

// checkNoBreakerOn rejects a threshold that is set together with breaker.on,
// which replaces it, unless that threshold is off.
func checkNoBreakerOn(b *weir.Breaker, off bool) error {
	if b.On.IsZero() || off {
		return nil
	}
	return errors.New("has no effect beside breaker.on, which counts only failures within window; remove one of them")
}

func checkCooldowns(b *weir.Breaker) error {
	if b.MaxCooldown == 0 || b.Cooldown <= b.MaxCooldown {
		return nil
	}
	return fmt.Errorf("cooldown (%s) is longer than max_cooldown (%s); shorten one or lengthen the other",
		formatDuration(b.Cooldown), formatDuration(b.MaxCooldown))
}

func alarmKeys(a *weir.Alarms) section {
	return section{
		{"open_for", bind(&a.OpenFor, durations("a duration above 0", "it like 3m, or off for no alarm",
			func(d time.Duration) bool { return d > weir.NoWait }))},
		{"trips", bind(&a.Trips, threshold())},
		{"error_rate", bind(&a.ErrorRate, ratio())},
		{"fallback_rate", bind(&a.FallbackRate, ratio())},
		{"webhook", bind(&a.Webhook, syntax[string]{parseWebhook, redactWebhook})},
		{"command", alarmCommand{&a.Command}},
	}
}

// parseWebhook checks a URL and keeps it as written, since a trailing slash may
// matter to the receiver.
func parseWebhook(s string) (string, error) {
	_, err := parseURL(s)
	return s, err
}

// redactWebhook keeps only the host, since a webhook's path is its password.
func redactWebhook(s string) string {
	u, err := url.Parse(s)
	if err != nil {
		return redacted
	}
	return u.Scheme + "://" + u.Host + "/" + redacted
}

// alarmCommand is a program and its arguments.
type alarmCommand struct{ field *[]string }

func (c alarmCommand) read(p location) {
	var args []string
	for _, item := range items(p.value) {
		if item.Kind != yaml.ScalarNode || isNull(item) {
			args = nil
			break
		}
		args = append(args, item.Value)
	}
	switch {
	case len(args) == 0 || args[0] == "":
		p.report(errors.New("needs a program and its arguments; write it like [/usr/local/bin/page-me, --urgent]"))
	case p.value.Kind == yaml.ScalarNode && strings.Contains(args[0], " "):
		p.report(errors.New("is not run by a shell; write it as a list, like [sh, -c, 'notify-send \"$WEIR_ALARM_TEXT\"']"))
	case filepath.Base(args[0]) != args[0] && !filepath.IsAbs(args[0]):
		p.report(errors.New("would be looked for in whichever folder an agent runs in; give the program's full path"))
	default:
		*c.field = args
	}
}

// write leaves out the arguments, which may hold a secret.
func (c alarmCommand) write() *yaml.Node {
	args := *c.field
	if len(args) == 0 {
		return nil
	}
	if len(args) > 1 {
		args = []string{args[0], redacted}
	}
	return textList(args)
}
