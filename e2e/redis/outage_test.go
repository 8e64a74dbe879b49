package redis

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/e2e/harness"
	"github.com/weir/weir/internal/testkit/fleet"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/weirtest"
)

// The limit is a deep bucket that fills slowly, and that the load has emptied.
// A process that forgot as much would send hundreds of calls at once.
const (
	limit     = "limits: {requests: 600/min}"
	perSecond = 10
	// slack is for the calls that are on their way, and those that one gateway
	// has not heard of when Redis goes.
	slack = 10
)

// load is four gateways, each with two agents that call without pause.
type load struct {
	t        *testing.T
	provider *weirtest.Provider
	gateways []*fleet.Gateway
	answered []atomic.Int64 // by gateway
	waited   []atomic.Int64 // those of them that had to queue
}

func startLoad(t *testing.T, state string) *load {
	l := &load{t: t, provider: weirtest.Start(t, weirtest.Config{})}
	l.gateways = newFleet(t, state, l.provider.URL(), limit).Start(t, 4)
	l.answered, l.waited = make([]atomic.Int64, len(l.gateways)), make([]atomic.Int64, len(l.gateways))
	var agents sync.WaitGroup
	t.Cleanup(func() {
		agents.Wait()
		for _, g := range l.gateways {
			if t.Failed() {
				t.Log(g.Log())
			}
		}
	})
	for i := range 2 * len(l.gateways) {
		agents.Go(func() { l.work(i % len(l.gateways)) })
	}
	l.advance("the limit to be reached", l.waited, 5)
	return l
}

func (l *load) work(gateway int) {
	for {
		reply, err := succeed(l.t, l.gateways[gateway])
		if err != nil {
			if l.t.Context().Err() == nil {
				l.t.Errorf("a call failed: %v", err)
			}
			return
		}
		l.answered[gateway].Add(1)
		if waited, err := time.ParseDuration(reply.Header.Get("Weir-Waited") + "ms"); err == nil && waited >= time.Second/perSecond {
			l.waited[gateway].Add(1)
		}
	}
}

// advance waits for every gateway's count to rise by n.
func (l *load) advance(what string, counts []atomic.Int64, n int64) {
	l.t.Helper()
	goals := make([]int64, len(counts))
	for i := range counts {
		goals[i] = counts[i].Load() + n
	}
	for i, goal := range goals {
		harness.Eventually(l.t, what, func() bool { return counts[i].Load() >= goal })
	}
}

func (l *load) goesOn() { l.t.Helper(); l.advance("calls to go on", l.answered, 5) }

// pace returns a function that checks the calls sent from now on against the limit.
func (l *load) pace() (check func()) {
	began, sent := time.Now(), l.provider.Stats().Calls
	return func() {
		l.t.Helper()
		n := l.provider.Stats().Calls - sent
		allowed := int(perSecond * time.Since(began).Seconds())
		if l.t.Logf("%d calls were sent, and the limit allows %d", n, allowed); n > allowed+slack {
			l.t.Error("that is a burst")
		}
	}
}

// awaitEvent waits for every gateway to log an event of the state's alarm.
func (l *load) awaitEvent(event string) {
	l.t.Helper()
	for _, g := range l.gateways {
		harness.Eventually(l.t, "the event "+event, func() bool {
			return slices.ContainsFunc(g.Log(), func(r fleet.Record) bool { return r.Event == event && r.Alarm == "state" })
		})
	}
}

func (l *load) awaitHealth(want string) {
	l.t.Helper()
	for _, g := range l.gateways {
		harness.Eventually(l.t, "/healthz to say "+want, func() bool {
			said, err := g.Health(l.t.Context())
			return err == nil && said == want
		})
	}
}

func (l *load) awaitAlarm() {
	l.t.Helper()
	l.awaitEvent("alarm")
	l.awaitHealth("ok, but without the shared state")
	l.goesOn()
}

func (l *load) awaitRejoin() {
	l.t.Helper()
	l.awaitEvent("all_clear")
	l.awaitHealth("ok")
	l.goesOn()
}

// survives has the load live through an outage of Redis.
func survives(t *testing.T, state string, begin, end func()) {
	l := startLoad(t, state)
	defer l.pace()()
	begin()
	l.awaitAlarm()
	end()
	l.awaitRejoin()
}

func TestKilledRedisFailsNoCall(t *testing.T) {
	redis := redistest.Start(t, redistest.Options{})
	survives(t, redis.URL(), redis.Kill, redis.Restart)
}

func TestFrozenRedisFailsNoCall(t *testing.T) {
	redis := redistest.Start(t, redistest.Options{})
	survives(t, redis.URL(), redis.Freeze, redis.Thaw)
}

func TestKilledClusterNodeFailsNoCall(t *testing.T) {
	cluster := redistest.StartCluster(t)
	node := cluster.Nodes[0]
	survives(t, "redis+cluster://"+cluster.Nodes[1].Addr()+"?addr="+cluster.Nodes[2].Addr(), node.Kill, node.Restart)
}

func TestSentinelFailoverFailsNoCall(t *testing.T) {
	set := redistest.StartSentinelSet(t)
	addrs := set.Addrs()
	l := startLoad(t, "redis+sentinel://"+addrs[0]+"?master_name="+redistest.MasterName+"&addr="+strings.Join(addrs[1:], "&addr="))
	defer l.pace()()
	set.Failover()
	l.awaitEvent("alarm")
	l.awaitRejoin()
}

func TestRedisThatLosesItsDataCausesNoBurst(t *testing.T) {
	redis := redistest.Start(t, redistest.Options{})
	l := startLoad(t, redis.URL())
	defer l.pace()()
	for _, lose := range []func(){redis.Flush, redis.Restart} {
		lose()
		harness.Eventually(t, "Redis to be filled again", func() bool { return redis.Client().DBSize(t.Context()).Val() > 1 })
		l.goesOn()
	}
	l.awaitHealth("ok")
}

// A gateway that has never met the others has no share to keep to, so the limit
// holds for the swarm only once Redis is up.
func TestRedisDownAtStartFailsNoCall(t *testing.T) {
	redis := redistest.Start(t, redistest.Options{})
	redis.Kill()
	l := startLoad(t, redis.URL())
	l.awaitAlarm()
	redis.Restart()
	l.awaitHealth("ok")
	defer l.pace()()
	l.awaitRejoin()
}
