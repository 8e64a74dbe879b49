package config

import (
	"net/url"
	"strings"
	"time"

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
	if origin(rawURL) != origin(u.WithDefaults().URL) {
		u.Key, u.keyEnv, u.hasURL = "", "", false
	}
	u.URL = rawURL
	return nil
}

// SetAPI sets the wire format of an upstream, adding the upstream if it is new.
func (c *Config) SetAPI(name string, api weirhttp.API) { c.upstream(name).API = api }

func origin(rawURL string) string {
	u, err := url.Parse(rawURL)
	if err != nil {
		return ""
	}
	return u.Scheme + "://" + strings.ToLower(u.Host)
}

// SetMaxWait sets max_wait for every upstream and model, whatever the file
// says. Zero means that no call waits.
func (c *Config) SetMaxWait(d time.Duration) {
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
	for _, u := range c.upstreams {
		if u.isModel() {
			u.Stream = stream
		}
	}
	return nil
}
