package weirhttp

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/dialect/catalog"
	"github.com/weir/weir/internal/origin"
	"github.com/weir/weir/internal/policy/spend"
	"github.com/weir/weir/internal/policy/spend/prices"
)

// Price is what a model costs, in dollars for a million tokens. The zero Price is free.
type Price struct {
	// Input is for the input that the prompt cache has no part in.
	Input float64
	// Output includes reasoning.
	Output float64
	// CacheRead is for input that is read from the prompt cache. Nil means Input.
	CacheRead *float64
	// CacheWrite is for input that is written to it. Nil means Input.
	CacheWrite *float64
	// CacheWriteHour is for a write that is kept for an hour. Nil means twice Input if
	// CacheWrite is above Input, and otherwise CacheWrite.
	CacheWriteHour *float64
	// Call is dollars for each request, on top of its tokens. It suits models of images
	// and speech.
	Call float64
}

// Validate reports whether p makes sense.
func (p Price) Validate() error {
	const dearest = 1e6
	for _, price := range [...]*float64{&p.Input, &p.Output, p.CacheRead, p.CacheWrite, p.CacheWriteHour, &p.Call} {
		if price != nil && !(0 <= *price && *price < dearest) {
			return errors.New("a price must be a number of dollars, from zero to under a million")
		}
	}
	return nil
}

func validatePrices(byName map[string]Price) error {
	for model, p := range byName {
		if err := p.Validate(); err != nil {
			return fmt.Errorf("model %q: %w", model, err)
		}
	}
	return checkModelNames(byName)
}

// tariffKey is all that a tariff depends on.
type tariffKey struct {
	upstream, url, model, service string
	kind                          dialect.Kind
}

// tariff returns how t is charged for, or nil if no model works on it.
func (t *target) tariff() *spend.Tariff {
	if !t.kind.HasModel() {
		return t.unseenTariff()
	}
	tariffs, key := &t.route.transport.tariffs, tariffKey{t.route.name, t.id.URL, t.Model, t.service(), t.kind}
	tariff, ok := tariffs.get(key)
	if !ok {
		tariff = t.route.findServiceTariff(t.Model, key.service)
		tariff.NoOutput, tariff.Relayed = t.kind == dialect.Embedding, t.isRelayed()
		tariffs.put(key, tariff, time.Hour)
	}
	return tariff
}

// isRelayed reports whether t goes to the weir that started this program.
func (t *target) isRelayed() bool { return origin.Same(t.id.URL, os.Getenv("WEIR_GATEWAY")) }

// surcharges has what each class of service usually adds to a model's price, as a share.
// The table of prices leaves these out. Priority costs from 1.7 to 2.5 times as much.
var surcharges = map[string]float64{"fast": 1, "priority": 1, "flex": -0.5}

// service names the faster or cheaper service that t asks for. It is empty for the standard one.
func (t *target) service() string {
	if tier := strings.ToLower(t.ServiceTier); surcharges[tier] != 0 {
		return tier
	}
	return printable(t.Lane, maxName)
}

// findServiceTariff is findTariff for a model as it is sold with that service.
func (r *Route) findServiceTariff(model, service string) *spend.Tariff {
	if service == "" {
		return r.findTariff(model)
	}
	name := model + " (" + service + ")"
	if _, hasOwnPrice := r.upstream.Prices[name]; hasOwnPrice {
		return r.findTariff(name)
	}
	tariff := r.findTariff(model)
	tariff.Guessed = true
	// The hosts of open models accept the word flex too, but charge no less for it.
	if share := surcharges[service]; share > 0 || prices.List(model) != nil {
		tariff.Surcharge = share
	}
	return tariff
}

