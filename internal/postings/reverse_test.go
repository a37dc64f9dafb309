package postings

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/schedd-project/schedd/internal/selector"
)

func TestReverseAgreesWithScan(t *testing.T) {
	// Few selectors make Match walk the keys, and many the labels.
	for seed, slots := range []int{3, 20, 400} {
		g := newGenerator(uint64(seed))
		r, selectors := NewReverse[int](), make([]selector.Selector, slots)
		for range 2000 {
			if v := g.IntN(slots); g.IntN(3) == 0 {
				r.Remove(v)
				selectors[v] = nil
			} else {
				selectors[v] = g.selector(t)
				r.Add(selectors[v], v)
			}

			l, want := g.labels(), []int{-1}
			for v, s := range selectors {
				if s.Matches(l) {
					want = append(want, v)
				}
			}
			got, _ := r.Match(l, []int{-1})
			if slices.Sort(got); !slices.Equal(got, want) {
				t.Fatalf("seed %d: %+v:\n got %v\nwant %v", seed, l, got, want)
			}
		}
		for v := range slots {
			r.Remove(v)
		}
		if len(r.entries) != 0 || len(r.byNamespace) != 0 || !r.anywhere.isEmpty() || len(r.anywhere.byKey) != 0 {
			t.Errorf("seed %d: the emptied index holds %+v and %+v", seed, r, r.anywhere)
		}
	}
}

// crowds are families of selectors, one for each %d, of which number 7 alone
// matches crowdMember.
var crowds = []struct{ name, format string }{
	{"apps", ".namespace=ns7,app=web%d,tier=web"},
	{"shared key first", ".namespace=ns7,a=b,app=web%d"},
	{"namespaces", ".namespace=ns%d,tier=web"},
	{"namespace lists", ".namespace in (ns%d,other),tier=web"},
	{"namespace labels", ".namespace/example.com/a-rather-long-key=t%d,tier=web"},
	{"regexps", ".name~/^web%d-[0-9]+$/"},
	{"globs", ".namespace=ns7,.name~web%d-*,tier=web"},
	{"keys", "key%d,tier=web"},
}

var crowdMember = &selector.Labels{
	Name: "web7-12", Namespace: "ns7",
	Own:         map[string]string{"app": "web7", "tier": "web", "a": "b", "key7": ""},
	OfNamespace: map[string]string{"example.com/a-rather-long-key": "t7"},
}

func newCrowd(tb testing.TB, format string, size int) *Reverse[int] {
	tb.Helper()
	r := NewReverse[int]()
	for i := range size {
		r.Add(mustParse(tb, format, i), i)
	}
	if got, _ := r.Match(crowdMember, nil); !slices.Equal(got, []int{7}) {
		tb.Fatalf("%s: got %v, want [7]", format, got)
	}
	return r
}

func TestMatchTestsFewOfACrowd(t *testing.T) {
	for _, c := range crowds {
		r := newCrowd(t, c.format, 1000)
		into := make([]int, 0, 1)
		// The race detector makes package regexp drop its pooled matchers.
		if n := testing.AllocsPerRun(10, func() { r.Match(crowdMember, into) }); n != 0 && c.name != "regexps" {
			t.Errorf("%s: %v allocations", c.name, n)
		}

		// With nothing left to test, Match reports every filing that it visits.
		for _, e := range r.entries {
			for _, f := range e.filings {
				f.rest = nil
			}
		}
		if visited := matches(r, crowdMember); visited > 20 {
			t.Errorf("%s: Match visits %d of 1000 selectors", c.name, visited)
		}
	}
}

func TestLongListsAreNotMultiplied(t *testing.T) {
	values := make([]string, 100)
	for i := range values {
		values[i] = fmt.Sprint("web", i)
	}
	r := NewReverse[int]()
	r.Add(mustParse(t, ".namespace in (ns7,%s),app in (%[1]s)", strings.Join(values, ",")), 1)
	if n := len(r.entries[1].filings); n > maxCopies {
		t.Errorf("filed %d times", n)
	}
	elsewhere := &selector.Labels{Namespace: "ns8", Own: crowdMember.Own}
	if matches(r, crowdMember) != 1 || matches(r, elsewhere) != 0 {
		t.Error("want a match in ns7 and none in ns8")
	}
}

func BenchmarkReverseMatch(b *testing.B) {
	for _, c := range crowds {
		for _, size := range []int{10, 40_000} {
			b.Run(fmt.Sprintf("%s/%d", c.name, size), func(b *testing.B) {
				r, into := newCrowd(b, c.format, size), make([]int, 0, 1)
				b.ReportAllocs()
				for b.Loop() {
					r.Match(crowdMember, into)
				}
			})
		}
	}
}

func matches(r *Reverse[int], l *selector.Labels) int {
	values, _ := r.Match(l, nil)
	return len(values)
}
