package surface

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// The generated package is held by `buf breaking` instead.
func TestReleasedGoAPI(t *testing.T) {
	for _, name := range []string{"client", "server"} {
		Check(t, "testdata/"+name+".txt", Package(t, "../../../"+name))
	}
}

// The API's own error reasons and the kinds of alarm are in the protos.
func TestReleasedNames(t *testing.T) {
	for list, dir := range map[string]string{"annotations": "annotation", "reasons": "cli/exit", "variables": "taskenv"} {
		Check(t, "testdata/"+list+".txt", Strings(t, "../../"+dir))
	}
}

// A tally is a test that only counts its errors.
type tally struct {
	testing.TB
	errors int
}

func (t *tally) Errorf(string, ...any) { t.errors++ }

func TestOnlyAdditionsPass(t *testing.T) {
	const released = "type T struct{ A int }; func (T) F(a, b int) error"
	entries := func(source string) []string {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "p.go"), []byte("package p; "+source), 0o600); err != nil {
			t.Fatal(err)
		}
		return Package(t, dir)
	}
	for source, broken := range map[string]int{
		released: 0,
		"type T struct{ B, A int; c bool }; func (t T) F(x int, y int) (err error); func G()": 0,
		"type T struct{ A int64 }; func (T) F(a, b int) error":                                1,
		"type T struct{ A int }; func (T) F(a int) error":                                     1,
		"type t struct{ A int }; func (t) F(a, b int) error":                                  3,
	} {
		path := filepath.Join(t.TempDir(), "released.txt")
		if err := os.WriteFile(path, []byte(strings.Join(entries(released), "\n")), 0o600); err != nil {
			t.Fatal(err)
		}
		got := &tally{TB: t}
		if Check(got, path, entries(source)); got.errors != broken {
			t.Errorf("%s: %d errors, want %d", source, got.errors, broken)
		}
	}
}
