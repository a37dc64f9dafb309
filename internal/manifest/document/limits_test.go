package document

import (
	"strings"
	"testing"
)

func TestLimitsAreRefusedWithTheirPlace(t *testing.T) {
	filler := strings.Repeat("x", 1<<10)
	for name, c := range map[string]struct{ text, want string }{
		"a list in brackets": {
			"a: b\n---\nitems: [\n" + strings.Repeat(filler+",\n", maxPartBytes>>10) + "]\n",
			"f:2: more than 8 MiB of YAML from here on",
		},
		"one item": {
			"items:\n- a\n- b:\n" + strings.Repeat("  - "+filler+"\n", maxPartBytes>>10) + "- c\n",
			"f:3: more than 8 MiB of YAML from here on",
		},
		"JSON that was cut off": {
			"{\"items\": [\n" + strings.Repeat(`"`+filler+`",`, maxPartBytes>>10),
			"f:2: invalid JSON: the file ends before a bracket or quote is closed",
		},
		"YAML after long JSON": {
			"{\"items\": [" + strings.Repeat(`"`+filler+`",`, maxPartBytes>>10) + "1]}\n---\na: b\n",
			"f:3: this is not JSON, and JSON of more than 8 MiB cannot share a file with YAML",
		},
		"long YAML after JSON": {
			"{\"a\": 1}\n---\nitems: [\n" + strings.Repeat(filler+",\n", maxPartBytes>>10) + "]\n",
			"f:2: more than 8 MiB of YAML from here on",
		},
		"values inside an object": {
			"\n{\"a\": {\"b\": [" + strings.Repeat("1,", maxObjectValues) + "1]}}",
			"f:2: this object has more than 1000000 values",
		},
		"values of aliases": {
			"a: &a [" + strings.Repeat("1,", 1000) + "]\nb: [" + strings.Repeat("*a,", 1000) + "]\n" + strings.Repeat("#"+filler+"\n", 20),
			"f:1: this object has more than 1000000 values",
		},
	} {
		if documents, problems := readAll(c.text); len(problems) != 1 || !strings.HasPrefix(problems[0], c.want) {
			t.Errorf("%s: got %d documents and %q, want %q", name, len(documents), problems, c.want)
		}
	}
}

func TestReadingEndsAtTheLimitsOfAFile(t *testing.T) {
	for _, nearly := range []file{{objects: maxFileObjects - 2}, {values: maxFileValues - 2}} {
		var report Report
		s := report.File("f")
		s.file.objects, s.file.values = nearly.objects, nearly.values
		read := 0
		for range Read(s, []byte(strings.Repeat("a: b\n---\n", 5))) {
			read++
		}
		if problems := report.Errors().Lines(); read != 2 || len(problems) != 1 || !strings.HasPrefix(problems[0], "f:5: here the file has more than") {
			t.Errorf("read %d documents, with the errors %q", read, problems)
		}
	}
}

func TestReadingEndsAtTheLimitOfRemarks(t *testing.T) {
	report := Report{remarks: make([]entry, maxRemarks-2, maxRemarks)}
	s := report.File("f")
	for line := range 5 {
		s.Warnf(line, "odd")
	}
	if problems := report.Errors().Lines(); len(report.remarks) != maxRemarks || len(problems) != 1 || !strings.HasPrefix(problems[0], "f:1: reading stopped at") {
		t.Errorf("got %d remarks and the errors %q", len(report.remarks), problems)
	}
}

func TestAnchorsCountUntilTheyAreReplaced(t *testing.T) {
	for text, want := range map[string]int{"- &a [x]\n- &a [x]\n- &a [x]\n": 0, "- &a [x]\n- &b [x]\n- &c [x]\n": 1, "- [&a [x], *a]\n- &a [x]\n": 1} {
		c := &converter{long: true, budget: baseBudget, named: map[string]*anchor{}, anchored: maxAnchoredValues - 3}
		for p := range parts([]byte(text), inOnePart, nil) {
			c.begin(p)
			c.convert(p.roots[0], 0)
		}
		if len(c.flaws) != want || want > 0 && c.flaws[0].line != 2 {
			t.Errorf("%q has the flaws %v, want %d", text, c.flaws, want)
		}
	}
}
