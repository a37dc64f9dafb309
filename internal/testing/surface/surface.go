// Package surface lets tests hold what has been released: the exported Go API, the
// commands and their flags, the metrics, and the names that scripts read.
//
// A surface is a list of entries, a line each, and a file has those that were
// released. An entry may be added, but never changed or taken away.
package surface

import (
	"errors"
	"flag"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

var update = flag.Bool("update", false, "add the new entries to the lists of what is released")

// Check fails the test for each line of a file that is not among entries. With
// -update it adds the other entries to the file, and removes none.
func Check(t testing.TB, path string, entries []string) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil && (!*update || !errors.Is(err, fs.ErrNotExist)) {
		t.Fatal(err)
	}
	released := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, entry := range released {
		if !slices.Contains(entries, entry) {
			t.Errorf("%s: this was released, and is now gone or changed: %s", path, entry)
		}
	}
	if *update {
		all := slices.Compact(slices.Sorted(slices.Values(append(released, entries...))))
		if err := os.WriteFile(path, []byte(strings.Join(all, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

// Command returns the entries of a command and its flags. A short name has an entry
// of its own, so that a flag can gain one.
func Command(name string, flags *pflag.FlagSet) []string {
	entries := []string{name}
	flags.VisitAll(func(f *pflag.Flag) {
		long := name + " --" + f.Name
		entries = append(entries, long+" "+f.Value.Type())
		if f.Shorthand != "" {
			entries = append(entries, long+" is -"+f.Shorthand)
		}
	})
	return entries
}
