package limit

import (
	"net/http"
	"testing"
	"time"
)

func TestEveryFormOfWait(t *testing.T) {
	for value, want := range map[string]time.Duration{
		"7": 7 * time.Second, " 0.25 ": 250 * time.Millisecond, "2m59.56s": 179560 * time.Millisecond,
		"3, 3": 3 * time.Second, "3, Wed, 19 Aug 2026 14:00:09 GMT, 5": 9 * time.Second,
		"1787148030": 30 * time.Second, "1787148001500": 1500 * time.Millisecond,
		"Wed, 19 Aug 2026 14:02:51 GMT": 171 * time.Second, "2026-08-19T16:00:05+02:00": 5 * time.Second,
	} {
		if got := ParseWait(value, now); got != want {
			t.Errorf("%q: got %v, want %v", value, got, want)
		}
	}
}

func TestUnusableWaitIsNoHint(t *testing.T) {
	for _, value := range []string{
		"", "0", "-5", "-3s", "soon", "NaN", "Inf", "1e400", "99999999999999999999", "999999999", "9999999h",
		"1787147000", "Wed, 19 Aug 2026 13:00:00 GMT", "Fri, 31 Dec 9999 23:59:59 GMT", "1:2",
	} {
		if got := ParseWait(value, now); got != 0 {
			t.Errorf("%q: got %v", value, got)
		}
	}
}

func TestDateIsReadAgainstTheServersClock(t *testing.T) {
	h := http.Header{"Date": {"Wed, 19 Aug 2026 09:00:00 GMT"}, "Retry-After": {"Wed, 19 Aug 2026 09:00:04 GMT"}}
	if got := RetryAfter(h, ServerTime(h, now)); got != 4*time.Second {
		t.Errorf("got %v", got)
	}
}

func TestMillisecondsWinUnlessUnusable(t *testing.T) {
	for ms, want := range map[string]time.Duration{"250": 250 * time.Millisecond, "0": time.Second, "x": time.Second} {
		if got := RetryAfter(http.Header{"Retry-After": {"1"}, "Retry-After-Ms": {ms}}, now); got != want {
			t.Errorf("%s: got %v", ms, got)
		}
	}
}

func TestAdviceInText(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"Limit 10000, Used 8782. Please try again in 41.724s. Visit": 41724 * time.Millisecond,
		"Please try again in 120ms.":                                 120 * time.Millisecond,
		"Please try again in 1h2m3.5s. Need more?":                   time.Hour + 123500*time.Millisecond,
		"Please retry after 6 seconds. Go to":                        6 * time.Second,
		"Retry in 2 minutes 5 seconds or upgrade":                    125 * time.Second,
		"Please try again later":                                     0,
		"retry after 3 attempts":                                     0,
	} {
		if got := WaitInText(text); got != want {
			t.Errorf("%q: got %v, want %v", text, got, want)
		}
	}
}

func FuzzWaitsStayInRange(f *testing.F) {
	for _, seed := range []string{"1", "1e18", "retry in 99999999999999999999d", "2026-08-19T16:00:05Z"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		for _, d := range []time.Duration{ParseWait(s, now), WaitInText(s), RetryAfter(http.Header{"Retry-After-Ms": {s}}, now)} {
			if d < 0 || d > maxWait {
				t.Errorf("got %v", d)
			}
		}
	})
}
