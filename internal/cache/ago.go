package cache

import (
	"time"

	"github.com/dustin/go-humanize"
)

// Ago puts the age of an entry as people would: "5 minutes ago".
func Ago(age time.Duration) string {
	var stored time.Time
	return humanize.RelTime(stored, stored.Add(max(age, time.Second)), "ago", "")
}
