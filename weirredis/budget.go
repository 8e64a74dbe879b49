package weirredis

import (
	"context"
	"crypto/rand"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/spend"
	"github.com/weir/weir/internal/state"
)

// A record is changed on a copy and merged later, which lets processes draw on the same
// allowance for a moment. Money cannot be had back, so a budget is kept in Redis alone, and
// an attempt waits for a round trip to reserve and another to settle. budget_scripts.go has
// Redis's side of that, and budget_outage.go what a process does without Redis.

const (
	// budgetIndex is a sorted set of the budgets' keys, by the time until which they are listed.
	budgetIndex = "budgets"
	// balanceTTL is how long a balance is used without asking again, so that a crowd of
	// waiting calls costs no more than one.
	balanceTTL = 50 * time.Millisecond
	// userFor is how long Redis counts a process as using a budget after it has heard from it.
	userFor = time.Minute
)

// budget implements [state.Budget].
type budget struct {
	process *process
	spec    spend.Budget
	name    string // its keys are siblings of this

	mu         sync.Mutex
	seen       budgetReading
	live       map[*reservation]struct{} // those that Redis has agreed to
	registered time.Time                 // when it was last added to budgetIndex
	outage     budgetOutage
}

// budgetReading is what Redis last said of a budget.
type budgetReading struct {
	at              time.Time
	period          int64
	epoch           string // empty if Redis has said nothing of this period
	spent, reserved int64
	users           int64
}

type reservation struct {
	budget *budget
	id     string
	period int64
	epoch  string // of the hash that it was made in
	amount int64
}

func (p *process) Budget(spec spend.Budget) state.Budget {
	return &budget{process: p, spec: spec, name: p.budgetKey(spec), live: map[*reservation]struct{}{}}
}

func (p *process) budgetKey(spec spend.Budget) string {
	key, _ := state.Budgets.Identify(p.salt(), spec.Key())
	return p.key("budget" + strconv.FormatUint(key, 16))
}

// periodKeys returns the keys of one period of the budget with that name.
func periodKeys(name string, period int64) []string {
	hash := sibling(name, strconv.FormatInt(period, 10))
	return []string{hash, sibling(hash, "leases"), sibling(hash, "users")}
}

func milliseconds(t policy.Instant) int64 { return int64(t) / int64(time.Millisecond) }

// present returns the last reading, or an empty one if that was of an earlier period. b.mu
// must be held.
func (b *budget) present() budgetReading {
	if period := b.spec.Period.Number(b.process.now()); period > b.seen.period {
		b.seen = budgetReading{period: period, users: b.seen.users}
		b.outage.spent, b.registered = 0, time.Time{}
	}
	return b.seen
}

func (b *budget) reading() budgetReading {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.present()
}

// run runs one of the scripts on a period's keys. It returns their epoch, and whether the
// script did what it was asked.
func (b *budget) run(script *redis.Script, period int64, args ...any) (epoch string, done bool, err error) {
	p, now := b.process, b.process.now()
	b.mu.Lock()
	seen, cutOff := b.present(), b.outage.cutOff
	b.mu.Unlock()
	// The link goes down at the first slow reply. That is soon enough for a record, but a
	// budget stops asking only when a long wait of its own has come to nothing.
	if cutOff && !p.up() {
		return "", false, errDown
	}
	if seen.period != period {
		seen = budgetReading{}
	}
	ttl := keyTTL
	if _, end := b.spec.Period.Bounds(now); !end.IsZero() {
		ttl = time.Duration(end.UnixNano()-int64(now)) + time.Hour
	}
	args = append([]any{milliseconds(now), int64(ttl.Seconds()), rand.Text(), seen.epoch, seen.spent}, args...)
	reply, err := insist(p.link, b.name, p.bulk(), func(ctx context.Context) ([]string, error) {
		return script.Run(ctx, p.client, periodKeys(b.name, period), args...).StringSlice()
	})

	b.mu.Lock()
	defer b.mu.Unlock()
	if b.outage.cutOff = err != nil; err != nil {
		return "", false, err
	}
	if period == b.seen.period {
		b.seen = budgetReading{time.Now(), period, reply[0], parseAmount(reply[1]), parseAmount(reply[2]), parseAmount(reply[3])}
	}
	return reply[0], reply[4] == "1", nil
}

func parseAmount(s string) int64 { return int64(min(parseUint(s), spend.MaxAmount)) }

