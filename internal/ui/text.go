// Package ui writes for people at terminals.
package ui

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Safe returns s with everything that a terminal would act on, or not show,
// written as an escape. All text from callers and providers passes through it.
func Safe(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) && r != utf8.RuneError {
			b.WriteRune(r)
			continue
		}
		b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
	}
	return b.String()
}

// PrintError writes each line of err as a line from weir.
func PrintError(w io.Writer, err error) {
	for line := range strings.Lines(err.Error()) {
		if line = strings.TrimSpace(line); line != "" {
			fmt.Fprintln(w, "weir:", Safe(strings.TrimPrefix(line, "weir: ")))
		}
	}
}
