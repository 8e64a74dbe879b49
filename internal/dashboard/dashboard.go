// Package dashboard serves the live view to browsers, as one page that needs
// nothing from the network.
package dashboard

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/ui"
)

var (
	//go:embed page.html
	markup string
	//go:embed style.css
	style string
	//go:embed charts.js
	charts string
	//go:embed app.js
	app string
)

// page returns the HTML, and a content security policy that lets nothing else run or
// load. The style and the script are inline, because every other path of a gateway
// belongs to an upstream.
var page = sync.OnceValues(func() (html, policy string) {
	// A browser hashes the text after turning Windows's line ends into these.
	unix := strings.NewReplacer("\r\n", "\n").Replace
	style, script := unix(style), unix(charts+app)
	source := func(text string) string {
		sum := sha256.Sum256([]byte(text))
		return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	}
	html = strings.NewReplacer("<style>", "<style>"+style, `<script type="module">`, `<script type="module">`+script).Replace(markup)
	return html, fmt.Sprintf("default-src 'none'; style-src %s; script-src %s; connect-src 'self'; img-src data:; "+
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'", source(style), source(script))
})

// The most of each that a response holds. The query can ask for more dependencies.
const dependenciesShown, agentsShown, waitingShown = 12, 100, 100

// Handler serves the page, or its figures as JSON if the query holds "data". It does
// no access control: the gateway does that.
type Handler struct {
	Weir *weir.Weir
}

func (h Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	html, policy := page()
	header := w.Header()
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer") // The URL may hold the token.
	header.Set("Cache-Control", "no-store")
	if !r.URL.Query().Has("data") {
		header.Set("Content-Type", "text/html; charset=utf-8")
		_, _ = io.WriteString(w, html) // A browser that has gone needs no answer.
		return
	}
	header.Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(h.view(r))
}

// view is an Overview cut down to what one screen shows.
type view struct {
	ui.Overview
	StepSeconds float64 `json:"step_seconds"`
	// These count what there was before the cut.
	AllDependencies int `json:"all_dependencies"`
	Matching        int `json:"matching"`
	AllAgents       int `json:"all_agents"`
}

func (h Handler) view(r *http.Request) view {
	number := func(name string, otherwise int) int {
		if n, err := strconv.Atoi(r.FormValue(name)); err == nil && n >= 0 {
			return n
		}
		return otherwise
	}
	v := view{Overview: ui.ReadOverview(h.Weir, number("span", -1))}
	v.StepSeconds, v.AllDependencies, v.AllAgents = ui.Spans[v.Span].Step.Seconds(), len(v.Dependencies), len(v.Agents)
	filter := strings.ToLower(r.FormValue("filter"))
	v.Dependencies = slices.DeleteFunc(v.Dependencies, func(d weir.DependencyStatus) bool {
		return !strings.Contains(strings.ToLower(d.Name), filter)
	})
	v.Matching = len(v.Dependencies)
	v.Dependencies = v.Dependencies[:min(v.Matching, number("show", dependenciesShown))]
	v.Agents, v.Waiting = v.Agents[:min(v.AllAgents, agentsShown)], v.Waiting[:min(len(v.Waiting), waitingShown)]
	return v
}
