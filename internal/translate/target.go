package translate

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/weir/weir/internal/translate/neutral"
	"github.com/weir/weir/internal/translate/profile"
)

// Target is a model that may stand in for the caller's.
type Target struct {
	// API is openai, anthropic or gemini.
	API string
	// URL is the base URL of its upstream.
	URL   *url.URL
	Model string
	// MaxOutput lowers the cap on output. Zero leaves only the model's own limit,
	// where that is known.
	MaxOutput int
	// Home says that its upstream is the primary's.
	SameUpstream bool
	Home         bool // the old name of SameUpstream
	// Format is the format to speak. Zero picks the one that suits it best.
	Format Format
}

// Translation is a request made ready for a target, and the way back for its answer.
type Translation struct {
	// URL is a path and a query, to be joined to the target's base URL, unless
	// Whole says that it is all there.
	URL         *url.URL
	AbsoluteURL bool
	// Header holds the headers that the format requires.
	Header http.Header
	Body   []byte
	// Same says that the target speaks the caller's format.
	SameFormat  bool
	Same, Whole bool // the old names of SameFormat and AbsoluteURL
	// Omitted names the provider's own tools that the model is not offered.
	Omitted []string

	call   *Call
	format Format
	target Target
	tools  toolNames
}

// For returns the request for t. Its error is an *Unfit.
func (c *Call) For(t Target) (*Translation, error) {
	t.SameUpstream = t.SameUpstream || t.Home
	source := c.parsed()
	r := source.request
	p := profile.Of(t.URL, t.Model)
	p.Home = t.SameUpstream
	if t.MaxOutput > 0 {
		p.MaxOutput = p.Lower(t.MaxOutput)
	}
	tr := &Translation{call: c, target: t, format: cmp.Or(t.Format, c.formatFor(t, p))}
	tr.SameFormat = tr.format == c.format

	var err error
	switch {
	case tr.format == "":
		err = neutral.Unfitf("a request for a model")
	case source.text == "":
		err = neutral.Unfitf("%s", r.Obstacle)
	case r.Stored != "" && (!t.SameUpstream || !tr.SameFormat):
		err = neutral.Unfitf("state that the first provider keeps (%s)", r.Stored)
	case tr.SameFormat:
		body := source.body.Clone()
		err = tr.format.codec().EditRequest(body, r, p)
		tr.Body = body.Bytes()
	default:
		err = tr.rewrite(r, p)
	}
	if err != nil {
		return nil, err
	}
	tr.address()
	tr.Same, tr.Whole = tr.SameFormat, tr.AbsoluteURL
	return tr, nil
}

// formatFor picks a format. Of OpenAI's two, its own newer models need Responses
// for tools, which has no stop sequences; other servers are best at Chat.
func (c *Call) formatFor(t Target, p profile.Profile) Format {
	switch {
	case t.SameUpstream && p.Server == profile.OpenAI && p.OnlyResponses():
		return Responses
	case t.SameUpstream:
		return c.format
	case t.API == "anthropic":
		return Messages
	case t.API == "gemini":
		return Gemini
	case t.API != "openai":
		return ""
	case p.Server != profile.OpenAI || strings.Contains(t.URL.Path, "/deployments/"):
		return Chat
	case p.OnlyResponses(), c.format != Chat && len(c.parsed().request.Stop) == 0:
		return Responses
	}
	return Chat
}

func (t *Translation) rewrite(source *neutral.Request, p profile.Profile) error {
	r, tools, err := fit(source, t.format, p)
	if err != nil {
		return err
	}
	r.Stream, t.tools, t.Omitted = t.call.Streamed(), tools, r.Extras
	t.Body, err = t.format.codec().WriteRequest(r, p)
	if _, unfit := errors.AsType[*Unfit](err); err != nil && !unfit {
		return neutral.Unfitf("a request that cannot be written as JSON: %v", err)
	}
	return err
}

// address sets the URL and the headers.
func (t *Translation) address() {
	t.Header = http.Header{"Content-Type": {"application/json"}}
	if t.format == Messages && !t.SameFormat {
		t.Header.Set("Anthropic-Version", "2023-06-01")
	}
	model := strings.TrimPrefix(t.target.Model, "models/")
	t.URL = t.format.path(model, t.call.Streamed())
	switch {
	case t.target.SameUpstream && t.SameFormat:
		u := *t.call.url
		u.Path, u.RawPath = homePath(u.Path, model, t.URL.Path), ""
		t.URL, t.AbsoluteURL = &u, true
	case strings.Contains(t.target.URL.Path, "/publishers/"): // Vertex, whose version comes earlier
		t.URL.Path = strings.TrimPrefix(t.URL.Path, "/v1beta")
	}
}

// homePath returns the primary's path with any model in it replaced, and for
// Gemini the method of the usual path.
func homePath(path, model, usual string) string {
	if before, rest, ok := strings.Cut(path, "/deployments/"); ok { // Azure
		_, endpoint, _ := strings.Cut(rest, "/")
		return before + "/deployments/" + model + "/" + endpoint
	}
	if formatOf(path) != Gemini {
		return path
	}
	path = path[:strings.LastIndexByte(path, ':')]
	if i := strings.LastIndex(path, "/models/"); i >= 0 {
		path = path[:i] + "/models/" + model
	}
	return path + usual[strings.LastIndexByte(usual, ':'):]
}

// Answer returns the body of the target's answer, which is not a stream, in the
// caller's format.
func (t *Translation) Answer(body []byte) ([]byte, error) {
	to, codec := t.caller(), t.call.format.codec()
	if t.SameFormat {
		answer, _, err := parseWhole(t.format, t.target.Model, body)
		if err != nil {
			return nil, err
		}
		codec.Filter(to)(answer)
		return t.call.whole(answer.Bytes()), nil
	}
	var a Answer
	if err := decodeWhole(t.format, t.relay(&a, to), body); err != nil {
		return nil, err
	}
	return t.call.whole(codec.WriteAnswer(&a, to)), nil
}

func (t *Translation) caller() profile.Caller {
	to := t.call.caller()
	to.Home = t.target.SameUpstream
	return to
}

// relay returns a Relay that gives sink an answer in the caller's own terms.
func (t *Translation) relay(sink neutral.Sink, to profile.Caller) *neutral.Relay {
	return neutral.NewRelay(&homeward{Sink: sink, tools: t.tools, ids: to.IDs}, t.target.Model)
}
