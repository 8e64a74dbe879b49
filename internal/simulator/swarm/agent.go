package swarm

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/weir/weir"
)

// Patient backoff waits half a second after a failure, and twice as long after
// each further one, up to 32 seconds. It varies each wait by a quarter either way,
// never waits less than a hint asks, and never gives up.
const (
	firstBackoff, longestBackoff = 500 * time.Millisecond, 32 * time.Second
	// clientTimeout bounds one attempt, to the end of its answer.
	clientTimeout = 10 * time.Minute
)

// agentKey is the context key under which the trace finds an agent's name.
type agentKey struct{}

// An agent works through one task with patient backoff, whether or not its
// transport is weir.
type agent struct {
	name         string
	workload     Workload
	api          API
	key          string
	transport    http.RoundTripper
	conversation *conversation
	work, jitter *rand.Rand // apart, so that retries do not change the work
	reply        bytes.Buffer
	trace        io.Writer // may be nil
	start        time.Time // of the run

	failures int // attempts that gave the agent no whole answer
}

func newAgent(s Scenario, o Options, i int, transport http.RoundTripper) *agent {
	w := s.Workload
	work := rand.New(rand.NewPCG(s.Seed, uint64(i)+1))
	return &agent{
		name: fmt.Sprintf("agent-%d", i), workload: w, api: s.Provider.API, transport: transport,
		key:          fmt.Sprintf("key-%d", i%max(w.Keys, 1)),
		conversation: newConversation(s, fmt.Sprintf("model-%d", i%max(w.Models, 1)), work),
		work:         work, jitter: rand.New(rand.NewPCG(^s.Seed, o.JitterSeed<<32|uint64(i))),
		trace: o.Trace, start: time.Now(),
	}
}

// run does the task, and returns how long it took. It fails only if ctx ends.
func (a *agent) run(ctx context.Context) (time.Duration, error) {
	ctx = weir.WithCaller(context.WithValue(ctx, agentKey{}, a.name), weir.Caller{Agent: a.name, Priority: a.workload.Priority})
	err := sleep(ctx, between(a.work, 0, a.workload.Stagger))
	began := time.Now()
	for turn := 0; turn < a.workload.Turns && err == nil; turn++ {
		if turn > 0 {
			time.Sleep(between(a.work, a.workload.Think/2, a.workload.Think*3/2))
		}
		err = a.call(ctx, a.conversation.next())
	}
	return time.Since(began), err
}

// call sends body until it has a whole answer.
func (a *agent) call(ctx context.Context, body []byte) error {
	for backoff := firstBackoff; ; backoff = min(2*backoff, longestBackoff) {
		hint, err := a.attempt(ctx, body)
		if err == nil {
			return nil
		}
		a.failures++
		wait := max(hint, between(a.jitter, backoff*3/4, backoff*5/4))
		if a.trace != nil {
			fmt.Fprintf(a.trace, "%9.3fs %-9s waits %.1fs after %v\n", time.Since(a.start).Seconds(), a.name, wait.Seconds(), err)
		}
		if err := sleep(ctx, wait); err != nil {
			return err
		}
	}
}

// attempt sends body once. With an error, it returns the wait that the reply asked for.
func (a *agent) attempt(ctx context.Context, body []byte) (hint time.Duration, _ error) {
	ctx, cancel := context.WithTimeout(ctx, clientTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, providerURL+a.api.path(), bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	req.Header = a.api.requestHeader(a.key)
	resp, err := a.transport.RoundTrip(req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	a.reply.Reset()
	if _, err := a.reply.ReadFrom(resp.Body); err != nil {
		return 0, err
	}
	if resp.StatusCode == http.StatusOK && isWholeAnswer(a.reply.Bytes()) {
		return 0, nil
	}
	hint = cmp.Or(headerDuration(resp.Header, "Retry-After-Ms", time.Millisecond), headerDuration(resp.Header, "Retry-After", time.Second))
	return hint, fmt.Errorf("status %d %s", resp.StatusCode, resp.Header.Get("Weir-Error"))
}

// headerDuration reads a header that holds a number of units. It is zero if there is none.
func headerDuration(h http.Header, name string, unit time.Duration) time.Duration {
	n, _ := strconv.ParseFloat(cmp.Or(h.Get(name), "0"), 64)
	return time.Duration(n * float64(unit))
}
