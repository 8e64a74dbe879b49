package scan

import (
	"strings"
	"testing"
)

func TestNestingIsBoundedAndCostsNoStack(t *testing.T) {
	for depth, want := range map[int]bool{1: true, maxDepth: true, maxDepth + 1: false, 16 << 20: false} {
		if got := Valid([]byte(strings.Repeat("[", depth) + strings.Repeat("]", depth))); got != want {
			t.Errorf("at a depth of %d, Valid = %v", depth, got)
		}
	}
}
