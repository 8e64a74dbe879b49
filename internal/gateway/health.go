package gateway

import (
	"fmt"
	"net/http"
)

// healthHeader marks /healthz as a gateway's, and not another program's.
const healthHeader = "Weir-Gateway"

// health says whether calls should be sent here. Without the shared state they
// should: every gateway loses it at once, and each goes on alone. The cause is
// left to the log, since this page needs no token.
func (g *Gateway) health(w http.ResponseWriter) {
	w.Header().Set(healthHeader, "1")
	w.Header().Set("Cache-Control", "no-store")
	switch {
	case g.draining.Load():
		http.Error(w, "draining", http.StatusServiceUnavailable)
	case g.engine().Store().Problem() != nil:
		fmt.Fprintln(w, "ok, but without the shared state")
	default:
		fmt.Fprintln(w, "ok")
	}
}
