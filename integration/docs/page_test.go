//go:build unix

package docs_test

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const (
	root   = "../.."
	fence  = "```"
	prompt = "$ "
)

var (
	heading     = regexp.MustCompile(`^#+ +(.+)`)
	fileComment = regexp.MustCompile(`^# ([\w@-]+\.\w+)$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)
)

// A page is a Markdown file, cut into prose and code.
type page struct {
	path    string // from the root of the module
	blocks  []*block
	anchors []string
}

// A block is the inside of a code fence, or all that lies between two of those.
type block struct {
	code     bool
	language string
	section  string // the anchor of the heading above
	line     int    // where body starts
	body     []string
}

// manual returns the pages under docs/.
func manual(t *testing.T) (pages []*page) {
	t.Helper()
	err := fs.WalkDir(os.DirFS(root), "docs", func(path string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, ".md") {
			pages = append(pages, readPage(t, path))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return pages
}

// allPages adds those at the root to the manual.
func allPages(t *testing.T) []*page {
	t.Helper()
	return append(manual(t), readPage(t, "README.md"), readPage(t, "CHANGELOG.md"))
}

func readPage(t *testing.T, path string) *page {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, path))
	if err != nil {
		t.Fatal(err)
	}
	current, section := &block{line: 1}, ""
	p := &page{path: path, blocks: []*block{current}}
	start := func(b *block) { current, p.blocks = b, append(p.blocks, b) }
	for i, line := range strings.Split(string(text), "\n") {
		language, isFence := strings.CutPrefix(line, fence)
		if current.code && isFence {
			start(&block{line: i + 1, body: []string{line}})
			continue
		}
		current.body = append(current.body, line)
		if isFence {
			start(&block{code: true, language: language, section: section, line: i + 2})
		} else if title := heading.FindStringSubmatch(line); title != nil && !current.code {
			section = anchor(title[1])
			p.anchors = append(p.anchors, section)
		}
	}
	if current.code {
		t.Fatalf("%s:%d: the code block is never closed", path, current.line-1)
	}
	return p
}

// anchor returns the fragment that GitHub gives a heading.
func anchor(title string) string {
	return strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(title), ""), " ", "-")
}

func (p *page) String() string {
	var lines []string
	for _, b := range p.blocks {
		lines = append(lines, b.body...)
	}
	return strings.Join(lines, "\n")
}

// An example is a console block and the files that its page has shown by then.
type example struct {
	*block
	files map[string]string
}

func (p *page) examples() (examples []example) {
	files := map[string]string{}
	for _, b := range p.blocks {
		if b.language == "console" {
			examples = append(examples, example{b, maps.Clone(files)})
		} else if b.code && len(b.body) > 0 {
			if name := fileComment.FindStringSubmatch(b.body[0]); name != nil {
				files[name[1]] = strings.Join(b.body, "\n") + "\n"
			}
		}
	}
	return examples
}
