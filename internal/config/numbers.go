package config

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/words"
)

// off is the word for a threshold that is never reached.
const off = "off"

func isOff(s string) bool {
	switch strings.ToLower(s) {
	case off, "none", "never", "unlimited":
		return true
	}
	return false
}

// parseAmount reads a number like 500, 30,000, 30 000, 30k or 1.5M. It refuses
// 1,5 and 30.000, which mean different numbers in different countries.
func parseAmount(s string) (n float64, ok bool) {
	exponent := ""
	if i := strings.IndexAny(s, "kKmMbB"); i >= 0 && i == len(s)-1 {
		s, exponent = s[:i], map[string]string{"k": "e3", "m": "e6", "b": "e9"}[strings.ToLower(s[i:])]
	}
	whole, fraction, _ := strings.Cut(strings.TrimSpace(s), ".")
	groups := strings.FieldsFunc(whole, func(r rune) bool { return strings.ContainsRune(",_' \u00a0\u202f", r) })
	for i, group := range groups {
		if i > 0 && (len(group) != 3 || groups[0] == "0") {
			return 0, false
		}
	}
	whole = strings.Join(groups, "")
	if strings.Trim(whole+fraction, digits) != "" || len(fraction) == 3 && exponent == "" && whole != "0" {
		return 0, false
	}
	n, err := strconv.ParseFloat(whole+"."+fraction+exponent, 64)
	return n, err == nil
}

// counts is the form of the whole numbers from 1 to most.
func counts(most int, kind, advice string) form[int] {
	return form[int]{format: strconv.Itoa, parse: func(s string) (int, error) {
		if n, ok := parseAmount(s); ok && n >= 1 && n <= float64(most) && n == math.Trunc(n) {
			return int(n), nil
		}
		return 0, notA(s, kind, advice)
	}}
}

func threshold() form[int] {
	return orEndless(counts(weir.Off, "a count of 1 or more", "it like 5, or off"), off, isOff)
}

// attempts does not take off, which reads as "no retries" as well as "no bound".
func attempts() form[int] {
	const unlimited = "unlimited"
	finite := counts(weir.Off, "a number of attempts", "it like 5, or 1 for no retries, or unlimited")
	return orEndless(finite, unlimited, func(s string) bool { return strings.EqualFold(s, unlimited) })
}

func probes() form[int] {
	return counts(policy.MaxProbes, "a number of canaries", fmt.Sprint("one from 1 to ", policy.MaxProbes))
}

func tokens() form[int] { return counts(weir.Off, "a number of tokens", "it like 8192 or 128k") }

// orEndless adds weir.Off to a form. It is written as word, and read from any
// text that means it.
func orEndless(finite form[int], word string, means func(string) bool) form[int] {
	return form[int]{
		parse: func(s string) (int, error) {
			if means(s) {
				return weir.Off, nil
			}
			return finite.parse(s)
		},
		format: func(n int) string {
			if n == weir.Off {
				return word
			}
			return finite.format(n)
		},
	}
}

// parseShare reads a share from 0 to 1, like 0.3 or 30%.
func parseShare(s string) (float64, bool) {
	if number, percent := strings.CutSuffix(s, "%"); percent {
		s = strings.TrimSpace(number) + "e-2"
	}
	share, err := strconv.ParseFloat(s, 64)
	return share, err == nil && share >= 0 && share <= 1
}

func formatShare(share float64) string {
	if share == weir.Off || share == weir.NoJitter {
		return off
	}
	return strconv.FormatFloat(share, 'f', -1, 64)
}

func jitter() form[float64] {
	return form[float64]{format: formatShare, parse: func(s string) (float64, error) {
		if share, ok := parseShare(s); ok || isOff(s) {
			return max(share, weir.NoJitter), nil
		}
		return 0, notA(s, "a share from 0 to 1", "it like 0.3 or 30%, or off")
	}}
}

func ratio() form[float64] {
	return form[float64]{format: formatShare, parse: func(s string) (float64, error) {
		if isOff(s) {
			return weir.Off, nil
		}
		if share, ok := parseShare(s); ok && share > 0 {
			return share, nil
		}
		return 0, notA(s, "a share above 0 and up to 1", "it like 0.5 or 50%, or off")
	}}
}

func rates() form[weir.Rate] { return form[weir.Rate]{parseRate, formatRate} }

func parseRate(s string) (weir.Rate, error) {
	if isOff(s) {
		// The zero Rate would let a model inherit its upstream's.
		return weir.Rate{N: weir.Off, Per: time.Second}, nil
	}
	count, period, _ := strings.Cut(strings.Replace(strings.ToLower(s), " per ", "/", 1), "/")
	if period = strings.TrimSpace(period); strings.IndexAny(period, digits+".") != 0 {
		period = "1" + period
	}
	n, isAmount := parseAmount(strings.TrimSpace(count))
	per, isPeriod := parseDuration(period)
	switch {
	case !isAmount || !isPeriod || per == 0:
		return weir.Rate{}, notA(s, "a rate", "it like 500/min or 10/s")
	case n == 0:
		return weir.Rate{}, fmt.Errorf("%q would let no call through; write off for no cap, or use weir trip", s)
	case n >= weir.Off:
		return weir.Rate{}, fmt.Errorf("%q is more than 2B; write it for a shorter period", s)
	}
	// A bucket holds whole calls, so 0.5/s is kept as 1/2s.
	whole := math.Ceil(n)
	stretched := min(math.Round(float64(per)*(whole/n)), float64(weir.Forever))
	return weir.Rate{N: int(whole), Per: time.Duration(stretched)}, nil
}

func formatRate(r weir.Rate) string {
	if r.N == weir.Off {
		return off
	}
	return strconv.Itoa(r.N) + "/" + words.Period(r.Per)
}
