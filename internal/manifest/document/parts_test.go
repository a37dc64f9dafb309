package document

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// outline returns all that is in the documents of a file, a line for each value and flaw,
// and how many lists were left packed.
func outline(text string, part int) (lines []string, long int) {
	var report Report
	s := report.File("f")
	var walk func(n *Node, indent string)
	walk = func(n *Node, indent string) {
		line := n.Line
		if n.Kind == Null && n.Text == "" {
			line = 0 // the library may give it that of whatever follows
		}
		lines = append(lines, fmt.Sprintf("%s%d: %d %t %t %s %q", indent, line, n.Kind, n.Quoted, n.Inline, n.Tag, n.Text))
		if n.long != nil {
			long++
		}
		for item := range s.Items(n) {
			walk(item, indent+" ")
		}
		for _, f := range n.Fields {
			lines = append(lines, fmt.Sprintf("%s %d: %q", indent, f.Line, f.Key))
			walk(f.Value, indent+"  ")
		}
	}
	data, _ := Text(s, []byte(text))
	for n, flaws := range parse(data, part) {
		if n == nil {
			// The library looks ahead, so it may or may not have finished the document before.
			return []string{fmt.Sprintf("unreadable from %d: %s", flaws[0].line, flaws[0].message)}, long
		}
		slices.SortStableFunc(flaws, func(a, b *flaw) int { return a.line - b.line }) // as a report does
		for _, f := range flaws {
			if len(flaws) == 1 || !strings.HasPrefix(f.message, "<<") { // which is told only if it is found first
				lines = append(lines, fmt.Sprintf("flaw on %d: %s", f.line, f.message))
			}
		}
		if len(flaws) == 0 {
			walk(n, "")
		}
	}
	return lines, long
}

const inOnePart = math.MaxInt

// divisible files have a list that can be read in parts.
var divisible = []string{
	"apiVersion: v1\nitems:\n- a: 1\n  b:\n  - 2\n  - 3\n- c: 4\n-\n- - 5\n  - 6\nkind: List\nmetadata: {}\n",
	"# one\nkind: List\r\nitems: # two\r\n\r\n  # three\r\n  - a\r\n# four\r\n  - {b: 1,\r\n    c: 2}\r\n  -\r\n    d: ~\r\n",
	"- a\n- b\n---\n  - c\n  - d\n...\n---\ne: f\n--- g\n---\n",
	"nodes:\n- a\n- b\npods:\n  - c\n  - d\nrevision: 7\n",
	"items:\n- a: |+\n    - b\n    ---\n\n- >\n  c\n  - d\n- e\n  - f\n- |\n- g\n",
	"x-a: &a {b: 1}\nitems:\n- *a\n- &c {<<: *a, d: &a 2}\n- [*a, *c, '*e']\n- &a [&a 3]\n- *a\n<<: *c\n---\n- *c\n- *a\n",
	"items:\n- a\n- \"b\n- c\n- d\"\n- e\n- f\n- g\n- h\n- i\n- j\n- k\n- l\n- m\n- n\n",
	"items:\n- \"a\u2028b\u0085c\"\n- d\n- ! e\n- f\n- !g h\n",
	"items:\n- a\n- b\n- c\nkind: List\nitems:\n- d\n- e\n",
	"items:\n- a\n- b\n- {c: 1, c: 2}\n- &d [*d]\n",
	"services: {}\ninclude:\n- !reset a\n- !override [b]\n- c\n",
	"x-a: !override []\ninclude:\n- a\n- !reset b\n- c\nservices: {}\n",
	"x-a: !override []\ninclude:\n- a\n- !reset b\n- c\n",
	`{"items": [{"a": [1, null]},` + "\n" + `"b"], "kind": "List"}` + "\n[[[true],\n2], 3]",
}

// odd files have lines that only look like the start of an item or a document, or a fault after a cut.
var odd = []string{
	"items: &a\n- b\n- c\nd: *a\n", "<<:\n- {a: 1}\n- {b: 2}\n", "a: \"b\n- c\n- d\n\"\n", "a: [\n- b,\n- c]\n", "- a\n- [b,\n- c]\n", "a: !!seq\n- b\n- c\n", "&a\nb:\n- c\n- d\n",
	"  a:\n  - b\n  - c\n", "? a\n: - b\n  - c\n  - d\n", "?\n- a\n- b\n", "a: |\n  - b\n  - c\n", "a:\n  b\n  - c\n  - d\n",
	"a: 1\n...\n%TAG !e! tag:yaml.org,2002:\n---\n- !e!str b\n- !e!str c\n", "%YAML 1.1\n---\n- a\n- b\n",
	"a\n%b\n---\nc\n", "a: \"b\n%c\"\n%YAML 1.1\n# d\n%TAG !e! tag:yaml.org,2002:\n---\n- !e!str f\n- !e!str g\n---\n- h\n- i\n",
	"items:\n- a\n- b\n- c: d: e\n- f\n", "items:\n- a\n- b\n- *c\n", "items:\n- a\n- b\n- \"c\n- d\n", "items:\n- a\n- b\n-\tc:\n\td\n",
	"items:\n  - a\n  - b\n - c\n", "a: 1\n---\nb: 2\n---\nc: {{ d }} e\n", `{"a": 1} # b` + "\n---\nc: d\n---\ne: f\n", `{"a": [1,` + "\n2\n",
}

