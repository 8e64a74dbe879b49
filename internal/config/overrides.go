package config

import (
	"cmp"
	"strings"
	"time"

	"github.com/weir/weir/internal/origin"

	"github.com/weir/weir"
	"github.com/weir/weir/weirhttp"
)

// SetURL points an upstream at rawURL, adding the upstream if it is new. A key
// from key_env does not follow it to another origin.
func (c *Config) SetURL(name, rawURL string) error {
	rawURL, err := parseURL(strings.TrimSpace(rawURL))
	if err != nil {
		return err
	}
	u := c.upstream(name)
	if !origin.Same(rawURL, u.WithDefaults().URL) {
		u.Key, u.keyEnv, u.hasURL = "", "", false
	}
	u.URL = rawURL
	return nil
}

// SetAPI sets the wire format of an upstream, adding the upstream if it is new.
func (c *Config) SetAPI(name string, api weirhttp.API) { c.upstream(name).API = api }

// SetMaxWait sets max_wait for every upstream and model, whatever the file
// says. Zero means that no call waits.
func (c *Config) SetMaxWait(d time.Duration) {
	c.Others.Tools.MaxWait, c.Others.Models.MaxWait = max(d, weir.NoWait), max(d, weir.NoWait)
	for _, u := range c.upstreams {
		u.Policy.MaxWait = max(d, weir.NoWait)
		for model, p := range u.Models {
			p.MaxWait = u.Policy.MaxWait
			u.Models[model] = p
		}
	}
}

// SetDefaultMaxWait sets max_wait for the model APIs that have none yet.
func (c *Config) SetDefaultMaxWait(d time.Duration) {
	c.Others.Models.MaxWait = cmp.Or(c.Others.Models.MaxWait, d)
	for _, u := range c.upstreams {
		if u.Policy.MaxWait == 0 && u.isModel() {
			u.Policy.MaxWait = d
		}
	}
}

// SetStream sets stream for every model API, whatever the file says.
func (c *Config) SetStream(text string) error {
	stream, err := streams().parse(text)
	if err != nil {
		return err
	}
	c.Others.Stream = stream
	for _, u := range c.upstreams {
		if u.isModel() {
			u.Stream = stream
		}
	}
	return nil
}

// Duration is a command-line flag that reads a length of time as the file does:
// 90s, 2 minutes, 1d, 0, or forever.
type Duration time.Duration

// Set reads the flag's value.
func (d *Duration) Set(s string) error {
	parsed, ok := parseBound(strings.TrimSpace(s))
	if !ok {
		return notA(s, "a duration", "it like 90s, 5m or 6h")
	}
	*d = Duration(parsed)
	return nil
}

func (d *Duration) String() string { return formatDuration(time.Duration(*d)) }

// Type names the flag's value in help.
func (*Duration) Type() string { return "duration" }

// Rate is a flag that reads a rate as the file does.
type Rate weir.Rate

// Set implements pflag.Value.
func (r *Rate) Set(s string) error {
	rate, err := parseRate(s)
	*r = Rate(rate)
	return err
}

func (r *Rate) String() string {
	if *r == (Rate{}) {
		return ""
	}
	return formatRate(weir.Rate(*r))
}

// Type implements pflag.Value.
func (*Rate) Type() string { return "rate" }
