package notices

import (
	"strings"
	"testing"
)

func TestEachSubjectIsShownOnce(t *testing.T) {
	box := Box(t.TempDir())
	for _, n := range [][2]string{{"a", "old"}, {"a", "new"}, {"../b", `"other"`}} {
		if err := box.Post(n[0], n[1]); err != nil {
			t.Fatal(err)
		}
	}
	for _, want := range []string{`{"systemMessage":"weir: \"other\"\nweir: new"}` + "\n", ""} {
		var out strings.Builder
		if err := box.Show(&out); err != nil || out.String() != want {
			t.Errorf("got %q and %v, want %q", &out, err, want)
		}
	}
}
