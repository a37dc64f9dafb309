package selector

import (
	"errors"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func mustParse(tb testing.TB, text string) Selector {
	tb.Helper()
	s, err := Parse(text)
	if err != nil {
		tb.Fatalf("Parse(%q): %v", text, err)
	}
	return s
}

var canonicalForms = []struct{ text, want string }{
	{"", "*"},
	{" \t\n", "*"},
	{"*", "*"},
	{"! *", "!*"},
	{"*,a", "a"},
	{"a,!* | b", "b"},
	{"a | *", "* | a"},
	{" tier != test , app == zk|app=kafka", "app=kafka | app=zk,tier!=test"},
	{"a=1,a=1 | a in (1)", "a=1"},
	{"k in(b, a,b)", "k in (a,b)"},
	{"k notin (a)", "k!=a"},
	{"k notin (b,a)", "k notin (a,b)"},
	{"k=", `k=""`},
	{"k=,j!= | i=", `i="" | j!="",k=""`},
	{"k in ()", `k=""`},
	{"k in (a,)", `k in ("",a)`},
	{"! k", "!k"},
	{"k>+007,j<-3", "j<-3,k>7"},
	{"in in (in,notin),notin,same=same,!different", "!different,in in (in,notin),notin,same=same"},
	{"same in (a)", "same=a"},
	{"same ( same ),different(.group)", "different(.group),same(same)"},
	{"a=10.0.0.1:80,b=a/b,c=foo@1.service,d=東京,e=1+2", "a=10.0.0.1:80,b=a/b,c=foo@1.service,d=東京,e=1+2"},
	{`k="plain"`, "k=plain"},
	{`k="a, b | \"c\"\\"`, `k="a, b | \"c\"\\"`},
	{`k="\x1b[0m\u00a0"`, `k="\x1b[0m\u00a0"`},
	{`k="*"`, `k="*"`},
	{"k ~ web-*,j!~[!a-c]?", "j!~[!a-c]?,k~web-*"},
	{`k~"web-*"`, "k~web-*"},
	{`k~"a b*"`, `k~"a b*"`},
	{`k~"/usr/*"`, `k~"/usr/*"`},
	{`k~"/a/"`, `k~\/a/`},
	{`k~"!a"`, `k~"!a"`},
	{`k~/^(a|b){1,2} \/$/,j`, `j,k~/^(a|b){1,2} \/$/`},
	{`k~/\\/`, `k~/\\/`},
	{"_a:b/c/d,.namespace/team=x,.name", ".name,.namespace/team=x,_a:b/c/d"},
}

func TestCanonicalForm(t *testing.T) {
	for _, c := range canonicalForms {
		for _, text := range []string{c.text, c.want} {
			if got := mustParse(t, text).String(); got != c.want {
				t.Errorf("%s prints as %s, want %s", text, got, c.want)
			}
		}
	}
}

var mistakes = []struct {
	text   string
	column int
	want   string
}{
	{"a=1 && b=2", 5, `expected ",", "|" or the end, found "&&"; join terms that must all hold with ","`},
	{"a&&b", 2, hintAnd},
	{"a=1 AND b=2", 5, hintAnd},
	{"a=1 || b=2", 5, `found "||"; ` + hintOr},
	{"a or b", 3, hintOr},
	{"a=1 b=2", 5, `found "b"; ` + hintAnd},
	{"app: zk", 6, "write key=value"},
	{"a,(b|c)", 3, "parentheses do not group"},
	{"a=1,", 5, "expected a key, found the end"},
	{"|a", 1, `expected a key, found "|"`},
	{"a=東京,,", 6, "expected a key"},
	{"app=web-*", 9, hintGlob},
	{"app=*", 5, hintGlob},
	{"app='zk'", 5, "quote with double quotes"},
	{"app=~web", 5, "the operators are"},
	{"app~!web", 5, "the operators are"},
	{"a=b=c", 4, hintQuote},
	{"a=(b,c)", 3, "key in (a,b)"},
	{"a=b\u00a0", 4, `found "\u00a0"`},
	{"a=\xff", 3, `found "\xff"`},
	{"!a=b", 3, "only tests that a key is absent"},
	{"not a", 5, `negate with "!"`},
	{"a not in (b)", 3, `"notin"`},
	{"a in b", 6, `expected "(", found "b"`},
	{"a in (b", 8, `expected "," or ")", found the end`},
	{"a in (b c)", 9, `found "c"`},
	{"a>=3", 3, "there is no >="},
	{"a>", 3, "expected an integer, found the end"},
	{"a>1.5", 3, `integer to compare a with, found "1.5"`},
	{"a<9223372036854775808", 3, "64-bit integer"},
	{"same(a,b)", 7, "take one key"},
	{"same()", 6, "expected a key"},
	{"equal(a)", 6, "the only functions"},
	{"a*=b", 2, "a key cannot be a pattern"},
	{`"a"=b`, 1, "keys are not quoted"},
	{"a,.names=x", 3, `(did you mean ".name"?)`},
	{".namespaces/team", 1, `(did you mean ".namespace/team"?)`},
	{".namespace/", 1, "cannot be empty"},
	{"-a", 1, "must start with"},
	{"zoné=a", 1, `contains "é"`},
	{`a="b`, 3, "no closing quote"},
	{`a="\d"`, 3, "bad escape"},
	{"a~", 3, "expected a glob"},
	{"a~/usr/bin", 8, `write a slash as \/`},
	{"a~/b", 3, `no closing "/"`},
	{"a~/(b/", 3, "missing closing )"},
	{"a~/*.go/", 3, "without the slashes"},
	{"a~/\x1b/", 3, `write it as \x{1b}`},
	{"a~[b", 3, `no closing "]"`},
	{"a~[z-a]", 3, "runs backwards"},
	{"a~[[:digit:]]", 3, "named classes"},
	{`a~b\`, 3, "ends with a backslash"},
	{"a~/(" + strings.Repeat("x", 30) + "){1000}/", 3, "too complex"},
	{`a~/\pL{1000}/`, 3, "too complex"},
	{"a~/(0123456789){1000}/,b~/(0123456789){1000}/", 26, "too complex"},
}

func TestParseErrors(t *testing.T) {
	check := func(text string, column int, want string) {
		t.Helper()
		_, err := Parse(text)
		if got, ok := errors.AsType[*ParseError](err); !ok || got.Column != column || !strings.Contains(got.Message, want) {
			t.Errorf("Parse(%.60q): got %v, want column %d and %s", text, err, column, want)
		}
	}
	for _, c := range mistakes {
		check(c.text, c.column, c.want)
	}

	for _, c := range []struct {
		longest string
		column  int
	}{
		{strings.Repeat("k", maxKeyBytes), 1},
		{"k~" + strings.Repeat("v", maxPatternBytes), 3},
		{"k=" + strings.Repeat("v", maxSelectorBytes-2), maxSelectorBytes + 1},
	} {
		mustParse(t, c.longest)
		check(c.longest+"x", c.column, "the most is")
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range canonicalForms {
		f.Add(c.text, "a")
	}
	for _, c := range mistakes {
		f.Add(c.text, "web-1")
	}
	for _, c := range patternCases {
		f.Add("k~"+c.pattern, c.matches[0])
	}
	f.Fuzz(func(t *testing.T, text, value string) {
		if len(text)+len(value) > 2000 {
			t.Skip("the printed form might pass the length limit")
		}
		l := &Labels{Name: value, Own: map[string]string{"k": value, "a": value}}
		if quoted := mustParse(t, "k="+Quote(value)); !quoted.Matches(l) {
			t.Fatalf("%s does not match %q", quoted, value)
		}

		s, err := Parse(text)
		if err != nil {
			bad, ok := errors.AsType[*ParseError](err)
			if !ok || bad.Column < 1 || bad.Column > utf8.RuneCountInString(text)+1 || strings.ContainsFunc(bad.Message, unicode.IsControl) {
				t.Fatalf("bad error %q", err)
			}
			return
		}
		printed := s.String()
		again := mustParse(t, printed)
		if again.String() != printed || again.Matches(l) != s.Matches(l) || strings.ContainsFunc(printed, unicode.IsControl) {
			t.Fatalf("%q prints as %q, which reads back as %q", text, printed, again)
		}
		for _, a := range s {
			for _, term := range a {
				if p := term.pattern; p != nil && p.re != nil && p.re.MatchString(value) && !strings.HasPrefix(value, p.prefix) {
					t.Fatalf("%s matches %q, which lacks its prefix %q", term, value, p.prefix)
				}
			}
		}
	})
}
