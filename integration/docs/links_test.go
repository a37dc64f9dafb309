//go:build unix

package docs_test

import (
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
)

var (
	codeSpan = regexp.MustCompile("`[^`]*`")
	link     = regexp.MustCompile(`\]\(([^)\s]+)`)
)

func TestLinks(t *testing.T) {
	links := 0
	for _, p := range allPages(t) {
		for _, b := range p.blocks {
			if b.code {
				continue
			}
			for i, line := range b.body {
				for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(line, ""), -1) {
					links++
					if err := resolve(t, p, match[1]); err != nil {
						t.Errorf("%s:%d: link to %s: %v", p.path, b.line+i, match[1], err)
					}
				}
			}
		}
	}
	if links == 0 {
		t.Error("found no links")
	}
}

// resolve checks that a relative link names a file, and a heading if it has a fragment.
func resolve(t *testing.T, from *page, target string) error {
	u, err := url.Parse(target)
	if err != nil || u.IsAbs() {
		return err
	}
	file := from.path
	if u.Path != "" {
		file = path.Join(path.Dir(from.path), u.Path)
	}
	if !filepath.IsLocal(file) {
		return fmt.Errorf("%s is outside the repository", file)
	}
	if _, err := os.Stat(filepath.Join(root, file)); err != nil {
		return err
	}
	if u.Fragment != "" && path.Ext(file) == ".md" && !slices.Contains(readPage(t, file).anchors, u.Fragment) {
		return fmt.Errorf("%s has no such heading", file)
	}
	return nil
}
