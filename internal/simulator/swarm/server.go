package swarm

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/weir/weir/internal/allowance"
)

const (
	// networkDelay is the usual time that a request or a reply takes to arrive.
	networkDelay = 25 * time.Millisecond
	// timePerInput and timePerOutput are the times that a model takes to read an
	// uncached token and to write one.
	timePerInput, timePerOutput = 25 * time.Microsecond, 15 * time.Millisecond
	// contentEvery is the gap between a stream's events. Real ones are far closer,
	// which would only cost the simulation time.
	contentEvery = 4 * time.Second
	// forever is how long a call hangs.
	forever = 1000 * time.Hour
)

// A server is a [Provider] at work. It is an http.RoundTripper, and is safe for
// concurrent use.
type server struct {
	Provider
	seed  uint64
	start time.Time
	trace io.Writer // may be nil
	open  sync.WaitGroup

	mu       sync.Mutex
	cache    promptCache
	limiters map[string][]*limiter // by model
	calls    map[prefixID]*callHistory
	tally    Tally
}

// A callHistory counts the attempts that have carried one prompt.
type callHistory struct{ withinLimits, accepted, open int }

// An attempt is one request that has reached the server.
type attempt struct {
	prompt
	agent   string
	arrived time.Duration
	usage   usage
	status  int
	header  http.Header

	// The rest is set only if the attempt is accepted.
	hangs           bool
	firstToken, end time.Duration
}

func newServer(s Scenario, trace io.Writer) *server {
	return &server{
		Provider: s.Provider, seed: s.Seed, start: time.Now(), trace: trace,
		cache:    promptCache{s.Provider.Cache, map[prefixID]cacheEntry{}},
		limiters: map[string][]*limiter{}, calls: map[prefixID]*callHistory{},
	}
}

func (s *server) now() time.Duration { return time.Since(s.start) }

// The matters that are left to chance.
const (
	chanceOfFailure = iota
	chanceOfHang
	chanceOfLength
	chanceOfDelay
)

// luck returns the random numbers for one matter, on a prompt's nth attempt. They
// do not depend on when it is sent, or on any other call.
func (s *server) luck(id prefixID, matter, n int) *rand.Rand {
	return rand.New(rand.NewPCG(s.seed<<32^uint64(id.checksum), uint64(n)<<8|uint64(matter)))
}

// logNormal returns a factor whose mean is 1.
func logNormal(random *rand.Rand, sigma float64) float64 {
	return math.Exp(sigma*random.NormFloat64() - sigma*sigma/2)
}

var bodyBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (s *server) readPrompt(body io.ReadCloser) (prompt, error) {
	defer body.Close()
	buffer := bodyBuffers.Get().(*bytes.Buffer)
	defer bodyBuffers.Put(buffer)
	buffer.Reset()
	if _, err := buffer.ReadFrom(body); err != nil {
		return prompt{}, err
	}
	return parsePrompt(buffer.Bytes(), s.Provider), nil
}

// RoundTrip implements http.RoundTripper.
func (s *server) RoundTrip(req *http.Request) (*http.Response, error) {
	p, err := s.readPrompt(req.Body)
	if err != nil {
		return nil, err
	}
	if err := sleep(req.Context(), between(s.luck(p.id(), chanceOfDelay, 0), networkDelay/2, networkDelay*3/2)); err != nil {
		return nil, err
	}
	a := &attempt{prompt: p, header: s.API.replyHeader()}
	a.agent, _ = req.Context().Value(agentKey{}).(string)
	s.receive(a)

	resp := &http.Response{StatusCode: a.status, Header: a.header, ProtoMajor: 2, ContentLength: -1, Request: req}
	untilHeaders := networkDelay
	if a.status == http.StatusOK {
		resp.Header.Set("Content-Type", "text/event-stream")
		resp.Body = s.answer(req.Context(), a)
		if early := s.EarlyHeaders && !a.hangs || s.Hangs.AfterHeaders && a.hangs; !early {
			untilHeaders = a.firstToken - a.arrived
		}
	} else {
		resp.Header.Set("Content-Type", "application/json")
		resp.Body = s.API.errorBody(a.status)
	}
	if err := sleep(req.Context(), untilHeaders); err != nil {
		resp.Body.Close()
		return nil, err
	}
	return resp, nil
}

// receive decides what becomes of an attempt.
func (s *server) receive(a *attempt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	call := s.calls[a.id()]
	if call == nil {
		call = new(callHistory)
		s.calls[a.id()] = call
	}
	if call.open > 0 {
		s.tally.Hedges++
	}
	a.arrived = s.now()
	a.usage = s.cache.lookUp(a.prompt, a.arrived)

	if a.arrived >= s.Outage.Start && a.arrived < s.Outage.Start+s.Outage.Length {
		s.tally.InOutage++
		a.status = s.Outage.Status
		s.log(a, "outage")
		return
	}
	if !s.refuse(a) {
		call.withinLimits++
		if s.fail(a, call) {
			return // A failure is bare: it announces no limits.
		}
		s.accept(a, call)
	}
	for _, l := range s.limitersFor(a.model) {
		l.announce(a.header, s.API, a.arrived)
	}
}

func (s *server) limitersFor(model string) []*limiter {
	if s.ModelsShareLimits {
		model = ""
	}
	if s.limiters[model] == nil {
		phase := between(rand.New(rand.NewPCG(s.seed, 0)), 0, time.Minute)
		for _, l := range s.Limits {
			s.limiters[model] = append(s.limiters[model], newLimiter(l, phase))
		}
	}
	return s.limiters[model]
}

