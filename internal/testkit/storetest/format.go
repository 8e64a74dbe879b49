package storetest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

// PinFormat fails if types, whose memory a store keeps, are not as they were when
// the format of that name was first recorded in testdata.
func PinFormat(t *testing.T, name string, types ...reflect.Type) {
	t.Helper()
	if reflect.TypeFor[int]().Size() != 8 {
		t.Skip("formats are recorded for 64-bit machines")
	}
	var shape strings.Builder
	seen := map[reflect.Type]bool{}
	for _, typ := range types {
		describe(&shape, typ, seen)
	}
	path := filepath.Join("testdata", name+".format")
	recorded, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		t.Fatalf("a new format needs fixtures in internal/testkit/compat, and a file %s that holds:\n%s", path, &shape)
	case err != nil:
		t.Fatal(err)
	case strings.ReplaceAll(string(recorded), "\r", "") != shape.String():
		t.Fatalf("what is stored has changed, so it needs a new version: see docs/architecture.md. "+
			"Edit %s only if a field was merely renamed. It is now:\n%s", path, &shape)
	}
}

// describe writes a line for each field of the structs in typ.
func describe(w *strings.Builder, typ reflect.Type, seen map[reflect.Type]bool) {
	for typ.Kind() == reflect.Array {
		typ = typ.Elem()
	}
	if typ.Kind() != reflect.Struct || typ.PkgPath() == "sync/atomic" || seen[typ] {
		return
	}
	seen[typ] = true
	fmt.Fprintf(w, "%s\n", typ.Name())
	for f := range typ.Fields() {
		fmt.Fprintf(w, "\t%d %s: %v of %d\n", f.Offset, f.Name, f.Type.Kind(), f.Type.Size())
	}
	for f := range typ.Fields() {
		describe(w, f.Type, seen)
	}
}
