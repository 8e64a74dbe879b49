package policy

import (
	"testing"
	"time"
)

// fork returns a copy of b for another process.
func (b *bench) fork() *bench {
	c := *b
	c.flying = nil
	return &c
}

func TestWhatMustBeAgreedFirst(t *testing.T) {
	roomy := Reading{Limit: 10_000, Remaining: 10_000, Window: time.Minute}
	tight := Reading{Limit: 10_000, Remaining: 10, Window: time.Minute}
	call := func(res Result) func(*bench) {
		return func(b *bench) { b.admit(Size{}); b.settle(0, res) }
	}
	for _, test := range []struct {
		name    string
		reading Reading
		change  func(*bench)
		want    Urgency
	}{
		{"a success with allowance to spare", roomy, call(Result{}), Lazy},
		{"a turn near the limit", tight, call(Result{}), Agreed},
		{"more turns than a lease", roomy, func(b *bench) {
			for range 100 {
				call(Result{})(b)
			}
		}, Agreed},
		{"a turn under a small cap", Reading{Unit: InFlight, Limit: 8}, call(Result{}), Agreed},
		{"a failure", roomy, call(Result{Outcome: Failed}), Pressing},
		{"a throttle", roomy, call(Result{Outcome: Throttled}), Pressing},
		{"a trip by hand", roomy, func(b *bench) { b.Hold(time.Hour, b.now) }, Pressing},
		{"a reset", roomy, func(b *bench) { b.Reset(b.now) }, Pressing},
		{"a new waiter", tight, func(b *bench) { b.Attend(&Presence{Process: 1, Waiting: 1}, b.now) }, Lazy},
	} {
		base := newBench()
		base.learn(test.reading)
		mine := base.fork()
		if test.change(mine); mine.Urgency(&base.Record, &base.Record, 1) != test.want {
			t.Errorf("%s: urgency %d, want %d", test.name, mine.Urgency(&base.Record, &base.Record, 1), test.want)
		}
	}
}

func TestWhatOthersAreWaitingToHear(t *testing.T) {
	capped := func(b *bench) {
		b.learn(Reading{Unit: InFlight, Limit: 1})
		b.admit(Size{})
		b.Attend(&Presence{Process: 2, Waiting: 1}, b.now)
	}
	healthy := func(b *bench) { b.learn() }
	admit := func(b *bench) { b.admit(Size{}) }
	for _, test := range []struct {
		name          string
		setup, change func(*bench)
		facts, seats  bool
	}{
		{"a healthy attempt", healthy, admit, false, false},
		{"an attempt before any reply", func(*bench) {}, admit, true, true},
		{"an attempt after a throttle", func(b *bench) { admit(b); b.settle(0, Result{Outcome: Throttled, Status: 429}) }, admit, false, true},
		{"the first reply", func(*bench) {}, healthy, true, false},
		{"a new limit", healthy, func(b *bench) { b.learn(Reading{Unit: InFlight, Limit: 8}) }, true, false},
		{"a new waiter", healthy, func(b *bench) { b.Attend(&Presence{Process: 1, Waiting: 1}, b.now) }, false, true},
		{"a freed slot", capped, func(b *bench) { b.Attend(&Presence{Process: 1}, b.now) }, false, true},
		{"a heartbeat", capped, func(b *bench) { b.pass(Heartbeat); b.presence() }, false, false},
	} {
		base := newBench()
		test.setup(base)
		mine := *base
		test.change(&mine)
		if facts, seats := mine.Awaited(&base.Record); facts != test.facts || seats != test.seats {
			t.Errorf("%s: facts %v, seats %v", test.name, facts, seats)
		}
	}
}

