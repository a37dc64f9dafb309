package fleet

import (
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/selector"
)

func TestGlobsMatchAsInFleet(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	compose := func(parts ...string) string {
		var text strings.Builder
		for range 1 + random.IntN(4) {
			text.WriteString(parts[random.IntN(len(parts))])
		}
		return text.String() + ".service"
	}
	matched := 0
	for range 3000 {
		glob := compose("a", "b", "*", "*", "?", "[", "]", "[a-b]", "[!a]", "[^a]", "[[:a]", "[[:", `\`, "!", "-", "/", ":")
		var report document.Report
		tr := translation{unit: &unit{Scope: report.File("in")}}
		pods := selector.Selector(nil)
		if term, ok := tr.globTerm(item{text: glob}); ok {
			var err error
			if pods, err = selector.Parse(selector.Alternative{term}.String()); err != nil {
				t.Fatalf("%s: %v", glob, err)
			}
		}
		if problems := report.Errors().Lines(); len(problems) > 0 {
			if !strings.Contains(problems[0], "runs backwards") {
				t.Errorf("%s: %s", glob, problems)
			}
			continue
		}
		for range 20 {
			name := compose("a", "b", "c", ":", "-")
			want, _ := path.Match(glob, name)
			if got := pods.Matches(&selector.Labels{Group: name}); got != want {
				t.Fatalf("%s became %s, which on %s gives %t", glob, pods, name, got)
			}
			if want {
				matched++
			}
		}
	}
	if matched < 1000 {
		t.Errorf("only %d names matched", matched)
	}
}

func TestInstances(t *testing.T) {
	for flags, want := range map[string][]string{
		"3":                {"1", "2", "3"},
		"blue":             {"blue"},
		"8080,":            {"8080"},
		"8080,8081":        {"8080", "8081"},
		"5 web=a,b":        {"a", "b"},
		"web@.service=1 4": {"1"},
		"db=2":             nil,
	} {
		var in Instances
		for flag := range strings.FieldsSeq(flags) {
			if err := in.Set(flag); err != nil {
				t.Fatalf("%s: %v", flag, err)
			}
		}
		if got := in.of("web@.service"); !slices.Equal(got, want) {
			t.Errorf("%s gives %q, want %q", flags, got, want)
		}
	}
	for _, flag := range []string{"", "0", "-1", "1.5", "1..3", "1-3", "{1..3}", "8080", "10001", "99999999999999999999", "a,a", "a,,b", "a/b", "=3", "web=", "db=1"} {
		in := Instances{map[string][]string{"db": {"1"}}}
		if err := in.Set(flag); err == nil {
			t.Errorf("%q is accepted", flag)
		}
	}
}
