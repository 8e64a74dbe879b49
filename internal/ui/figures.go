package ui

import (
	"time"

	"github.com/weir/weir/internal/words"
)

// Duration is [words.Duration].
func Duration(d time.Duration) string { return words.Duration(d) }
