package manifest_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/schedd-project/schedd/internal/manifest"
)

func TestATreeIsReadInNameOrderThroughLinks(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, path := range []string{"tree/a.yaml", "tree/b/c/d.yml", "tree/e.json", "tree/.hidden/f.yaml", "shared/g.yaml"} {
		text := fmt.Sprintf(`{"kind": "Node", "name": %q}`, filepath.Base(path)[:1])
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	if err := errors.Join(os.Symlink("../shared", "tree/c-shared"), os.Symlink("../..", "tree/b/c/loop")); err != nil {
		t.Fatal(err)
	}

	for _, test := range []struct {
		recursive      bool
		nodes, remarks string
	}{
		{true, "adge", "tree/b/c/loop"},
		{false, "ae", "tree/b tree/c-shared"},
	} {
		b, err := manifest.Load([]string{"tree"}, manifest.Options{Recursive: test.recursive})
		if err != nil {
			t.Fatal(err)
		}
		var nodes, skipped []string
		for _, n := range b.Nodes {
			nodes = append(nodes, n.Name)
		}
		for _, remark := range b.Remarks {
			path, _, _ := strings.Cut(strings.TrimPrefix(remark.String(), "note: "), ": skipped")
			skipped = append(skipped, path)
		}
		if strings.Join(nodes, "") != test.nodes || strings.Join(skipped, " ") != test.remarks {
			t.Errorf("recursive %v: read %v and skipped %v, want %s and %s", test.recursive, nodes, skipped, test.nodes, test.remarks)
		}
	}
}
