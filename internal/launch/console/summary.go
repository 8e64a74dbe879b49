package console

import (
	"fmt"
	"strings"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/words"
)

// Summary says what weir did for an agent, or returns "" if it only passed
// calls on.
func Summary(a engine.Activity) string {
	var parts []string
	if a.Waits > 0 {
		parts = append(parts, "waited "+words.Duration(a.Waited))
	}
	if a.Retries > 0 {
		parts = append(parts, words.Count(a.Retries, "retry"))
	}
	if a.Trips > 0 {
		parts = append(parts, words.Count(a.Trips, "trip"))
	}
	if len(parts) == 0 {
		return ""
	}
	if a.Errors > 0 {
		parts = append(parts, fmt.Sprint(a.Errors, " failed"))
	}
	return words.Count(a.Calls, "call") + ": " + strings.Join(parts, ", ")
}
