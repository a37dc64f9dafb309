package document

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

func readAll(text string) (documents []*Node, problems []string) {
	var report Report
	for n := range Read(report.File("f"), []byte(text)) {
		documents = append(documents, n)
	}
	return documents, report.Errors().Lines()
}

// FuzzRead checks the package's promises about any file: no duplicate keys, and
// a tree that can be walked in time linear in the file's size.
func FuzzRead(f *testing.F) {
	bomb := "- &a0 [x, x]\n"
	for i := range 40 {
		bomb += fmt.Sprintf("- &a%d [*a%d, *a%d]\n", i+1, i, i)
	}
	for _, seed := range []string{
		bomb, "a: &a {b: 1}\nc: {<<: [*a, {d: 2}], b: 3}\n---\n- *a\n", "&a [*a]", "a: 1\na: 2", "a: ! b", "a: |\n  b\r\n? [c]\n: d",
		`{"a": [1, null]} # b` + "\n---\n[true]", "\xff\xfea\x00:\x00 \x00b\x00", "{{ .Values }}", "a:\n\t- b",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		// UTF-16 grows by half as UTF-8.
		left := (baseBudget + budgetPerByte*2*len(text)) / nodeWeight
		var walk func(n *Node)
		walk = func(n *Node) {
			if left--; left < 0 {
				t.Fatal("the tree is beyond its budget")
			}
			if n.Line < 1 || n.Line > len(text)+1 || !utf8.ValidString(n.Text) {
				t.Fatalf("a node has line %d and text %q", n.Line, n.Text)
			}
			for _, item := range n.Items {
				walk(item)
			}
			keys := map[string]bool{}
			for _, field := range n.Fields {
				if keys[field.Key] {
					t.Fatalf("the key %q is there twice", field.Key)
				}
				keys[field.Key] = true
				walk(field.Value)
			}
		}
		documents, _ := readAll(text)
		for _, n := range documents {
			walk(n)
		}
	})
}

// FuzzJSON checks that JSON means here what it means to encoding/json.
func FuzzJSON(f *testing.F) {
	for _, seed := range []string{
		`{"a": [1.10, -0, 1e400, true, null, {}], "<<": {"b": "no"}}`, `"\ud83d\ude00\/\u0000"`, "\t[\r\n]", `{"a": 1, "a": 2}`,
		"1,", ",1", "1 2", `{"a" 1}`, `{"a": 1,}`, `{"a": 1 "b": 2}`, "{1: 2}", `{"a":}`, "01", "nul", `"\x"`, "\"\t\"", `"\`, "{", `1"a"`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		text := "[" + value + "]"
		var want any
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		if !utf8.ValidString(text) || !json.Valid([]byte(text)) || decoder.Decode(&want) != nil {
			p := &jsonParser{text: []byte(text), flaws: map[int][]*flaw{}}
			if p.value(0, 0) == nil && !json.Valid(p.text[:p.at]) {
				t.Error("this is taken for JSON")
			}
			return
		}
		documents, problems := readAll(text)
		for _, problem := range problems {
			if !strings.Contains(problem, "duplicate key") && !strings.Contains(problem, "nested more than") {
				t.Errorf("sound JSON is refused: %s", problem)
			}
		}
		if len(problems) == 0 && (len(documents) != 1 || !reflect.DeepEqual(asJSON(documents[0]), want)) {
			t.Errorf("got %v, want %v", documents, want)
		}
	})
}

func asJSON(n *Node) any {
	switch {
	case n.Kind == Null:
		return nil
	case n.Kind == List:
		items := []any{}
		for _, item := range n.Items {
			items = append(items, asJSON(item))
		}
		return items
	case n.Kind == Map:
		fields := map[string]any{}
		for _, field := range n.Fields {
			fields[field.Key] = asJSON(field.Value)
		}
		return fields
	case n.Quoted:
		return n.Text
	case n.Text == "true" || n.Text == "false":
		return n.Text == "true"
	}
	return json.Number(n.Text)
}
