package weirhttp

import (
	"net/http"
	"strconv"
	"time"
)

const headerDegraded = "Weir-Degraded"

// openingLine returns what a model's stored answer begins with.
func (d Degradation) openingLine() string { return "[weir: " + d.Notice() + "]" }

// degradation describes an answer of this kind that t made.
func (t *target) degradation(kind Degraded) Degradation {
	d := Degradation{Kind: kind, Asked: t.name(), Source: t.name()}
	if t.primary != nil {
		d.Asked = t.primary.name()
	}
	return d
}

// degrade makes t's answer the call's, and says so to whoever listens.
func (c *call) degrade(t *tier) {
	var d Degradation
	if t.found != nil {
		d, c.last, c.stored = t.found.Degradation, nil, t.found.resp
	} else {
		d, c.last = t.target.degradation(Fallback), t.target.last
	}
	d.Reasons = c.reasons()
	c.degraded = &d
	if tell := c.target.route.transport.onDegraded; tell != nil {
		tell(d)
	}
}

// disclose says in h how the answer is degraded, and what was tried before it.
func (c *call) disclose(h http.Header) {
	if len(c.setbacks) > 1 || c.degraded != nil {
		h["Weir-Reason"] = c.reasons()
	}
	if c.degraded != nil {
		c.degraded.stamp(h)
	}
	if c.degraded != nil && c.last != nil && c.last.target.translation != nil {
		for _, tool := range c.last.target.translation.Omitted {
			h.Add("Weir-Omitted", printable(tool, maxName))
		}
	}
}

func (d Degradation) stamp(h http.Header) {
	h.Set("Weir-Source", d.Source)
	h.Set(headerDegraded, string(d.Kind))
	if d.Kind != Fallback {
		h.Set("Age", strconv.Itoa(int(d.Age/time.Second)))
		h.Add("Cache-Status", "weir; hit; detail="+string(d.Kind)) // RFC 9211
	}
}
