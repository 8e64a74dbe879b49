package weir_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
)

type quote struct {
	Rate float64
	At   time.Time
}

func TestFirstGoesDownItsSourcesAndSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		for _, step := range []struct {
			after        time.Duration
			live, coarse error
			rate         float64
			source       string
			errors       int
			notice       string
		}{
			{0, errBroken, errBroken, 3, "a guess", 3, "live is unavailable, so this answer comes from a guess."},
			{0, nil, nil, 1, "live", 0, ""},
			{5 * time.Minute, errBroken, errBroken, 1, "cache", 2, "live is unavailable, so this is an answer that live gave 5 minutes ago."},
			{0, errBroken, nil, 2, "coarse", 1, "live is unavailable, so this answer comes from coarse."},
			{61 * time.Minute, errBroken, errBroken, 3, "a guess", 3, "live is unavailable, so this answer comes from a guess."},
		} {
			time.Sleep(step.after)
			w := open(t, dir) // Each step is another process.
			got, err := weir.First(t.Context(),
				weir.From(w.Dependency("live", weir.Policy{}), returns(quote{Rate: 1}, step.live)),
				weir.From(w.Dependency("coarse", weir.Policy{}), returns(quote{Rate: 2}, step.coarse)),
				weir.Cached[quote](w, "USD/EUR", time.Hour),
				weir.Local("a guess", returns(quote{Rate: 3}, nil)),
			)
			if err != nil || got.Value.Rate != step.rate || got.Source != step.source || got.Notice != step.notice ||
				len(got.Errors) != step.errors || got.Degraded != (step.errors > 0) || step.source == "cache" && got.Age != step.after {
				t.Errorf("want %+v\ngot  %+v, %v", step, got, err)
			}
			if step.errors > 0 && !errors.Is(got.Errors[0], errBroken) {
				t.Errorf("the first error is %v", got.Errors[0])
			}
		}
	})
}

func TestFirstWithNothingLeftReturnsTheFirstSourcesError(t *testing.T) {
	w := open(t, t.TempDir())
	if _, err := w.Trip("live", time.Hour); err != nil {
		t.Fatal(err)
	}
	got, err := weir.First(t.Context(),
		weir.From(w.Dependency("live", weir.Policy{}), returns(1, nil)),
		weir.Local("other", returns(2, errBroken)),
		weir.Cached[int](w, "k", time.Hour),
	)
	if !errors.Is(err, weir.ErrOpen) || errors.Is(err, errBroken) || got.Value != 0 || got.Notice != "live is unavailable." ||
		len(got.Errors) != 3 || !errors.Is(got.Errors[2], weir.ErrNotCached) {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestFirstDoesNotFallBackFromABadRequest(t *testing.T) {
	got, err := weir.First(t.Context(),
		weir.From(open(t, t.TempDir()).Dependency("live", weir.Policy{}), returns(0, weir.MarkCallersFault(errBroken))),
		weir.Local("a guess", returns(3, nil)),
	)
	if !errors.Is(err, errBroken) || got.Value != 0 {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestCacheInFrontSparesTheCall(t *testing.T) {
	w := open(t, t.TempDir())
	for i, want := range []string{"live", "cache"} {
		got, err := weir.First(t.Context(), weir.Cached[int](w, "k", time.Hour), weir.From(w.Dependency("live", weir.Policy{}), returns(7+i, nil)))
		if err != nil || got.Value != 7 || got.Source != want || got.Degraded || strings.Contains(got.Notice, "unavailable") {
			t.Errorf("%+v, %v", got, err)
		}
	}
}

func TestCachedValuesKeepToTheirKeyAndType(t *testing.T) {
	w := open(t, t.TempDir())
	if _, err := weir.First(t.Context(), weir.From(w.Dependency("d", weir.Policy{}), returns(1, nil)), weir.Cached[int](w, "k", time.Hour)); err != nil {
		t.Fatal(err)
	}
	_, otherKey := weir.First(t.Context(), weir.Cached[int](w, "other", time.Hour))
	_, otherType := weir.First(t.Context(), weir.Cached[float64](w, "k", time.Hour))
	if !errors.Is(otherKey, weir.ErrNotCached) || !errors.Is(otherType, weir.ErrNotCached) {
		t.Errorf("another key got %v, and another type %v", otherKey, otherType)
	}
}

func TestTypeThatWouldComeBackChangedIsNotCached(t *testing.T) {
	type hidden struct{ Inner []struct{ cents int } }
	w := open(t, t.TempDir())
	if _, err := weir.First(t.Context(), weir.Cached[hidden](w, "k", time.Hour)); err == nil || !strings.Contains(err.Error(), "cents is not exported") {
		t.Errorf("got %v", err)
	}
}

func TestGatherMakesDoWithWhatItHasAtTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var quick, coarse, slow, broken weir.Answer[int]
		began := time.Now()
		got, err := weir.Gather(ctx,
			weir.Into(&quick, "a", weir.Local("quick", returns(1, nil))),
			weir.Into(&coarse, "b", weir.Local("fine", returns(0, errBroken)), weir.Local("coarse", returns(2, nil))),
			weir.Into(&slow, "the news", weir.Local("slow", func(context.Context) (int, error) { time.Sleep(time.Hour); return 3, nil })),
			weir.Into(&broken, "the weather", weir.Local("broken", returns(0, errBroken))),
		)
		want := "fine is unavailable, so this answer comes from coarse. This answer lacks the news and the weather, which could not be had just now."
		if err != nil || got.Notice != want || time.Since(began) != time.Second || quick.Value != 1 || coarse.Value != 2 {
			t.Fatalf("after %v: %+v, %v", time.Since(began), got, err)
		}
		if !errors.Is(got.Missing[0], context.DeadlineExceeded) || !errors.Is(got.Missing[1], errBroken) {
			t.Errorf("missing: %v", got.Missing)
		}
		if time.Sleep(2 * time.Hour); slow.Value != 0 {
			t.Error("a part was written after Gather had returned")
		}
	})
}

func TestGatherFailsOnlyWithNothingAtAll(t *testing.T) {
	var a weir.Answer[int]
	if _, err := weir.Gather(t.Context(), weir.Into(&a, "a", weir.Local("a", returns(0, errBroken)))); !errors.Is(err, errBroken) {
		t.Errorf("got %v", err)
	}
}

func TestSourcesOnOneDependencyEachHaveTheirOwnError(t *testing.T) {
	w := open(t, t.TempDir())
	if _, err := w.Trip("live", time.Hour); err != nil {
		t.Fatal(err)
	}
	live := w.Dependency("live", weir.Policy{})
	got, err := weir.First(t.Context(), weir.From(live, returns(1, nil)), weir.From(live, returns(2, nil)), weir.Local("a guess", returns(3, nil)))
	if err != nil || got.Value != 3 || len(got.Errors) != 2 {
		t.Fatalf("%+v, %v", got, err)
	}
	for _, err := range got.Errors {
		if !errors.Is(err, weir.ErrOpen) || strings.Count(err.Error(), "tripped") != 1 {
			t.Errorf("a source's error is %q", err)
		}
	}
}
