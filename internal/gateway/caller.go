package gateway

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/weir/weir"
)

// callerOf returns who a request is from if it has no Weir-Agent header. Turns
// are fair between agents, so nameless callers must not all count as one.
func (g *Gateway) callerOf(r *http.Request) weir.Caller {
	caller := g.caller
	if caller.Agent == "" {
		const longest = 24
		client, _, _ := strings.Cut(r.UserAgent(), "/")
		client = cmp.Or(client[:min(len(client), longest)], "client")
		caller.Agent = client + " " + cmp.Or(session(r.Header), r.RemoteAddr)
	}
	return caller
}

// session returns the end of the id that Claude Code, Codex or opencode gives
// its session. The start will not do, as it is a timestamp in some.
func session(h http.Header) string {
	const kept = 12
	id := cmp.Or(h.Get("X-Claude-Code-Session-Id"), h.Get("Session-Id"), h.Get("X-Session-Id"))
	return id[max(0, len(id)-kept):]
}
