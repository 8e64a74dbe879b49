// Package outside finds the test data that is kept outside the repository:
// recordings of real providers' traffic, and a tiny model for llama.cpp.
package outside

import (
	"os"
	"path/filepath"
	"testing"
)

// Variable names the environment variable that holds the data's folder.
const Variable = "WEIR_TEST_DATA"

// Files returns the files in the data's folder that match a glob pattern. It
// skips the test if [Variable] is not set, and fails it if nothing matches.
func Files(t testing.TB, pattern string) []string {
	t.Helper()
	dir := os.Getenv(Variable)
	if dir == "" {
		t.Skipf("this test needs outside data, and %s is not set; see docs/internals/tested.md", Variable)
	}
	files, err := filepath.Glob(filepath.Join(dir, filepath.FromSlash(pattern)))
	if err != nil || len(files) == 0 {
		t.Fatalf("%s is %s, which holds no %s", Variable, dir, pattern)
	}
	return files
}
