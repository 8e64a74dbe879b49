package weirhttp

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/dialect/catalog"
	"github.com/weir/weir/internal/dialect/providers"
	"github.com/weir/weir/internal/origin"
)

// API is the wire format that an upstream speaks.
type API string

// The wire formats.
const (
	OpenAI    API = "openai" // Chat Completions and Responses, whoever serves them
	Anthropic API = "anthropic"
	Gemini    API = "gemini"
	Bedrock   API = "bedrock" // Amazon Bedrock's Invoke and Converse
	Vertex    API = "vertex"  // Gemini and Claude on Vertex AI
	HTTP      API = "http"    // anything that is not a model API
)

// IsModel reports whether a is a model API.
func (a API) IsModel() bool { return providers.Named(string(a)) != nil }

// Stream says when a streamed answer is passed on.
type Stream string

// The ways to pass a stream.
const (
	// Live passes each event as it arrives, from the first content on.
	Live Stream = "live"
	// Whole holds the answer until it is complete, so that one cut at any point
	// is retried unseen.
	Whole Stream = "whole"
)

// Timeouts bounds one attempt. Neither bounds an answer that keeps arriving.
type Timeouts struct {
	// FirstByte is the longest wait for a reply's first content. Headers and
	// heartbeats are not content. Zero means ten minutes.
	FirstByte time.Duration
	// Idle is the longest wait for more of a reply's body. Zero means ten minutes.
	Idle time.Duration
}

// defaultTimeout is as long as the official SDKs wait.
const defaultTimeout = 10 * time.Minute

// atLeast returns t with its defaults raised to d, for a caller that will wait so long.
func (t Timeouts) atLeast(d time.Duration) Timeouts {
	for _, timeout := range [...]*time.Duration{&t.FirstByte, &t.Idle} {
		if *timeout == defaultTimeout {
			*timeout = max(defaultTimeout, d)
		}
	}
	return t
}

// Errors holds patterns by the outcome that they stand for. Each is matched against the
// message and the whole body of an error. The first field with a match decides.
type Errors struct {
	// Ignore matches errors that are the caller's fault, and are returned at once.
	Ignore []*regexp.Regexp
	// Spent matches errors that say that there is no credit or quota left.
	Spent []*regexp.Regexp
	// DoesNotFit matches errors that say that the request is too large for the model.
	DoesNotFit []*regexp.Regexp
	// Throttled matches refusals that a short wait will cure.
	Throttled []*regexp.Regexp
	// Unavailable matches outages.
	Unavailable []*regexp.Regexp
}

// Upstream is a service that calls are sent to.
type Upstream struct {
	// Name identifies the upstream in status, headers and the gateway's paths.
	// It is required.
	Name string
	// URL is the upstream's base. Empty means that of the built-in upstream
	// with this Name.
	URL string
	// API is the wire format. Empty means that of the built-in upstream with
	// this Name, else HTTP.
	API API
	// Key is sent with calls that carry no credential of their own. Empty
	// means that they go without.
	Key string
	// FallbackKey is sent only with calls that come here from another upstream,
	// and only if there is no Key. Without either, a tier at Bedrock, Vertex AI or
	// Azure takes its credentials from where the vendor's own tools do.
	FallbackKey string

	// Policy is how the upstream's dependencies are paced, retried and tripped.
	// Zero fields take the defaults for its API. Its Limits cover the whole
	// upstream: all its models and keys together.
	Policy weir.Policy
	// Models holds the policies of single models, by the name that requests use.
	// A name may end in a star, and "*" also covers an HTTP tool. Limits here apply
	// to each model and key apart, as well as those of Policy. Zero fields are taken
	// from the longest name with a star that covers the model, and then, except for
	// Limits, from Policy.
	Models map[string]weir.Policy

	// Errors says what some of the upstream's errors mean, where weir misreads them.
	Errors Errors

	// Timeouts bounds each attempt.
	Timeouts Timeouts
	// Stream says when streamed answers are passed on. Empty means Live.
	Stream Stream

	// StaleFor is how old a cached answer from this upstream may be. Zero means
	// a day.
	StaleFor time.Duration
	// FallbackLimit caps what this upstream is sent as a fallback, over all its
	// models. Zero means no cap.
	FallbackLimit weir.Limits
	// NotSecret names the query parameters and JSON members of an HTTP tool that never
	// hold a key. "*" stands for all of them, and for the path. A read with any other
	// value that could be a key does not go to a fallback at another origin.
	NotSecret []string
	// Capacities says what single models can take as fallbacks. Its names are
	// read as those of Models are.
	Capacities map[string]Capacity
	// Prices holds the prices of models, in place of those in weir's table. A name may end
	// in a star, and the longest that matches applies.
	Prices map[string]Price
}

