package weirhttp

import (
	"net/http"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/dialect/anthropic"
	"github.com/weir/weir/internal/dialect/gemini"
	"github.com/weir/weir/internal/dialect/openai"
	"github.com/weir/weir/internal/dialect/plain"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/policy"
)

// Route is the way to one upstream, for a server that stands in front of it.
// It is safe for concurrent use.
type Route struct {
	transport *Transport
	name      string
	upstream  *Upstream // with its defaults filled in
	policy    *policy.Policy
	models    map[string]*policy.Policy // the engine knows a policy by its address
	cap       *policy.Policy            // of its FallbackLimit, if it has one
	address   address
	dialect   dialect.Dialect
}

func newRoute(t *Transport, u Upstream) *Route {
	u = u.WithDefaults()
	r := &Route{transport: t, name: u.Name, upstream: &u, policy: engine.PolicyFor(t.weir, u.Policy), address: newAddress(&u)}
	r.models = make(map[string]*policy.Policy, len(u.Models))
	for model, p := range u.Models {
		r.models[model] = engine.PolicyFor(t.weir, p)
	}
	if u.FallbackLimit != (weir.Limits{}) {
		r.cap = engine.PolicyFor(t.weir, weir.Policy{Limits: u.FallbackLimit}.Or(weir.ModelDefaults()))
	}
	switch u.API {
	case OpenAI:
		r.dialect = openai.Dialect{}
	case Anthropic:
		r.dialect = anthropic.Dialect{}
	case Gemini:
		r.dialect = gemini.Dialect{}
	case HTTP:
		r.dialect = plain.For(u.Name, r.address.url)
	}
	return r
}

// recognise returns a request's dialect and kind. The path decides, because one
// server often speaks several: Ollama and OpenRouter also serve Messages.
func (r *Route) recognise(req *http.Request) (dialect.Dialect, dialect.Kind) {
	if req.Method == http.MethodPost && r.upstream.API.IsModel() {
		for _, d := range [...]dialect.Dialect{r.dialect, openai.Dialect{}, anthropic.Dialect{}, gemini.Dialect{}} {
			if kind := d.Kind(req.URL.Path); kind != dialect.Other {
				return d, kind
			}
		}
	}
	return r.dialect, dialect.Other
}