// unseenWork names the work that a request to a model API starts, if that is billed and yet
// its usage is in no reply that weir reads. Otherwise it returns "".
func unseenWork(req *http.Request) string {
	endsIn := func(ends ...string) bool {
		return slices.ContainsFunc(ends, func(end string) bool { return strings.HasSuffix(req.URL.Path, end) })
	}
	switch {
	case strings.EqualFold(req.Header.Get("Upgrade"), "websocket") && endsIn("/realtime", "/responses", "BidiGenerateContent"):
		return "realtime-sessions"
	case req.Method != http.MethodPost:
		return ""
	case endsIn("/realtime/calls"):
		return "realtime-sessions"
	case endsIn("/batches", "/batch/jobs", ":batchGenerateContent", ":asyncBatchEmbedContent", "/batchPredictionJobs", "/model-invocation-job"):
		return "batches"
	case endsIn("/fine_tuning/jobs", "/tuningJobs", "/model-customization-jobs"):
		return "fine-tunes"
	case endsIn("/videos", ":predictLongRunning", "/async-invoke"):
		return "videos"
	}
	return ""
}

// unseenTariff returns how t is charged for if it starts [unseenWork], and otherwise nil.
// Such work is unpriced, unless it has a price under its own name or is done on this machine.
func (t *target) unseenTariff() *spend.Tariff {
	work := unseenWork(t.req)
	if work == "" || !t.route.isModel() {
		return nil
	}
	tariff := &spend.Tariff{}
	if _, hasPrice := t.route.upstream.Prices[work]; hasPrice {
		tariff = t.route.findTariff(work)
	} else if isThisMachine(t.route.address.url) {
		return nil
	}
	tariff.Unseen, tariff.NoOutput, tariff.Relayed = work, true, t.isRelayed()
	return tariff
}

// openRouter states each call's cost in its reply.
const openRouter = "openrouter"

// priceTableNames has the table's name for each built-in upstream that sets its own prices,
// where that is not the upstream's name.
var priceTableNames = map[string]string{
	catalog.Bedrock: "aws", catalog.Vertex: "google", "copilot": "github-copilot", "moonshot": "moonshotai", "xai": "x-ai",
	catalog.OpenAI: "", // Any server at all may stand under this name.
}

// findTariff looks a model's price up in the places that may have it, the surest first.
func (r *Route) findTariff(model string) *spend.Tariff {
	for p := range newByModel(r.upstream.Prices).covering(model) { // The first is the closest.
		return &spend.Tariff{Rates: []spend.Rate{{Price: spend.Price{
			Input: p.Input, Output: p.Output, CacheRead: p.CacheRead, CacheWrite: p.CacheWrite, CacheWriteHour: p.CacheWriteHour, Call: p.Call,
		}}}}
	}
	free := &spend.Tariff{Rates: make([]spend.Rate, 1)}
	builtin := cmp.Or(catalog.NameAt(r.address.url), r.name)
	// Ollama runs the models whose tags end in "cloud" on its own servers.
	local := isThisMachine(r.address.url) && !strings.HasSuffix(model, ":cloud") && !strings.HasSuffix(model, "-cloud")
	if local && builtin == catalog.Ollama || builtin == openRouter && strings.HasSuffix(model, ":free") {
		return free
	}

	seller, renamed := priceTableNames[builtin]
	if !renamed && catalog.Named(builtin) != nil {
		seller = builtin
	}
	if !isThisMachine(r.address.url) { // No seller is there, and ruling each one out would delay the first call.
		seller = cmp.Or(prices.ProviderAt(r.address.canonical+r.address.version), seller)
	}
	rates := prices.Find(seller, model)
	if base, _, hasVariant := strings.Cut(model, ":"); rates == nil && hasVariant && seller == openRouter {
		rates = prices.Find(seller, base) // A variant such as :nitro only chooses among its hosts.
	}
	if rates == nil {
		// A proprietary model is paid for wherever it is served from, even a proxy on this machine.
		rates = prices.List(model)
	}
	tariff := &spend.Tariff{Rates: rates, StatesCost: seller == openRouter}
	if rates == nil {
		tariff.Rates = prices.Predecessor(model)
		tariff.Guessed = tariff.Priced()
	}
	if tariff.Rates == nil && local {
		return free
	}
	return tariff
}

func isThisMachine(u *url.URL) bool {
	host := strings.ToLower(strings.TrimSuffix(u.Hostname(), "."))
	addr, err := netip.ParseAddr(host)
	return host == "localhost" || strings.HasSuffix(host, ".localhost") || err == nil && (addr.IsLoopback() || addr.IsUnspecified())
}
