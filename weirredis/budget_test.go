package weirredis_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/policy/spend"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/state/backend"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/internal/testkit/storetest"
)

var monthly = spend.Budget{Agents: "*", Limit: 1000, Period: spend.Month}

func TestLapsedReservationCountsAsSpentUntilItIsSettled(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Options{})
	s, _ := join(t, server.URL())
	other, _ := join(t, server.URL())
	r := s.Budget(monthly).Reserve(1, 300)

	// Redis is told that the lease ran out long ago.
	client := server.Client()
	leases := client.Keys(t.Context(), "*:leases").Val()[0]
	client.ZAdd(t.Context(), leases, redis.Z{Score: 1, Member: client.ZRange(t.Context(), leases, 0, 0).Val()[0]})
	storetest.ExpectBalance(t, other, monthly, 300, 0)
	other.Budget(monthly).Reserve(1, 100)
	storetest.ExpectBalance(t, other, monthly, 300, 100)
	r.Settle(20)
	storetest.ExpectBalance(t, other, monthly, 20, 100)

	for _, key := range client.Keys(t.Context(), "*budget*").Val() {
		if ttl := client.TTL(t.Context(), key).Val(); ttl < time.Hour-time.Minute {
			t.Errorf("%s has a time to live of %v", key, ttl)
		}
	}
}

func TestEmptiedRedisIsToldWhatWasSpent(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Options{})
	s, _ := join(t, server.URL())
	other, _ := join(t, server.URL())
	a, b := s.Budget(monthly), other.Budget(monthly)
	a.Reserve(1, 1).Settle(400)
	b.Reserve(1, 1).Settle(200)
	inFlight := b.Reserve(1, 300)
	server.Flush()
	a.Reserve(1, 1).Settle(10) // It last saw 400.
	inFlight.Settle(50)
	if got := other.Budget(monthly).Balance(); got.Spent != 660 || got.Reserved != 0 {
		t.Errorf("%d is spent and %d reserved, want 660 and 0", got.Spent, got.Reserved)
	}
}

// spendAll spends b in tens until it admits no more, and returns the total.
func spendAll(b state.Budget) (total int64) {
	for r := b.Reserve(10, 10); r != nil; r = b.Reserve(10, 10) {
		r.Settle(10)
		total += 10
	}
	return total
}

func TestProcessesKeepToTheirSharesWhileRedisIsDown(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Options{})
	connect := func() state.Store {
		s, _ := backend.Connect(parse(t, server.URL()+"?"+longTimeout), slog.New(slog.DiscardHandler))
		t.Cleanup(func() { s.Close() })
		return s
	}
	a, b := connect().Budget(monthly), connect().Budget(monthly)
	a.Reserve(1, 1).Settle(100)
	b.Reserve(1, 1).Settle(100)
	inFlight := a.Reserve(1, 200)
	server.Kill()

	inFlight.Settle(200)
	if got := spendAll(a); got != 300 {
		t.Errorf("one of two processes spent %d of the 600 that were left", got)
	}
	if a.Balance().Exhausted(10) {
		t.Error("past its share, a call would be refused and not wait")
	}
	if got := spendAll(connect().Budget(monthly)); got != 0 {
		t.Errorf("a process that the others have left no share for spent %d", got)
	}

	server.Restart()
	reader := connect().Budget(monthly)
	storetest.Eventually(t, "Redis knew of all that was spent", func() bool { return reader.Balance().Spent == 700 })
}

func TestIdleProcessKeepsUpWithTheBalanceThatItsShareIsOf(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Options{})
	s, _ := join(t, server.URL())
	other, _ := join(t, server.URL())
	idle, busy, client := s.Budget(monthly), other.Budget(monthly), server.Client()
	idle.Reserve(1, 1).Settle(0)
	busy.Reserve(1, 1).Settle(800)

	// Each process lists itself again as it reads the balance.
	users := client.Keys(t.Context(), "*:users").Val()[0]
	for _, user := range client.ZRange(t.Context(), users, 0, -1).Val() {
		client.ZAdd(t.Context(), users, redis.Z{Score: 0, Member: user})
	}
	storetest.Eventually(t, "both read the balance again", func() bool { return client.ZCount(t.Context(), users, "1", "+inf").Val() == 2 })
	server.Kill()
	if a, b := spendAll(idle), spendAll(busy); a != 100 || b != 100 {
		t.Errorf("they spent %d and %d of the 200 that were left", a, b)
	}
}