func TestMergeCountsTheDrawsAndSeatsOfBoth(t *testing.T) {
	for _, mineReads := range []bool{false, true} {
		base := newBench()
		daily := Reading{Limit: 1000, Remaining: 100, Window: 1000 * time.Hour}
		base.learn(daily)
		base.pass(time.Second)
		theirs, mine := base.fork(), base.fork()
		for range 30 {
			theirs.admit(Size{})
		}
		theirs.Attend(&Presence{Process: 1}, theirs.now)
		theirs.Attend(&Presence{Process: 2, InFlight: 30}, theirs.now)
		want := 100.0 - 30 - 20
		if mineReads { // Someone outside has taken nine.
			daily.Remaining, want = 90, 90-30-20
			mine.learn(daily)
		}
		for range 20 {
			mine.admit(Size{})
		}

		theirs.Merge(&base.Record, &mine.Record, theirs.now)
		if v := theirs.View(theirs.now); v.InFlight != 50 || v.Limits[0].Remaining < want || v.Limits[0].Remaining > want+0.1 {
			t.Errorf("%+v, want %v remaining", v, want)
		}
	}
}

func TestFirstBurstThatIsToldLateLeavesNoDebt(t *testing.T) {
	shared := newBench()
	base := shared.fork()
	var processes []*bench
	for range 16 {
		p := base.fork()
		p.admit(Size{})
		p.admit(Size{})
		processes = append(processes, p)
	}
	for i, p := range processes { // Each has its replies, and only then tells of its attempts.
		shared.pass(20 * time.Millisecond)
		p.now = shared.now
		for j := range 2 {
			p.settle(0, Result{Status: 200, Readings: []Reading{{Limit: 1200, Remaining: float64((7*i + j) % 32), Window: time.Minute}}})
		}
		shared.Merge(&base.Record, &p.Record, shared.now)
	}
	if _, v := shared.admit(Size{}); v.Wait > 100*time.Millisecond {
		t.Errorf("the next call waits %v", v.Wait)
	}
}

func TestFirstReadingAllowsForAttemptsThatOnlySeatsShow(t *testing.T) {
	b := newBench()
	b.admit(Size{})
	b.Attend(&Presence{Process: 2, InFlight: 29}, b.now)
	b.settle(0, Result{Status: 200, Readings: []Reading{{Limit: 1200, Remaining: 31, Window: time.Minute}}})
	if n, _ := b.drain(Size{}); n > 2 {
		t.Errorf("%d more calls left", n)
	}
}

func TestAnothersSeatUndoesNoRejoin(t *testing.T) {
	base := newBench()
	base.learn(Reading{Limit: 1000, Remaining: 1000, Window: 1000 * time.Hour})
	alone, mine, theirs := base.fork(), base.fork(), base.fork()
	alone.drain(Size{})
	mine.Rejoin(&alone.Record, mine.now)

	theirs.Attend(&Presence{Process: 2, Waiting: 1}, theirs.now)
	theirs.Merge(&base.Record, &mine.Record, theirs.now)
	if v := theirs.View(theirs.now); v.Waiting != 1 || v.Limits[0].Remaining > 2 {
		t.Errorf("%+v", v)
	}
}

func TestRejoinNeverLengthensAWaitThoughClocksDifferedByMinutes(t *testing.T) {
	for _, ahead := range []time.Duration{-5 * time.Minute, 5 * time.Minute} {
		shared, alone := newBench(), newBench()
		shared.learn()
		alone.pass(ahead) // It began without the store, and so by its own clock.
		alone.admit(Size{})
		alone.settle(0, Result{Outcome: Throttled, Hint: 10 * time.Second})

		shared.Rejoin(&alone.Record, shared.now)
		if wait := shared.Circuit(shared.now).Wait; wait != max(0, min(10*time.Second, 10*time.Second+ahead)) {
			t.Errorf("with a clock %v ahead, the wait became %v", ahead, wait)
		}
	}
}

func TestLateMergesDoNotHideARunOfFailures(t *testing.T) {
	shared := newBench()
	shared.learn()
	base := shared.fork()
	for range 5 {
		if shared.Circuit(shared.now).Reason != Admitted {
			t.Fatal("it tripped early")
		}
		shared.admit(Size{})
		shared.settle(0, Result{Outcome: Unavailable})
		before := base.fork() // Another process tells of a success from before the outage.
		before.learn()
		shared.Merge(&base.Record, &before.Record, shared.now)
	}
	if shared.Circuit(shared.now).Reason != Outage {
		t.Error("five failures in a row did not trip it")
	}
}
