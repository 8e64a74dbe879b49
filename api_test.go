package weir_test

import (
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// A user can read only the public packages' documentation, so that must be complete
// in itself. This test looks at what "go doc -all" shows.
func TestPublicAPIIsDeclaredAndDocumentedInPublic(t *testing.T) {
	for _, dir := range []string{".", "weirhttp", "weirredis", "weirtest"} {
		fset := token.NewFileSet()
		files := parsePackage(t, fset, dir)
		// This cuts the files down to their exported declarations, without bodies.
		pkg, err := doc.NewFromFiles(fset, files, dir)
		if err != nil {
			t.Fatal(err)
		}
		for _, typ := range pkg.Types {
			if typ.Doc == "" {
				t.Errorf("%s: type %s has no comment", dir, typ.Name)
			}
		}
		for _, decl := range declarations(pkg) {
			internal := internalImports(files, decl)
			ast.Inspect(decl, func(n ast.Node) bool {
				if problem := apiProblem(n, internal); problem != "" {
					t.Errorf("%v: %s", fset.Position(n.Pos()), problem)
				}
				return true
			})
		}
	}
}

// apiProblem says what is wrong with one node of an exported declaration, if anything.
func apiProblem(n ast.Node, internal map[string]bool) string {
	switch n := n.(type) {
	case *ast.TypeSpec:
		if n.Assign.IsValid() {
			return n.Name.Name + " is an alias"
		}
	case *ast.SelectorExpr:
		if pkg, ok := n.X.(*ast.Ident); ok && internal[pkg.Name] {
			return pkg.Name + "." + n.Sel.Name + " is internal"
		}
	case *ast.StructType:
		var bare []string
		for _, f := range n.Fields.List {
			if f.Doc == nil && f.Comment == nil {
				bare = append(bare, fieldName(f))
			}
		}
		if bare != nil {
			return "these fields have no comment: " + strings.Join(bare, ", ")
		}
	}
	return ""
}

func fieldName(f *ast.Field) string {
	if len(f.Names) == 0 {
		return "an embedded one"
	}
	return f.Names[0].Name
}

func parsePackage(t *testing.T, fset *token.FileSet, dir string) (files []*ast.File) {
	names, _ := filepath.Glob(filepath.Join(dir, "*.go")) // The pattern is valid.
	for _, name := range names {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		f, err := parser.ParseFile(fset, name, nil, parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, f)
	}
	if len(files) == 0 {
		t.Fatalf("%s has no source files", dir)
	}
	return files
}

// declarations returns all that pkg's documentation shows.
func declarations(pkg *doc.Package) (decls []ast.Node) {
	values, funcs := slices.Concat(pkg.Consts, pkg.Vars), pkg.Funcs
	for _, typ := range pkg.Types {
		decls = append(decls, typ.Decl)
		values, funcs = slices.Concat(values, typ.Consts, typ.Vars), slices.Concat(funcs, typ.Funcs, typ.Methods)
	}
	for _, v := range values {
		decls = append(decls, v.Decl)
	}
	for _, f := range funcs {
		decls = append(decls, f.Decl.Type)
	}
	return decls
}

// internalImports returns the names of the internal packages that decl's file imports.
func internalImports(files []*ast.File, decl ast.Node) map[string]bool {
	names := map[string]bool{}
	i := slices.IndexFunc(files, func(f *ast.File) bool { return f.FileStart <= decl.Pos() && decl.Pos() < f.FileEnd })
	for _, spec := range files[i].Imports {
		imported, _ := strconv.Unquote(spec.Path.Value) // The parser has checked it.
		name := path.Base(imported)
		if spec.Name != nil {
			name = spec.Name.Name
		}
		names[name] = strings.Contains(imported, "/internal/")
	}
	return names
}
