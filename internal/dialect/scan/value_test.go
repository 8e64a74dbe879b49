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

func TestBracketsInStringsAreNotNesting(t *testing.T) {
	if !IsObject(` {"a":"\\","b":"\"` + strings.Repeat("[", 2*maxDepth) + `"}`) {
		t.Error("it is taken for invalid")
	}
}

func TestCutEndsAtTheValuesEnd(t *testing.T) {
	for _, value := range []string{`1.5e3`, `null`, `"a\"}\\"`, `{"a":["]",{}]}`, `[]`} {
		for _, rest := range []string{"", `,"b":1}`, " }", "]"} {
			if v, r := Cut(value + rest); v != value || r != rest {
				t.Errorf("%s%s is cut into %s and %s", value, rest, v, r)
			}
		}
	}
}
