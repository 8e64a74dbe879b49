package translate

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/weir/weir/internal/dialect/neutral"
	"github.com/weir/weir/internal/dialect/providers"
)

// Target is a model that may stand in for the caller's.
type Target struct {
	// API names its provider, as an upstream's "api" setting does.
	API string
	// URL is the base URL of its upstream.
	URL   *url.URL
	Model string
	// MaxOutput lowers the cap on output. Zero leaves only the model's own limit,
	// where that is known.
	MaxOutput int
	// SameUpstream says that its upstream is the primary's.
	SameUpstream bool
	// Format names the format to speak, such as "chat". If it is empty, the best
	// one for the target is picked.
	Format string
}

// Translation is a request that is ready to send to a target. Its methods
// translate the target's answer back.
type Translation struct {
	// URL is a path and a query, to be joined to the target's base URL. If
	// AbsoluteURL is set, it is a complete URL instead.
	URL         *url.URL
	AbsoluteURL bool
	// Header holds the headers that the format requires.
	Header http.Header
	Body   []byte
	// SameFormat says that the target speaks the caller's format.
	SameFormat bool
	// Omitted names the provider's own tools that the model is not offered.
	Omitted []string

	call   *Call
	format *neutral.Format
	target Target
	tools  toolNames
}

// For returns the request for t. Its error is a *neutral.UnsupportedError.
func (c *Call) For(t Target) (*Translation, error) {
	source := c.parsed()
	r := source.request
	p := neutral.ProfileOf(t.URL, t.Model)
	p.SameUpstream = t.SameUpstream
	if t.MaxOutput > 0 {
		p.MaxOutput = p.ClampOutput(t.MaxOutput)
	}
	tr := &Translation{call: c, target: t, format: c.formatFor(t, p)}
	tr.SameFormat = tr.format == c.format

	var err error
	switch {
	case tr.format == nil:
		err = neutral.Unsupportedf("a request for a model")
	case source.text == "":
		err = neutral.Unsupportedf("%s", r.Unsupported)
	case r.Stored != "" && (!t.SameUpstream || !tr.SameFormat):
		err = neutral.Unsupportedf("state that the first provider keeps (%s)", r.Stored)
	case tr.SameFormat:
		body := source.body.Clone()
		err = tr.format.Codec.EditRequest(body, r, p)
		tr.Body = body.Bytes()
	default:
		err = tr.rewrite(r, p)
	}
	if err != nil {
		return nil, err
	}
	tr.address()
	return tr, nil
}

// formatFor returns the format to send the request to t in, or nil if t is not
// a model API.
func (c *Call) formatFor(t Target, p neutral.Profile) *neutral.Format {
	switch provider := providers.Named(t.API); {
	case t.Format != "":
		return providers.FindFormat(func(f *neutral.Format) bool { return f.Name == t.Format })
	case t.SameUpstream:
		required := providers.FindFormat(func(f *neutral.Format) bool { return f.RequiredBy != nil && f.RequiredBy(p) })
		return cmp.Or(required, c.format)
	case provider == nil || len(provider.Formats) == 0:
		return nil
	case provider.Choose != nil:
		return provider.Choose(c.parsed().request, c.format, p, t.URL)
	default:
		return provider.Formats[0]
	}
}

// rewrite sets the body to the request in the target's format.
func (t *Translation) rewrite(source *neutral.Request, p neutral.Profile) error {
	r, tools, err := fit(source, t.format, p)
	if err != nil {
		return err
	}
	r.Stream, t.tools, t.Omitted = t.call.Streamed(), tools, r.ProviderTools
	t.Body, err = t.format.Codec.WriteRequest(r, p)
	if _, unsupported := errors.AsType[*neutral.UnsupportedError](err); err != nil && !unsupported {
		return neutral.Unsupportedf("a request that cannot be written as JSON: %v", err)
	}
	return err
}

// address sets the URL and the headers.
func (t *Translation) address() {
	t.Header = http.Header{"Content-Type": {"application/json"}}
	if !t.SameFormat { // or else the caller's own headers are passed on
		maps.Copy(t.Header, t.format.Header.Clone())
	}
	model := strings.TrimPrefix(t.target.Model, "models/")
	if !t.target.SameUpstream || !t.SameFormat {
		t.URL = t.format.Endpoint(t.target.URL, model, t.call.Streamed())
		return
	}
	// The URL that the caller used is known to work, so only its model is changed.
	u := *t.call.url
	if before, rest, ok := strings.Cut(u.Path, "/deployments/"); ok { // Azure names the model there in any format
		_, endpoint, _ := strings.Cut(rest, "/")
		u.Path = before + "/deployments/" + model + "/" + endpoint
	} else if t.format.ReplaceModel != nil {
		u.Path = t.format.ReplaceModel(u.Path, model, t.call.Streamed())
	}
	u.RawPath = ""
	t.URL, t.AbsoluteURL = &u, true
}

// Answer returns the body of the target's answer, which is not a stream, in the
// caller's format.
func (t *Translation) Answer(body []byte) ([]byte, error) {
	to, codec := t.caller(), t.call.format.Codec
	if t.SameFormat {
		answer, _, err := parseWhole(t.format, t.target.Model, body)
		if err != nil {
			return nil, err
		}
		codec.AnswerEditor(to)(answer)
		return t.call.answerBody(answer.Bytes()), nil
	}
	var a Answer
	if err := decodeWhole(t.format, t.assembler(&a, to), body); err != nil {
		return nil, err
	}
	return t.call.answerBody(codec.WriteAnswer(&a, to)), nil
}

func (t *Translation) caller() neutral.Caller {
	to := t.call.caller()
	to.SameUpstream = t.target.SameUpstream
	return to
}

// assembler returns an Assembler that passes the target's answer to sink, with the
// caller's own names for tools.
func (t *Translation) assembler(sink neutral.Sink, to neutral.Caller) *neutral.Assembler {
	return neutral.NewAssembler(&restoringSink{Sink: sink, tools: t.tools, ids: to.IDs}, t.target.Model)
}
