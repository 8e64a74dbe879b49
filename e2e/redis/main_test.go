package redis

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/e2e/harness"
	"github.com/weir/weir/internal/testkit/fleet"
)

func TestMain(m *testing.M) { harness.Main(m) }

// longTimeout keeps a gateway from taking a busy machine for an outage of Redis.
const longTimeout = "?timeout=10s"

// newFleet has the upstream openai at a provider's URL, with more settings. The
// short open_for makes gateways look for alarms often.
func newFleet(t *testing.T, state, provider, settings string) fleet.Fleet {
	return fleet.Fleet{
		Program: harness.Weir(t), State: state,
		Config: fmt.Sprintf("upstreams: {openai: {url: %q, %s}}\nalarms: {open_for: 1s}\n", provider, settings),
	}
}

func output(t *testing.T, f fleet.Fleet, args ...string) []byte {
	t.Helper()
	out, err := f.Command(t, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("weir %v: %v\n%s", args, err, out)
	}
	return out
}

func status(t *testing.T, f fleet.Fleet) (s weir.Status) {
	t.Helper()
	if out := output(t, f, "status", "--json"); json.Unmarshal(out, &s) != nil {
		t.Fatalf("weir status --json printed %s", out)
	}
	return s
}

// succeed calls the model m, and returns an error unless it answers.
func succeed(t *testing.T, g *fleet.Gateway) (fleet.Reply, error) {
	reply, err := g.Call(t.Context(), "m")
	if err == nil && reply.Status != http.StatusOK {
		err = fmt.Errorf("status %d: %s", reply.Status, reply.Body)
	}
	return reply, err
}

func callEach(t *testing.T, gateways []*fleet.Gateway) {
	t.Helper()
	for _, g := range gateways {
		if _, err := succeed(t, g); err != nil {
			t.Fatal(err)
		}
	}
}
