package selector

import (
	"math/rand/v2"
	"path"
	"regexp"
	"strings"
	"testing"
)

var patternCases = []struct {
	pattern, prefix string
	matches, misses []string
}{
	{"web", "web", []string{"web"}, []string{"web1", "aweb", "Web"}},
	{"web-*", "web-", []string{"web-", "web-a/b"}, []string{"web", "xweb-1"}},
	{"*", "", []string{"", "a"}, nil},
	{"a*b*a", "a", []string{"aba", "abba", "a-b-a"}, []string{"a", "aa", "ab"}},
	{"a.?", "a.", []string{"a.b", "a.é", "a./"}, []string{"a.", "axb", "a.bc"}},
	{"r[0-9x]*", "r", []string{"r1", "rx/y"}, []string{"r", "r-"}},
	{"[!a-c]", "", []string{"d"}, []string{"b", ""}},
	{"[]-]", "", []string{"]", "-"}, []string{"a"}},
	{`a\*`, "a*", []string{"a*"}, []string{"ab"}},
	{`"/a/"`, "/a/", []string{"/a/"}, []string{"a"}},
	{`""`, "", []string{""}, []string{"a"}},
	{"/web/", "", []string{"web", "a-web-1"}, []string{"we"}},
	{"//", "", []string{"", "a"}, nil},
	{"/^web-[0-9]+$/", "web-", []string{"web-12"}, []string{"web-", "web-1a"}},
	{"/^webs?/", "web", []string{"web", "webs"}, []string{"we"}},
	{"/^(web)-(a|bc)/", "web-", []string{"web-a", "web-bc"}, []string{"web-b"}},
	{"/^web|db/", "", []string{"web", "mydb"}, []string{"myweb"}},
	{"/(?i)^1-web/", "1-", []string{"1-WEB"}, []string{"1-db"}},
	{"/^[Ww]eb/", "", []string{"web", "Web"}, []string{"WEB"}},
	{"/(?m)^web/", "", []string{"a\nweb"}, []string{"aweb"}},
	{`/^a\x{fffd}/`, "a", []string{"a\xff"}, []string{"ab"}},
	{`/^a\/b,c/`, "a/b,c", []string{"a/b,c"}, []string{`a\/b,c`}},
	{`/^\Qa\/.\E/`, "a/.", []string{"a/."}, []string{"a/b"}},
}

func TestPatterns(t *testing.T) {
	for _, c := range patternCases {
		like, unlike := mustParse(t, "k~"+c.pattern)[0][0], mustParse(t, "k!~"+c.pattern)[0][0]
		if like.Prefix() != c.prefix || unlike.Prefix() != "" {
			t.Errorf("%s: prefix %q and, negated, %q; want %q and none", like, like.Prefix(), unlike.Prefix(), c.prefix)
		}
		for want, values := range map[bool][]string{true: c.matches, false: c.misses} {
			for _, value := range values {
				if like.MatchesValue(value) != want || unlike.MatchesValue(value) == want {
					t.Errorf("%s on %q: want %t, and the opposite when negated", like, value, want)
				}
			}
		}
	}
}

// compose joins up to most random pieces.
func compose(rng *rand.Rand, most int, pieces ...string) string {
	var text strings.Builder
	for range rng.IntN(most + 1) {
		text.WriteString(pieces[rng.IntN(len(pieces))])
	}
	return text.String()
}

func TestGlobsAgreeWithPathMatch(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		glob := compose(rng, 5, "a", "b", ".", "*", "*", "?", "[a-b]", "[^a]", `\*`)
		term, err := NewTerm("k", Like, glob)
		if err != nil {
			t.Fatal(err)
		}
		for range 20 {
			value := compose(rng, 5, "a", "b", ".", "*")
			if want, err := path.Match(glob, value); err != nil || term.MatchesValue(value) != want {
				t.Fatalf("%s on %q: want %t (%v)", term, value, want, err)
			}
		}
	}
}

// A term rejects values that lack its prefix, so an unsound prefix shows as a
// disagreement.
func TestRegexpsAgreeWithRegexp(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for range 5000 {
		source := compose(rng, 1, "^") + compose(rng, 6, "a", "b", "/", "^", "$", "|", "*", "?", "{0}", "(", ")", "(ab)", "(?i)", "[aA]")
		re, wantErr := regexp.Compile(source)
		term, err := NewTerm("k", Like, "/"+source+"/")
		if (err == nil) != (wantErr == nil) {
			t.Fatalf("%s: got %v, want %v", source, err, wantErr)
		}
		if err != nil {
			continue
		}
		reread := mustParse(t, term.String())[0][0]
		for range 20 {
			value := compose(rng, 4, "a", "b", "A", "/")
			if want := re.MatchString(value); term.MatchesValue(value) != want || reread.MatchesValue(value) != want {
				t.Fatalf("%s on %q: want %t", term, value, want)
			}
		}
	}
}
