// Package hint forwards to limit.
package hint

import (
	"time"

	"github.com/weir/weir/internal/dialect/limit"
)

// Parse is limit.ParseWait.
//
//go:fix inline
func Parse(value string, clock time.Time) time.Duration { return limit.ParseWait(value, clock) }

// FromText is limit.WaitInText.
//
//go:fix inline
func FromText(message string) time.Duration { return limit.WaitInText(message) }
