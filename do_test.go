package weir_test

import (
	"context"
	"errors"
	"log/slog"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
)

var errBroken = errors.New("broken")

func open(tb testing.TB, dir string) *weir.Weir {
	tb.Helper()
	w, err := weir.Open(weir.Options{State: dir})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { w.Close() })
	return w
}

// returns is a function that always gives v and err.
func returns[T any](v T, err error) func(context.Context) (T, error) {
	return func(context.Context) (T, error) { return v, err }
}

// warm returns a dependency whose calls take the fast path.
func warm(t *testing.T, w *weir.Weir, p weir.Policy) *weir.Dependency {
	t.Helper()
	d := w.Dependency("d", p)
	for range 3 {
		if _, err := weir.Do(t.Context(), d, returns(0, nil)); err != nil {
			t.Fatal(err)
		}
	}
	return d
}

// sendTimes returns when Do runs a function that always fails with err.
func sendTimes(ctx context.Context, d *weir.Dependency, err error) (at []time.Duration, _ error) {
	began := time.Now()
	_, err = weir.Do(ctx, d, func(context.Context) (int, error) {
		at = append(at, time.Since(began))
		return 0, err
	})
	return at, err
}

func TestMarksDecideWhatIsRetriedAndWhatCounts(t *testing.T) {
	for _, test := range []struct {
		name          string
		err           error
		sends, errors int
	}{
		{"unmarked", errBroken, 1, 1},
		{"transient", weir.MarkTransient(errBroken), 2, 2},
		{"throttled", weir.MarkThrottled(errBroken, 3*time.Second), 2, 2},
		{"spent", weir.MarkSpent(errBroken, 0), 1, 1},
		{"the caller's fault", weir.MarkCallersFault(errBroken), 1, 0},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := open(t, t.TempDir())
				at, err := sendTimes(t.Context(), warm(t, w, weir.Policy{Retry: weir.Retry{Attempts: 2}}), test.err)
				got := w.Status().Dependencies[0]
				if len(at) != test.sends || !errors.Is(err, errBroken) || got.Errors != uint64(test.errors) || got.Calls != 4 {
					t.Errorf("sent at %v, with %v; status %+v", at, err, got)
				}
				if wait, ok := weir.RetryAfter(test.err); ok && at[1] != wait {
					t.Errorf("sent again after %v, want %v", at[1], wait)
				}
			})
		})
	}
}

func TestRetryOnDecidesWhetherAFailureIsRetried(t *testing.T) {
	failed := weir.Match{Outcomes: []weir.Outcome{weir.Failed}}
	for _, test := range []struct {
		on    weir.Match
		err   error
		sends int
	}{
		{failed, errBroken, 3},
		{failed, weir.MarkTransient(errBroken), 1},
		{weir.Match{Outcomes: []weir.Outcome{weir.Throttled}}, errBroken, 1},
		{weir.Match{Timeout: true}, errBroken, 1},
		{weir.Match{Timeout: true}, context.DeadlineExceeded, 2}, // Only one send follows a timeout.
	} {
		synctest.Test(t, func(t *testing.T) {
			p := weir.Policy{Retry: weir.Retry{Attempts: 3, On: test.on}}
			at, _ := sendTimes(t.Context(), warm(t, open(t, t.TempDir()), p), test.err)
			inFirst := 0
			_, err := weir.First(t.Context(), weir.From(open(t, t.TempDir()).Dependency("d", p), func(context.Context) (int, error) {
				inFirst++
				return 0, test.err
			}))
			if len(at) != test.sends || inFirst != test.sends || !errors.Is(err, test.err) {
				t.Errorf("%v under %+v: %d sends in Do and %d in First, want %d; %v", test.err, test.on, len(at), inFirst, test.sends, err)
			}
		})
	}
}

func TestTextbookBackoffAndBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := warm(t, open(t, t.TempDir()), weir.Policy{
			Retry: weir.Retry{Attempts: 5, Base: 500 * time.Millisecond, Jitter: 0.3},
			Breaker: weir.Breaker{
				Failures: 5, Ratio: weir.Off, Throttles: weir.Off,
				Cooldown: 30 * time.Second, MaxCooldown: 30 * time.Second,
			},
		})
		at, _ := sendTimes(t.Context(), d, weir.MarkTransient(errBroken))
		if len(at) != 5 {
			t.Fatalf("sent at %v", at)
		}
		for i := range 4 {
			if gap, base := at[i+1]-at[i], 500*time.Millisecond<<i; gap < base || gap > base*13/10 {
				t.Errorf("backoff %d was %v", i+1, gap)
			}
		}
		wantOpenFor(t, d, 30*time.Second)
	})
}

func TestTextbookThreeThrottlesInAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := warm(t, open(t, t.TempDir()), weir.Policy{
			Retry: weir.Retry{Attempts: 1},
			Breaker: weir.Breaker{
				On: weir.Match{Outcomes: []weir.Outcome{weir.Throttled}}, Failures: 3, Window: time.Minute,
				Cooldown: 30 * time.Second, MaxCooldown: 30 * time.Second,
			},
		})
		// The first has left the window by the third, and successes change nothing.
		for _, gap := range []time.Duration{0, 31 * time.Second, 30 * time.Second, 29 * time.Second} {
			time.Sleep(gap)
			if _, err := weir.Do(t.Context(), d, returns(0, nil)); err != nil {
				t.Fatal(err)
			}
			if at, _ := sendTimes(t.Context(), d, weir.MarkThrottled(errBroken, 0)); len(at) != 1 {
				t.Fatalf("sent at %v", at)
			}
		}
		wantOpenFor(t, d, 30*time.Second)
	})
}

// wantOpenFor checks that calls fail at once for exactly d, and then succeed.
func wantOpenFor(t *testing.T, dep *weir.Dependency, d time.Duration) {
	t.Helper()
	for _, step := range []time.Duration{d - time.Millisecond, time.Millisecond} {
		at, err := sendTimes(t.Context(), dep, nil)
		if wait, _ := weir.RetryAfter(err); !errors.Is(err, weir.ErrOpen) || len(at) != 0 || wait != d {
			t.Fatalf("with %v to go: sent at %v, told to wait %v, with %v", d, at, wait, err)
		}
		time.Sleep(step)
		d -= step
	}
	if _, err := weir.Do(t.Context(), dep, returns(0, nil)); err != nil {
		t.Errorf("after the cooldown: %v", err)
	}
}

func TestTripInOneProcessStopsTheVeryNextCallInAnother(t *testing.T) {
	dir := t.TempDir()
	d := warm(t, open(t, dir), weir.Policy{})
	if _, err := open(t, dir).Trip("d", time.Hour); err != nil {
		t.Fatal(err)
	}
	if at, err := sendTimes(t.Context(), d, nil); !errors.Is(err, weir.ErrOpen) || len(at) != 0 {
		t.Errorf("sent at %v, with %v", at, err)
	}
}

func TestCancelledCallsCountForNothingAndTimeoutsForFailures(t *testing.T) {
	for _, timeout := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			w := open(t, t.TempDir())
			d := warm(t, w, weir.Policy{})
			for range 5 {
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				if !timeout {
					time.AfterFunc(time.Millisecond, cancel)
				}
				_, err := weir.Do(ctx, d, func(ctx context.Context) (int, error) { <-ctx.Done(); return 0, ctx.Err() })
				if cancel(); !errors.Is(err, ctx.Err()) {
					t.Errorf("got %v", err)
				}
			}
			if got := w.Status().Dependencies[0]; (got.Circuit == "open") != timeout {
				t.Errorf("with timeouts = %v: %+v", timeout, got)
			}
		})
	}
}

func TestSuccessesThatBypassTheRecordStillCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := open(t, t.TempDir())
		d := warm(t, w, weir.Policy{})
		// A batch leaves at once, and every third call of it fails.
		var calls sync.WaitGroup
		for i := range 150 {
			calls.Go(func() {
				_, _ = weir.Do(t.Context(), d, func(context.Context) (int, error) {
					if time.Sleep(time.Duration(i+1) * time.Millisecond); i%3 == 0 {
						return 0, errBroken
					}
					return 0, nil
				})
			})
		}
		calls.Wait()
		if got := w.Status().Dependencies[0]; got.Trips != 0 || got.Calls != 153 || got.Errors != 50 {
			t.Errorf("%+v", got)
		}
	})
}