// Capacity is what a model can take. A tier that a request does not fit is
// skipped. The zero Capacity takes anything.
type Capacity struct {
	// Context is the most tokens of prompt and answer together. Zero means unknown.
	Context int
	// MaxOutput is the most tokens of an answer. A request's higher cap is lowered
	// to it. Zero means unknown.
	MaxOutput int
	// NoTools says that the model cannot use tools.
	NoTools bool
	// NoImages says that the model cannot read images.
	NoImages bool
}

// or returns c with each zero field taken from base.
func (c Capacity) or(base Capacity) Capacity {
	return Capacity{cmp.Or(c.Context, base.Context), cmp.Or(c.MaxOutput, base.MaxOutput), c.NoTools || base.NoTools, c.NoImages || base.NoImages}
}

// WithDefaults returns u with every zero field replaced by its default.
func (u Upstream) WithDefaults() Upstream {
	if p := catalog.Named(u.Name); p != nil {
		u.URL, u.API = cmp.Or(u.URL, p.URL), cmp.Or(u.API, API(p.API))
	}
	u.API, u.Stream = cmp.Or(u.API, HTTP), cmp.Or(u.Stream, Live)

	base := weir.ToolDefaults()
	if u.API.IsModel() {
		base = weir.ModelDefaults()
	}
	u.Timeouts.FirstByte = cmp.Or(u.Timeouts.FirstByte, defaultTimeout)
	u.Timeouts.Idle = cmp.Or(u.Timeouts.Idle, defaultTimeout)
	u.StaleFor = cmp.Or(u.StaleFor, 24*time.Hour)
	u.Policy = u.Policy.Or(base)
	u.Models = inherited(u.Models, u.eachModel(), weir.Policy.Or)
	u.Capacities = inherited(u.Capacities, Capacity{}, Capacity.or)
	return u
}

// eachModel returns the policy of a model that Models does not cover.
func (u Upstream) eachModel() weir.Policy {
	p := u.Policy
	p.Limits = weir.Limits{}
	return p
}

// SharesOrigin reports whether u and other have the same scheme, host and port.
// Only then may the credential of a call to one be sent to the other.
func (u Upstream) SharesOrigin(other Upstream) bool {
	return origin.Same(u.WithDefaults().URL, other.WithDefaults().URL)
}

// Validate reports the first field of u that is invalid.
func (u Upstream) Validate() error {
	u = u.WithDefaults()
	// The URL is never quoted, since it may hold a credential.
	base, err := url.Parse(u.URL)
	switch {
	case u.Name == "":
		return errors.New("it has no name")
	case u.URL == "" && catalog.Named(u.Name) != nil && u.Key+u.FallbackKey != "":
		return errors.New("it has a key, so it needs the URL that the key is for")
	case (u.URL != "" || catalog.Named(u.Name) == nil) && (err != nil || base.Hostname() == "" || base.Scheme != "http" && base.Scheme != "https"):
		return errors.New("its URL must look like https://host/path")
	}
	return u.validateSettings()
}

// validateSettings is Validate for all but the name and the URL.
func (u Upstream) validateSettings() error {
	switch u = u.WithDefaults(); {
	case !u.API.IsModel() && u.API != HTTP:
		return fmt.Errorf("%q is not an API; write %s or http", u.API, strings.Join(providers.APIs(), ", "))
	case u.Stream != Live && u.Stream != Whole:
		return fmt.Errorf("%q is not a way to stream; write live or whole", u.Stream)
	case u.Timeouts.FirstByte < 0 || u.Timeouts.Idle < 0:
		return errors.New("a timeout is negative")
	case u.StaleFor < 0:
		return errors.New("StaleFor is negative")
	case strings.ContainsFunc(u.Key+u.FallbackKey, unicode.IsControl):
		return errors.New("its key holds a line break or another control character")
	}
	if err := u.Policy.Validate(); err != nil {
		return err
	}
	if err := (weir.Policy{Limits: u.FallbackLimit}).Validate(); err != nil {
		return fmt.Errorf("FallbackLimit: %w", err)
	}
	if err := cmp.Or(checkModelNames(u.Models), checkModelNames(u.Capacities), validatePrices(u.Prices)); err != nil {
		return err
	}
	for model, c := range u.Capacities {
		if c.Context < 0 || c.MaxOutput < 0 {
			return fmt.Errorf("model %q: its capacity is negative", model)
		}
	}
	for model, p := range u.Models {
		if err := p.Validate(); err != nil {
			return fmt.Errorf("model %q: %w", model, err)
		}
	}
	return nil
}
