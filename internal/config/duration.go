package config

import (
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/words"
)

// Duration is a command-line flag that reads a length of time as the file does:
// 90s, 2 minutes, 1d, 0, or forever.
type Duration time.Duration

// Set reads the flag's value.
func (d *Duration) Set(s string) error {
	parsed, ok := parseBound(strings.TrimSpace(s))
	if !ok {
		return notA(s, "a duration", "it like 90s, 5m or 6h")
	}
	*d = Duration(parsed)
	return nil
}

func (d *Duration) String() string { return formatDuration(time.Duration(*d)) }

// Type names the flag's value in help.
func (*Duration) Type() string { return "duration" }

// parseDuration reads numbers with units, like 500ms, 1h30m or 2 minutes. Only
// zero needs no unit.
func parseDuration(s string) (time.Duration, bool) {
	if s == "0" {
		return 0, true
	}
	total := 0.0
	for rest := strings.ToLower(s); rest != ""; {
		afterNumber := strings.TrimLeft(rest, digits+".")
		n, err := strconv.ParseFloat(rest[:len(rest)-len(afterNumber)], 64)
		afterNumber = strings.TrimSpace(afterNumber)
		rest = strings.TrimLeftFunc(afterNumber, unicode.IsLetter)
		unit := timeUnit(afterNumber[:len(afterNumber)-len(rest)])
		if err != nil || unit == 0 {
			return 0, false
		}
		total += n * float64(unit)
		rest = strings.TrimSpace(rest)
	}
	return time.Duration(min(math.Round(total), float64(weir.Forever))), s != ""
}

// timeUnit returns the length of the unit with that name, or zero.
func timeUnit(name string) time.Duration {
	switch name {
	case "ns":
		return time.Nanosecond
	case "us", "µs":
		return time.Microsecond
	case "ms", "msec", "millisecond", "milliseconds":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return 24 * time.Hour
	case "w", "week", "weeks":
		return 7 * 24 * time.Hour
	}
	return 0
}

// parseBound reads a duration that may be endless.
func parseBound(s string) (time.Duration, bool) {
	switch strings.ToLower(s) {
	case off, "forever", "unlimited":
		return weir.Forever, true
	}
	return parseDuration(s)
}

func formatDuration(d time.Duration) string {
	switch {
	case d <= weir.NoWait:
		return "0"
	case d >= weir.Forever:
		return off
	}
	return words.ExactDuration(d)
}

// durations is the form of the lengths of time that valid accepts. Zero is kept
// as the shortest time that there is, since a Policy reads zero as its default.
func durations(kind, advice string, valid func(time.Duration) bool) form[time.Duration] {
	return form[time.Duration]{format: formatDuration, parse: func(s string) (time.Duration, error) {
		if d, ok := parseBound(s); ok && valid(d) {
			return max(d, weir.NoWait), nil
		}
		return 0, notA(s, kind, advice)
	}}
}

func bound() form[time.Duration] {
	return durations("a duration", "it like 90s or 5m, or off for no bound", func(time.Duration) bool { return true })
}

func delay() form[time.Duration] {
	return durations("a duration", "it like 500ms or 30s", func(d time.Duration) bool { return d < weir.Forever })
}

func timeout() form[time.Duration] {
	return durations("a duration above 0", "it like 30s or 10m, or off for no timeout",
		func(d time.Duration) bool { return d > weir.NoWait })
}

func window() form[time.Duration] {
	return durations("a duration above 0", "it like 60s or 5m",
		func(d time.Duration) bool { return d > weir.NoWait && d < weir.Forever })
}