func TestPartsReadAsTheWholeDoes(t *testing.T) {
	for i, text := range append(divisible, odd...) {
		want, _ := outline(text, inOnePart)
		for part := 1; part < len(text); part++ {
			got, long := outline(text, part)
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("%q in parts of %d (-whole +parts):\n%s", text, part, diff)
				break
			}
			if part == 1 && i < len(divisible) && long == 0 && !strings.HasPrefix(got[0], "flaw") {
				t.Errorf("%q was not read in parts", text)
			}
		}
	}
}

func FuzzParts(f *testing.F) {
	for _, text := range append(divisible, odd...) {
		f.Add(text, uint8(0))
	}
	f.Fuzz(func(t *testing.T, text string, part uint8) { checkParts(t, text, 1+int(part)) })
}

func TestMixedLinesReadInPartsAsTheWholeDoes(t *testing.T) {
	texts := slices.Concat(divisible, odd)
	lines := slices.Collect(strings.Lines(strings.Join(texts, "")))
	dice := rand.New(rand.NewPCG(1, 1))
	for range 1000 {
		mixed := slices.Collect(strings.Lines(texts[dice.IntN(len(texts))]))
		for range 1 + dice.IntN(3) {
			at := dice.IntN(len(mixed))
			mixed = slices.Replace(mixed, at, at+dice.IntN(2), "  "[:dice.IntN(3)/2*2]+lines[dice.IntN(len(lines))])
		}
		checkParts(t, strings.Join(mixed, ""), 1+dice.IntN(12))
	}
}

func checkParts(t *testing.T, text string, part int) {
	t.Helper()
	want, _ := outline(text, inOnePart)
	got, _ := outline(text, part)
	refused := func(lines []string) bool { return len(lines) > 0 && strings.HasPrefix(lines[0], "unreadable") }
	switch {
	case slices.Equal(want, got):
	case refused(want) && refused(got): // of several faults, they may name different ones
	default:
		t.Fatalf("%q in parts of %d (-whole +parts):\n%s", text, part, cmp.Diff(want, got))
	}
}

func TestPackedTreeIsTheSame(t *testing.T) {
	for _, text := range divisible {
		documents, _ := readAll(text)
		for _, n := range documents {
			for _, n := range append([]*Node{n}, n.ItemsOf("items")...) {
				if diff := cmp.Diff(n, Pack(n).Unpack(), cmp.FilterPath(isUnexported, cmp.Ignore()), cmp.FilterValues(bothEmpty, cmp.Ignore())); diff != "" {
					t.Errorf("%q (-packed +unpacked):\n%s", text, diff)
				}
			}
		}
	}
}

func TestStreamIsCutBetweenItsDocuments(t *testing.T) {
	for _, document := range []string{"---\na: &a\n" + strings.Repeat("- b\n", 20), "%YAML 1.1\n# a\n---\nb: c\n...\n", "%YAML 1.1\n---\nb: c\n"} {
		for size := 1; size < 3*len(document); size++ {
			for p := range parts([]byte(strings.Repeat(document, 8)), size, nil) {
				if most := size/len(document) + 2; p.failure != nil || len(p.roots) > most {
					t.Fatalf("%q in parts of %d: one has %d documents, want at most %d and no failure", document, size, len(p.roots), most)
				}
			}
		}
	}
}

func TestPackingDoesNotWriteAliasesOut(t *testing.T) {
	anchors := "a: &a {b: [" + strings.Repeat("c,", 1000) + "]}\nd: &d [*a]\n"
	for _, item := range []string{"- {e: *a}\n", "- {<<: *a}\n", "- {<<: *d}\n"} {
		text := anchors + "items:\n" + strings.Repeat(item, 50)
		for n := range parse([]byte(text), 1) {
			list := n.Get("items")
			size := len(list.long.data)
			for item := range new(Report).File("f").Items(list) {
				size += len(Pack(item).data)
			}
			if size > len(text) {
				t.Errorf("a list of %q and its items take %d bytes, for a file of %d", item, size, len(text))
			}
		}
	}
}

func isUnexported(p cmp.Path) bool {
	return slices.Contains([]string{".packed", ".long", ".shared"}, p.Last().String())
}

func bothEmpty(a, b []Field) bool { return len(a)+len(b) == 0 }
