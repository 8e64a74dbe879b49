// Package words writes figures as people read them.
package words

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Duration writes d as precisely as a person cares to read it: 250ms, 4.2s,
// 1m30s, 6h.
func Duration(d time.Duration) string {
	switch {
	case d < time.Second:
		d = d.Round(time.Millisecond)
	case d < 10*time.Second:
		d = d.Round(100 * time.Millisecond)
	case d < time.Hour:
		d = d.Round(time.Second)
	default:
		d = d.Round(time.Minute)
	}
	return ExactDuration(d)
}

// ExactDuration writes all of d, without trailing units that are zero.
func ExactDuration(d time.Duration) string {
	s := strings.Replace(d.String(), "m0s", "m", 1)
	return strings.Replace(s, "h0m", "h", 1)
}

// Period writes the time that a rate is stated for, to follow a slash.
func Period(d time.Duration) string {
	switch d {
	case time.Second:
		return "s"
	case time.Minute:
		return "min"
	case time.Hour:
		return "hour"
	case 24 * time.Hour:
		return "day"
	}
	return ExactDuration(d)
}

// Amount writes n in a few characters: 0.5, 950, 12.3k, 5M.
func Amount(n float64) string {
	suffix := ""
	switch {
	case n >= 999_950:
		n, suffix = n/1e6, "M"
	case n >= 10_000:
		n, suffix = n/1e3, "k"
	case n >= 10:
		return strconv.FormatFloat(n, 'f', 0, 64)
	}
	return strings.TrimSuffix(strconv.FormatFloat(n, 'f', 1, 64), ".0") + suffix
}

// Percent writes a share as a whole percentage, and never a small one as none.
func Percent(share float64) string {
	if share > 0 && share < 0.005 {
		return "<1%"
	}
	return strconv.FormatFloat(100*share, 'f', 0, 64) + "%"
}

// Count writes n of a thing whose plural ends in s or ries: 1 trip, 2 trips, 3 retries.
func Count[N int | uint64](n N, thing string) string {
	if stem, ok := strings.CutSuffix(thing, "ry"); ok && n != 1 {
		thing = stem + "ries"
	} else if n != 1 {
		thing += "s"
	}
	return fmt.Sprint(n, " ", thing)
}
