package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/fallback"
	"github.com/weir/weir/weirhttp"
)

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
		{"fallbacks", chains{c}},
		{"alarms", alarmKeys(&c.Alarms)},
	}
}

func (u *upstream) schema(keyless bool) setting {
	readKey := func(variable string) (string, error) {
		if keyless || u.API == mcpAPI {
			return nameKey(variable)
		}
		return u.readKey(variable)
	}
	keys := slices.Concat(section{
		{"url", bind(&u.URL, form[string]{u.readURL, u.showURL})},
		{"api", bind(&u.API, u.apis())},
		{"key_env", bind(&u.keyEnv, form[string]{readKey, strings.Clone})},
	}, u.mcpKeys(), policyKeys(&u.Policy), section{
		{"stale_for", bind(&u.StaleFor, window())},
		{"fallback_limit", limitKeys(&u.FallbackLimit)},
		{"timeouts", timeoutKeys(&u.Timeouts.FirstByte, &u.Timeouts.Idle)},
		{"stream", only{bind(&u.Stream, streams()), u.forModels}},
		{"models", only{table{
			example: "gpt-4o",
			names:   func() []string { return slices.Sorted(maps.Keys(u.Models)) },
			entry:   u.modelSchema,
		}, u.forModels}},
	})
	return then{keys, u.check}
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
		{"tools", bind(&c.NoTools, lack())},
		{"images", bind(&c.NoImages, lack())},
	}
}

// lack is the form of true or false, for a field that says the opposite.
func lack() form[bool] {
	has := oneOf("a choice", true, false)
	return form[bool]{
		parse:  func(s string) (bool, error) { yes, err := has.parse(s); return !yes, err },
		format: func(no bool) string { return has.format(!no) },
	}
}

func policyKeys(p *weir.Policy) section {
	r, b := &p.Retry, &p.Breaker
	return section{
		{"limits", limitKeys(&p.Limits)},
		{"retry", section{
			{"attempts", bind(&r.Attempts, attempts())},
			{"base", bind(&r.Base, delay())},
			{"jitter", bind(&r.Jitter, jitter())},
			{"on", match{&r.On}},
		}},
		{"breaker", then{section{
			{"on", match{&b.On}},
			{"failures", bind(&b.Failures, threshold())},
			{"throttles", only{bind(&b.Throttles, threshold()), func() error { return besideOn(b, b.Throttles == weir.Off) }}},
			{"ratio", only{bind(&b.Ratio, ratio()), func() error { return besideOn(b, b.Ratio == weir.Off) }}},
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

func streams() form[weirhttp.Stream] { return oneOf("a way to stream", weirhttp.Live, weirhttp.Whole) }

func (u *upstream) modelSchema(model string) setting {
	p, capacity := u.Models[model], u.Capacities[model]
	return then{append(capacityKeys(&capacity), policyKeys(&p)...), func() error {
		if strings.Contains(model, "*") {
			return errors.New("a model's name is matched exactly; write it as requests do, without *")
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

// apis is the form of api. It notes a bad one.
func (u *upstream) apis() form[weirhttp.API] {
	known := oneOf("an API", weirhttp.OpenAI, weirhttp.Anthropic, weirhttp.Gemini, weirhttp.HTTP, mcpAPI)
	return form[weirhttp.API]{format: known.format, parse: func(s string) (weirhttp.API, error) {
		api, err := known.parse(s)
		u.badAPI = err != nil
		return api, err
	}}
}

func (u *upstream) forModels() error {
	if u.isModel() || u.badAPI {
		return nil
	}
	return errors.New("has no effect unless api is openai, anthropic or gemini; set api, or remove this key")
}

func (u *upstream) check() error {
	if err := fallback.CheckUpstreamName(u.Name); err != nil {
		return err
	}
	if u.API == mcpAPI {
		return u.checkMCP()
	}
	if u.hasURL || u.WithDefaults().URL != "" {
		return nil
	}
	if u.mcp.Command != nil {
		return nil // What it lacks is api: mcp, as its command has reported.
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

func besideOn(b *weir.Breaker, off bool) error {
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