func (b *budget) Reserve(need, amount int64) state.Reservation {
	b.catchUp()
	p, now := b.process, b.process.now()
	r := &reservation{budget: b, id: "r" + rand.Text(), period: b.reading().period, amount: amount}
	epoch, admitted, err := b.run(reserveScript, r.period,
		r.id, b.spec.Limit, max(need, 1), amount, milliseconds(now.Add(state.LeaseFor)), p.id, milliseconds(now.Add(-userFor)))
	if err != nil {
		b.settleLater(r, 0, err) // Redis may have made it all the same.
		return b.reserveAlone(need, amount)
	}
	b.takeShare()
	if b.register(); !admitted {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	r.epoch, b.live[r] = epoch, struct{}{}
	return r
}

// register lists the budget, unless that has been done lately.
func (b *budget) register() {
	b.mu.Lock()
	due := time.Since(b.registered) > registerEvery
	if due {
		b.registered = time.Now()
	}
	b.mu.Unlock()
	if !due {
		return
	}
	p, now := b.process, b.process.now()
	key, until := p.key(budgetIndex), state.ListedUntil(b.spec, now)
	_ = p.pipeline(key, func(ctx context.Context, pipe redis.Pipeliner) { // It is tried again soon.
		pipe.ZAdd(ctx, key, redis.Z{Score: float64(until.UnixMilli()), Member: b.spec.Key()})
		pipe.ZRemRangeByScore(ctx, key, "-inf", strconv.FormatInt(milliseconds(now), 10))
		pipe.ZRemRangeByRank(ctx, key, 0, -int64(state.Budgets.Size())-1) // That unlists a budget, but refills none.
		pipe.Expire(ctx, key, 32*24*time.Hour)                            // the longest period, and a day
	})
}

func (r *reservation) Settle(used int64) {
	b := r.budget
	b.mu.Lock()
	delete(b.live, r)
	b.mu.Unlock()
	if err := r.send(used); err != nil {
		b.settleLater(r, used, err)
	}
}

func (r *reservation) send(used int64) error {
	_, _, err := r.budget.run(settleScript, r.period, r.id, used, r.epoch)
	return err
}

func (b *budget) Renew() {
	b.mu.Lock()
	user := ""
	if b.outage.hasShare {
		user = strconv.FormatUint(b.process.id, 10)
	}
	period, args := b.present().period, []any{milliseconds(b.process.now().Add(state.LeaseFor)), user}
	for r := range b.live {
		args = append(args, r.id)
	}
	b.mu.Unlock()
	_, _, _ = b.run(renewScript, period, args...) // A lease that lapses is put right when it is settled.
}

func (b *budget) Balance() spend.Balance {
	b.mu.Lock()
	stale := time.Since(b.present().at) > balanceTTL
	b.mu.Unlock()
	if stale {
		b.catchUp()
		b.Renew()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.outage.cutOff {
		return b.balanceAlone()
	}
	seen := b.present()
	return spend.Balance{Budget: b.spec, Spent: seen.spent, Reserved: seen.reserved}
}

func (p *process) Balances() (all []spend.Balance) {
	index, now := p.key(budgetIndex), p.now()
	keys, _ := askOptional(p.link, index, p.bulk(), func(ctx context.Context) ([]string, error) { // Problem tells of an outage.
		return p.client.ZRangeByScore(ctx, index, &redis.ZRangeBy{Min: "(" + strconv.FormatInt(milliseconds(now), 10), Max: "+inf"}).Result()
	})
	var (
		specs   []spend.Budget
		replies []*redis.Cmd
	)
	for _, key := range keys {
		if spec, ok := spend.FromKey(key, 0); ok {
			specs = append(specs, spec)
		}
	}
	if len(specs) == 0 || p.pipeline(index, func(ctx context.Context, pipe redis.Pipeliner) {
		replies = nil
		for _, spec := range specs {
			replies = append(replies, pipe.Eval(ctx, listScript, periodKeys(p.budgetKey(spec), spec.Period.Number(now)), milliseconds(now)))
		}
	}) != nil {
		return nil
	}
	for i, spec := range specs {
		if fields, err := replies[i].Int64Slice(); err == nil {
			spec.Limit = fields[0]
			all = append(all, spend.Balance{Budget: spec, Spent: fields[1], Reserved: fields[2]})
		}
	}
	return all
}
