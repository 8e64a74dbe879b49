package weirhttp

import (
	"net/http"
	"time"
)

// Options configures a Transport. The zero Options knows the built-in
// upstreams, with their defaults.
type Options struct {
	// Upstreams adds to the built-in upstreams. One with a built-in's name
	// takes its place.
	Upstreams []Upstream

	// Fallbacks lists the tiers behind upstreams and models. Nil means none.
	Fallbacks Fallbacks
	// OnDegraded, if set, is told of each answer that comes from a tier, before
	// the caller has it. It may be called concurrently.
	OnDegraded func(Degradation)

	// Patience is how long callers wait for a reply's headers before they give
	// up. Shortly before that, a stream is opened and kept alive with pings,
	// and any other call that still waits is refused in a way that invites a
	// retry. Zero means that it is judged from each request's headers.
	Patience time.Duration

	// MaxQueuedBytes bounds the request bodies and held answers in memory at
	// once. Past it, calls are refused. Zero means 1 GiB.
	MaxQueuedBytes int64

	// Base sends each attempt. It must not decompress replies unasked. Nil
	// means a pooled HTTP/2 transport that takes its proxy from the environment.
	Base http.RoundTripper
}
