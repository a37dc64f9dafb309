// Package recording reads the answers of other schedulers that tests compare with.
package recording

import (
	"compress/gzip"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
)

// Read returns the worlds in a gzipped file of JSON lines in the test's testdata.
func Read[World any](t *testing.T, name string) (worlds []World) {
	t.Helper()
	file, err := os.Open(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	lines, err := gzip.NewReader(file)
	if err != nil {
		t.Fatal(err)
	}
	for decoder := json.NewDecoder(lines); decoder.More(); {
		var w World
		if err := decoder.Decode(&w); err != nil {
			t.Fatal(err)
		}
		worlds = append(worlds, w)
	}
	return worlds
}