func TestHealthyCallAllocatesNothing(t *testing.T) {
	d, ctx := warm(t, open(t, t.TempDir()), weir.Policy{}), t.Context()
	n := 0
	allocs := testing.AllocsPerRun(1000, func() {
		_, _ = weir.Do(ctx, d, func(context.Context) (int, error) { n++; return n, nil })
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func TestSenselessPolicyIsNamedAndNothingIsSent(t *testing.T) {
	w := open(t, t.TempDir())
	for cause, p := range map[string]weir.Policy{
		"Limits.Requests":  {Limits: weir.Limits{Requests: weir.Rate{N: 5}}},
		"Limits.Tokens":    {Limits: weir.Limits{Tokens: weir.Rate{N: 5, Per: time.Second}}},
		"Retry.Jitter":     {Retry: weir.Retry{Jitter: 30}},
		"Breaker.Cooldown": {Breaker: weir.Breaker{Cooldown: time.Minute, MaxCooldown: time.Second}},
	} {
		if at, err := sendTimes(t.Context(), w.Dependency("d", p), nil); len(at) != 0 || err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: sent at %v, with %v", cause, at, err)
		}
	}
}

func TestCallAfterCloseIsRefused(t *testing.T) {
	w := open(t, t.TempDir())
	d := warm(t, w, weir.Policy{})
	w.Close()
	if at, err := sendTimes(t.Context(), d, nil); len(at) != 0 || !errors.Is(err, weir.ErrClosed) {
		t.Errorf("sent at %v, with %v", at, err)
	}
}

func TestLibraryPullsInNoHeavyPackage(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".", "./weirhttp").Output()
	if err != nil {
		t.Fatal(err)
	}
	for pkg := range strings.Lines(string(out)) {
		for _, heavy := range []string{"redis", "yaml", "modelcontextprotocol", "charm", "cobra", "prometheus", "internal/ui"} {
			if strings.Contains(pkg, heavy) {
				t.Errorf("it imports %s", pkg)
			}
		}
	}
}

func BenchmarkDo(b *testing.B) {
	for name, p := range map[string]weir.Policy{
		"healthy": {},
		"limited": {Limits: weir.Limits{Requests: weir.Rate{N: 1e9, Per: time.Second}}},
		"capped":  {Limits: weir.Limits{Concurrency: 1000}},
	} {
		b.Run(name, func(b *testing.B) {
			d, ctx, fn := open(b, b.TempDir()).Dependency("d", p), b.Context(), returns(0, nil)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := weir.Do(ctx, d, fn); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestLeasedTurnsKeepToTheLimitAndWasteNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, sent := t.TempDir(), 0
		p := weir.Policy{Limits: weir.Limits{Requests: weir.Rate{N: 20_000, Per: weir.Forever}}}
		ds := []*weir.Dependency{open(t, dir).Dependency("d", p), open(t, dir).Dependency("d", p)}
		for i, refused := 0, 0; refused < 10; i++ {
			if i%1000 == 0 {
				time.Sleep(2 * time.Second) // Leases lapse half used.
			}
			if _, err := weir.Do(t.Context(), ds[i/7%2], func(context.Context) (int, error) { sent++; return 0, nil }); err != nil {
				refused++
			}
		}
		if sent != 20_000 {
			t.Errorf("%d calls left", sent)
		}
	})
}

func TestRedisURLMeantForTheCommandCostsAWarningAndNoCall(t *testing.T) {
	for _, cache := range []string{"HOME", "XDG_CACHE_HOME", "LocalAppData"} {
		t.Setenv(cache, t.TempDir())
	}
	t.Setenv("WEIR_STATE", "redis://:hunter2@redis.example")
	var log strings.Builder
	w, err := weir.Open(weir.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	if err != nil {
		t.Fatal(err)
	}
	warm(t, w, weir.Policy{})
	if w.Close(); !strings.Contains(log.String(), "weirredis.Open") || strings.Contains(log.String(), "hunter2") {
		t.Errorf("it logged %q", log.String())
	}
}