// limitedTokens returns the tokens that count toward a limit.
func (s *server) limitedTokens(u usage) int {
	if s.Cache.ReadsCount {
		return u.read + u.uncached()
	}
	return u.uncached()
}

// refuse makes the reply a 429 if the attempt is over a limit.
func (s *server) refuse(a *attempt) (refused bool) {
	var longest time.Duration
	var tightest *limiter
	for _, l := range s.limitersFor(a.model) {
		if wait := l.wait(a.arrived, s.limitedTokens(a.usage)); wait > longest {
			longest, tightest = wait, l
		}
	}
	if tightest == nil {
		return false
	}
	s.tally.Refusals++
	a.status = http.StatusTooManyRequests
	if tightest.Hints {
		s.API.setHint(a.header, longest)
	}
	s.log(a, "over the limit on "+string(tightest.Unit))
	return true
}

// fail makes the reply an error if the attempt is unlucky.
func (s *server) fail(a *attempt, call *callHistory) (failed bool) {
	if s.luck(a.id(), chanceOfFailure, call.withinLimits).Float64() >= s.Failures.Share {
		return false
	}
	s.tally.Failures++
	a.status = s.Failures.Status
	if s.Failures.Hint > 0 {
		s.API.setHint(a.header, s.Failures.Hint)
	}
	s.log(a, "random failure")
	return true
}

// accept charges an attempt to the limits, and plans its answer.
func (s *server) accept(a *attempt, call *callHistory) {
	call.accepted++
	call.open++
	s.open.Add(1)
	a.status = http.StatusOK
	for _, l := range s.limitersFor(a.model) {
		l.allowance.Charge(a.arrived, l.cost(s.limitedTokens(a.usage)))
	}
	if a.hangs = s.luck(a.id(), chanceOfHang, call.accepted).Float64() < s.Hangs.Share; a.hangs {
		s.tally.Hangs++
		a.firstToken, a.end = forever, forever
		s.log(a, "hangs")
		return
	}
	a.usage.output = 1 + int(float64(s.Output)*logNormal(s.luck(a.id(), chanceOfLength, 0), 0.4))
	delay := time.Duration(float64(s.FirstToken) * logNormal(s.luck(a.id(), chanceOfDelay, call.accepted), 0.4))
	a.firstToken = a.arrived + networkDelay + delay + time.Duration(a.usage.uncached())*timePerInput
	a.end = a.firstToken + time.Duration(a.usage.output)*timePerOutput
	s.tally.SlowestFirstToken = max(s.tally.SlowestFirstToken, a.firstToken-a.arrived)
	s.cache.store(a.prompt, a.usage, a.arrived, a.firstToken)
	s.log(a, "accepted")
}

// answer returns an accepted attempt's stream. The attempt is settled once the
// stream has been sent, or its caller has gone.
func (s *server) answer(ctx context.Context, a *attempt) *stream {
	ctx, cancel := context.WithCancel(ctx)
	pieces := []piece{{s.start.Add(a.firstToken), s.API.opening(a.model, a.usage) + s.API.content()}}
	for at := a.firstToken + contentEvery; at < a.end; at += contentEvery {
		pieces = append(pieces, piece{s.start.Add(at), s.API.content()})
	}
	// The end reaches the caller after the server is done with the attempt.
	pieces = append(pieces, piece{s.start.Add(a.end + networkDelay), s.API.closing(a.usage)})
	go func() {
		defer s.open.Done()
		_ = sleep(ctx, a.end-a.arrived) // settle tells by the time whether it was cut short.
		s.settle(a)
	}()
	return &stream{ctx, cancel, pieces}
}

// settle bills an accepted attempt. One that was abandoned pays for all of its
// input, and for the output so far.
func (s *server) settle(a *attempt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	answered := now >= a.end
	if answered {
		s.tally.Answers++
	} else {
		a.usage.output = int(max(now-a.firstToken, 0) / timePerOutput)
		s.log(a, "abandoned")
	}
	s.calls[a.id()].open--
	s.tally.Bill += a.usage.cost()
	s.tally.Uncached += a.usage.uncached()
	for _, l := range s.limitersFor(a.model) {
		if inFlight, ok := l.allowance.(*allowance.InFlight); ok {
			inFlight.Release(1)
		}
		if answered {
			l.answered = append(l.answered, allowance.Call{Cost: l.cost(s.limitedTokens(a.usage)), Latency: a.end - a.arrived})
		}
	}
}

// finish waits for the open attempts to be settled. It returns the totals, and the
// least time in which the tightest limit would have allowed the answers.
func (s *server) finish() (tally Tally, shortest time.Duration) {
	s.open.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, limiters := range s.limiters {
		for _, l := range limiters {
			shortest = max(shortest, l.shortest())
		}
	}
	return s.tally, shortest
}

func (s *server) log(a *attempt, what string) {
	if s.trace != nil {
		fmt.Fprintf(s.trace, "%9.3fs %-9s %s call %08x  cached %6d uncached %6d  %d %s\n",
			s.now().Seconds(), a.agent, a.model, a.id().checksum, a.usage.read, a.usage.uncached(), a.status, what)
	}
}

// between returns a random duration from least to most.
func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)+1))
}
