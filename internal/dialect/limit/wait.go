package limit

import (
	"cmp"
	"math"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	// maxWait is the maxWait wait that is believed.
	maxWait = 366 * 24 * time.Hour

	// A number this large is a Unix time, since as a wait it would be decades.
	unixSeconds = 1e9
	unixMillis  = 1e12
)

// ServerTime returns the time by the clock of the server that sent h, or now if h
// has no Date. Measuring the server's times against it gives the right waits even
// if this machine's clock is wrong.
func ServerTime(h http.Header, now time.Time) time.Time {
	if date, err := http.ParseTime(h.Get("Date")); err == nil {
		return date
	}
	return now
}

// RetryAfter reads retry-after-ms or else Retry-After. The clock is the server's.
func RetryAfter(h http.Header, clock time.Time) time.Duration {
	if ms, err := strconv.ParseFloat(h.Get("Retry-After-Ms"), 64); err == nil {
		if d := seconds(ms / 1000); d > 0 {
			return d
		}
	}
	return ParseWait(h.Get("Retry-After"), clock)
}

// ParseWait reads a wait given as seconds, a Go duration, a Unix time in seconds or
// milliseconds, an RFC 3339 time or an HTTP date. The clock is the server's.
func ParseWait(value string, clock time.Time) time.Duration {
	value = strings.TrimSpace(value)
	switch {
	case value == "":
		return 0
	case strings.Contains(value, ", "): // a date, or a header that a proxy has repeated
		return longestListed(value, clock)
	case strings.Contains(value, ":"):
		return untilDate(value, clock)
	case value[len(value)-1] > '9':
		d, _ := time.ParseDuration(value) // zero if malformed
		return plausible(d)
	}
	n, _ := strconv.ParseFloat(value, 64) // zero or infinite if malformed
	if n >= unixMillis {
		n /= 1000
	}
	if n >= unixSeconds {
		n = n - float64(clock.Unix()) - float64(clock.Nanosecond())/1e9
	}
	return seconds(n)
}

// longestListed returns the longest in a list of waits. An HTTP date has a comma
// after its weekday, so each item is also tried together with the one before it.
func longestListed(list string, clock time.Time) (wait time.Duration) {
	weekday := ""
	for item := range strings.SplitSeq(list, ", ") {
		wait = max(wait, ParseWait(item, clock), untilDate(weekday+", "+item, clock))
		weekday = item
	}
	return wait
}

func untilDate(value string, clock time.Time) time.Duration {
	t, err := time.Parse(time.RFC3339, value)
	if err != nil {
		t, _ = http.ParseTime(value) // long past if malformed
	}
	return plausible(t.Sub(clock))
}

var (
	advice = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)(?:(?:try again|retry|resets?|come back) (?:in|after)|please wait(?: for)?) (?:about |~)?((?:[\d.]+ ?[a-z]+ ?)+)`)
	})
	term = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`([\d.]+) ?([a-z]+)`) })
)

// WaitInText reads advice such as "Please try again in 1m26.4s" or "retry after
// 7 seconds" in an error's message.
func WaitInText(message string) time.Duration {
	match := advice().FindStringSubmatch(message)
	if match == nil {
		return 0
	}
	var total float64
	for _, t := range term().FindAllStringSubmatch(strings.ToLower(match[1]), -1) {
		n, _ := strconv.ParseFloat(t[1], 64) // zero or infinite if malformed
		total += n * timeUnit(t[2]).Seconds()
	}
	return seconds(total)
}

var resetTime = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(?:try again|retry|resets?|regain access) (?:at|on|after) (\d{4}-\d\d-\d\d)(?:T| at | )(\d\d:\d\d)(:\d\d)?(?:\.\d+)? ?(Z|UTC|[+-]\d\d:\d\d)`)
})

// TimeInText reads advice such as "resets at 2026-09-01 00:00 UTC" in an error's message.
// A time with no zone is ignored. The clock is the server's.
func TimeInText(message string, clock time.Time) time.Duration {
	m := resetTime().FindStringSubmatch(message)
	if m == nil {
		return 0
	}
	return untilDate(m[1]+"T"+m[2]+cmp.Or(m[3], ":00")+strings.Replace(strings.ToUpper(m[4]), "UTC", "Z", 1), clock)
}

func timeUnit(name string) time.Duration {
	switch name {
	case "ms", "millisecond", "milliseconds":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return 24 * time.Hour
	}
	return 0
}

func seconds(n float64) time.Duration {
	if n > 0 && n <= maxWait.Seconds() { // false for NaN
		return time.Duration(math.Round(n*1e6)) * time.Microsecond
	}
	return 0
}

func plausible(d time.Duration) time.Duration {
	if d < 0 || d > maxWait {
		return 0
	}
	return d
}
