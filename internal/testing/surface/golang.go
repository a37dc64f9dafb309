package surface

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"strings"
	"testing"
)

// Package returns an entry for each exported name of the Go package in dir. The
// names of parameters and the values of constants are no part of an entry.
func Package(t testing.TB, dir string) (entries []string) {
	t.Helper()
	for _, file := range parse(t, dir) {
		forgetParameterNames(file)
		for _, declaration := range file.Decls {
			switch d := declaration.(type) {
			case *ast.FuncDecl:
				entries = append(entries, function(d)...)
			case *ast.GenDecl:
				for _, spec := range d.Specs {
					entries = append(entries, declared(d.Tok, spec)...)
				}
			}
		}
	}
	return entries
}

// Strings returns the values of the exported string constants of the Go package in dir. It is
// for an internal package, whose names may change while what they spell may not.
func Strings(t testing.TB, dir string) (values []string) {
	t.Helper()
	for _, file := range parse(t, dir) {
		for _, declaration := range file.Decls {
			if d, ok := declaration.(*ast.GenDecl); ok && d.Tok == token.CONST {
				for _, spec := range d.Specs {
					values = append(values, exportedStrings(spec.(*ast.ValueSpec))...)
				}
			}
		}
	}
	return values
}

func exportedStrings(spec *ast.ValueSpec) (values []string) {
	for i, value := range spec.Values {
		if literal, ok := value.(*ast.BasicLit); ok && literal.Kind == token.STRING && spec.Names[i].IsExported() {
			values = append(values, literal.Value)
		}
	}
	return values
}

// parse returns the files of the package in dir, without its tests.
func parse(t testing.TB, dir string) (files []*ast.File) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, file)
	}
	return files
}

func forgetParameterNames(file *ast.File) {
	unnamed := func(list *ast.FieldList) {
		if list == nil {
			return
		}
		var fields []*ast.Field
		for _, f := range list.List {
			for range max(1, len(f.Names)) {
				fields = append(fields, &ast.Field{Type: f.Type})
			}
		}
		list.List = fields
	}
	ast.Inspect(file, func(n ast.Node) bool {
		if f, ok := n.(*ast.FuncType); ok {
			unnamed(f.Params)
			unnamed(f.Results)
		}
		return true
	})
}

func function(d *ast.FuncDecl) []string {
	name, exported := d.Name.Name, d.Name.IsExported()
	if d.Recv != nil {
		receiver := types.ExprString(d.Recv.List[0].Type)
		name, exported = "("+receiver+") "+name, exported && token.IsExported(strings.TrimPrefix(receiver, "*"))
	}
	if !exported {
		return nil
	}
	return []string{"func " + name + strings.TrimPrefix(types.ExprString(d.Type), "func")}
}

func declared(keyword token.Token, spec ast.Spec) (entries []string) {
	switch s := spec.(type) {
	case *ast.ValueSpec:
		for _, name := range s.Names {
			entry := keyword.String() + " " + name.Name
			if s.Type != nil {
				entry += " " + types.ExprString(s.Type)
			}
			if name.IsExported() {
				entries = append(entries, entry)
			}
		}
	case *ast.TypeSpec:
		if s.Name.IsExported() {
			return typeEntries("type "+s.Name.Name, s.Type)
		}
	}
	return entries
}

// typeEntries gives each field of a struct an entry, so that more can be added.
func typeEntries(name string, definition ast.Expr) []string {
	record, ok := definition.(*ast.StructType)
	if !ok {
		return []string{name + " " + types.ExprString(definition)}
	}
	entries := []string{name + " struct"}
	for _, f := range record.Fields.List {
		kind := types.ExprString(f.Type)
		if len(f.Names) == 0 && token.IsExported(kind[strings.LastIndexAny(kind, "*.")+1:]) {
			entries = append(entries, name+" embeds "+kind)
		}
		for _, field := range f.Names {
			if field.IsExported() {
				entries = append(entries, name+" has "+field.Name+" "+kind)
			}
		}
	}
	return entries
}
