// Package github tests google/go-github on weirhttp and through the gateway,
// against a simulation of GitHub's limits.
package github

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/google/go-github/v93/github"

	"github.com/weir/weir"
	"github.com/weir/weir/weirhttp"
)

const (
	pages = 10
	// allowed is the primary limit: so many calls, and then none until a reset.
	allowed = 4
	// burstPage meets the secondary limit, once.
	burstPage = 7
)

// simulation lists one repository a page, under GitHub's two kinds of limit.
type simulation struct {
	mu    sync.Mutex
	used  int
	reset time.Time
	// banned is when the secondary limit lifts.
	banned time.Time
	// The calls that each limit refused.
	primary, secondary int
}

func (s *simulation) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if !now.Before(s.reset) {
		s.used, s.reset = 0, now.Truncate(time.Second).Add(3*time.Second)
	}
	page, _ := strconv.Atoi(r.URL.Query().Get("page")) // none is the first
	if page = max(page, 1); page == burstPage && s.banned.IsZero() {
		s.banned = now.Add(time.Second)
	}
	status, body := http.StatusOK, fmt.Sprintf(`[{"id":%d}]`, page)
	switch {
	case s.used == allowed:
		s.primary++
		status, body = http.StatusForbidden, `{"message":"API rate limit exceeded for user ID 1."}`
	case now.Before(s.banned):
		s.secondary++
		w.Header().Set("Retry-After", "1")
		status, body = http.StatusForbidden, `{"message":"You have exceeded a secondary rate limit.",
			"documentation_url":"https://docs.github.com/rest/overview/rate-limits-for-the-rest-api#about-secondary-rate-limits"}`
	default:
		if s.used++; page < pages {
			w.Header().Set("Link", fmt.Sprintf(`<http://%s/organizations/1/repos?page=%d>; rel="next"`, r.Host, page+1))
		}
	}
	for name, value := range map[string]int64{"Limit": allowed, "Remaining": int64(allowed - s.used), "Reset": s.reset.Unix()} {
		w.Header().Set("X-RateLimit-"+name, fmt.Sprint(value))
	}
	w.Header().Set("X-RateLimit-Resource", "core")
	w.WriteHeader(status)
	fmt.Fprint(w, body)
}

func listen(t *testing.T, h http.Handler) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

func newTransport(t *testing.T, url string) *weirhttp.Transport {
	w, err := weir.Open(weir.Options{State: t.TempDir(), Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { w.Close() })
	transport, err := weirhttp.New(w, weirhttp.Options{Upstreams: []weirhttp.Upstream{{Name: "github", URL: url}}})
	if err != nil {
		t.Fatal(err)
	}
	return transport
}

// list returns how many pages came, in order, before any error.
func list(t *testing.T, transport http.RoundTripper, base string) (n int, err error) {
	client, err := github.NewClient(github.WithTransport(transport), github.WithAuthToken("made-up"), github.WithURLs(new(base+"/"), nil))
	if err != nil {
		t.Fatal(err)
	}
	for repo, err := range client.Repositories.ListByOrgIter(t.Context(), "org", nil) {
		if err != nil {
			return n, err
		}
		if n++; repo.GetID() != int64(n) {
			t.Fatalf("page %d came as page %d", repo.GetID(), n)
		}
	}
	return n, nil
}

func TestListingFailsWithoutWeir(t *testing.T) {
	if n, err := list(t, http.DefaultTransport, listen(t, new(simulation))); err == nil {
		t.Errorf("%d pages came, so the simulation limits nothing", n)
	}
}

func TestListingFinishesThroughBothLimits(t *testing.T) {
	for _, entryPoint := range []string{"library", "gateway"} {
		t.Run(entryPoint, func(t *testing.T) {
			t.Parallel()
			// Someone else has just used the allowance up, which only a refusal can show.
			s := &simulation{used: allowed, reset: time.Now().Truncate(time.Second).Add(4 * time.Second)}
			base := listen(t, s)
			guarded := newTransport(t, base)
			var transport http.RoundTripper = guarded
			if entryPoint == "gateway" {
				transport, base = http.DefaultTransport, listen(t, http.StripPrefix("/github", guarded.Route("github")))+"/github"
			}
			if n, err := list(t, transport, base); n != pages || err != nil {
				t.Errorf("%d of %d pages came: %v", n, pages, err)
			}
			s.mu.Lock()
			defer s.mu.Unlock()
			if s.primary != 1 || s.secondary != 1 {
				t.Errorf("the primary limit refused %d calls and the secondary %d, want one each", s.primary, s.secondary)
			}
		})
	}
}
