package selector

import (
	"slices"
	"strconv"
	"strings"
	"testing"
)

var zk = &Labels{
	Name: "zk-0", Namespace: "prod",
	Own:         map[string]string{"app": "zk", "cores": "8", "empty": ""},
	OfNamespace: map[string]string{"team": "data"},
}

func TestMatches(t *testing.T) {
	for want, texts := range map[bool][]string{
		true: {
			"*", "app=zk", "app in (a,b,c,d,e,f,g,h,zk,zz)", "app=web | cores>7", "app=web,cores=1 | empty",
			"empty=", "cores<9", "gone!=x", "gone notin (x,y)", "gone!~*", "!gone",
			".name~zk-*", ".namespace", "!.group", ".namespace/team=data", "!team",
		},
		false: {
			"!*", "app=zk,cores>8", "app notin (a,b,c,d,e,f,g,h,zk,zz)", "app>0", "app<0", "empty<1",
			"gone=", "gone~*", "gone<1", ".group=", ".namespace/app", "same(app)", "different(app)",
		},
	} {
		for _, text := range texts {
			s := mustParse(t, text)
			if s.Matches(zk) != want {
				t.Errorf("%s: want %t", text, want)
			}
			if n := testing.AllocsPerRun(10, func() { s.Matches(zk) }); n != 0 {
				t.Errorf("%s: %v allocations", text, n)
			}
		}
	}
}

func TestParseIntegerAgreesWithStrconv(t *testing.T) {
	for _, text := range []string{
		"", "-", "+", "0", "-0", "+7", "-+7", "007", "1_0", "0x1", "1.0", " 1", "/", ":",
		"9223372036854775807", "9223372036854775808", "-9223372036854775808", "-9223372036854775809", "18446744073709551617",
	} {
		want, err := strconv.ParseInt(text, 10, 64)
		if got, ok := parseInteger(text); ok != (err == nil) || ok && got != want {
			t.Errorf("%q: got %d, %t; want %d, %v", text, got, ok, want, err)
		}
	}
}

func TestResolve(t *testing.T) {
	const text = "same(.namespace/team),different(app) | same(app),tier=db"
	s := mustParse(t, text)
	if got, want := s.RelativeKeys(), []string{".namespace/team", "app"}; !slices.Equal(got, want) {
		t.Errorf("relative keys %q, want %q", got, want)
	}
	resolved, err := s.Resolve(zk)
	if want := ".namespace/team=data,app!=zk | app=zk,tier=db"; err != nil || resolved.String() != want {
		t.Errorf("got %s, %v; want %s", resolved, err, want)
	}
	if s.String() != text {
		t.Errorf("Resolve changed its receiver to %s", s)
	}
	for text, want := range map[string]string{
		"same(shard)":           `same(shard) needs the pod to have the label "shard"`,
		"a | different(.group)": "different(.group) needs the pod to have a group",
		"same(.namespace/env)":  `same(.namespace/env) needs the pod to have a namespace with the label "env"`,
	} {
		if _, err := mustParse(t, text).Resolve(zk); err == nil || err.Error() != want {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestNamespaces(t *testing.T) {
	for _, c := range []struct{ text, scoped string }{
		{"*", ".namespace=prod"},
		{"!*", "!*"},
		{"a | b", ".namespace=prod,a | .namespace=prod,b"},
		{"* | .namespace=dev", ".namespace=dev | .namespace=prod"},
		{".namespace,a", ".namespace,a"},
		{".namespace in (dev,prod)", ".namespace in (dev,prod)"},
		{".namespace/team=x", ".namespace/team=x"},
		{".namespace=prod,.namespace/team=x", ".namespace=prod,.namespace/team=x"},
	} {
		s := mustParse(t, c.text)
		scoped := s.InNamespace("prod")
		short := scoped.WithoutNamespace("prod")
		if scoped.String() != c.scoped || short.String() != c.text || s.String() != c.text {
			t.Errorf("%s: scoped %s, shortened %s, original now %s; want scoped %s", c.text, scoped, short, s, c.scoped)
		}
	}
}

func TestAnd(t *testing.T) {
	for _, c := range [][3]string{
		{"a | b", "c | a", "a | a,b | a,c | b,c"},
		{"*", "a", "a"},
		{"a", "!*", "!*"},
	} {
		if got := And(mustParse(t, c[0]), mustParse(t, c[1])).String(); got != c[2] {
			t.Errorf("(%s) and (%s) = %s, want %s", c[0], c[1], got, c[2])
		}
	}
}

func TestNewTerm(t *testing.T) {
	newTerm := func(key string, op Op, values ...string) string {
		term, err := NewTerm(key, op, values...)
		if err != nil {
			return "error: " + err.Error()
		}
		return term.String()
	}
	for _, c := range [][2]string{
		{newTerm("k", In, "b", "a,b|c", "b"), `k in ("a,b|c",b)`},
		{newTerm("k", NotLike, "/a/b/"), `k!~/a\/b/`},
		{newTerm("k", In), "error: the list of values for k is empty"},
		{newTerm("k", Exists, "v"), "error: k takes no values"},
		{newTerm("k", Less, "1", "2"), "error: comparing k takes one integer"},
		{newTerm("k", Like), "error: matching k takes one pattern"},
		{newTerm("k", Like, `/a\/`), "error: regular expression"},
		{newTerm("k", Like, "\xff"), "error: pattern"},
		{newTerm("a,b", Exists), "error: label key"},
		{newTerm("k", Different+1), "error: unknown operator"},
	} {
		if !strings.HasPrefix(c[0], c[1]) {
			t.Errorf("got %s, want %s", c[0], c[1])
		}
	}
}

func TestStringOfAssembledSelectorIsCanonical(t *testing.T) {
	a, b := mustParse(t, "a")[0][0], mustParse(t, "b")[0][0]
	if got := (Selector{{b}, {b, a, b}, {a, b}}).String(); got != "a,b | b" {
		t.Errorf("got %s", got)
	}
}

func TestCheckKeyRefusesBuiltIns(t *testing.T) {
	for _, key := range []string{Name, Namespace, Group, NamespacePrefix + "team"} {
		if CheckKey(key) == nil {
			t.Errorf("%s passes as a label key", key)
		}
	}
}

func BenchmarkParse(b *testing.B) {
	for b.Loop() {
		mustParse(b, "app=zk | app=kafka,tier!=test")
	}
}

func BenchmarkMatches(b *testing.B) {
	for _, text := range []string{".namespace=prod,app=zk", ".name~zk-*", ".name~/^zk-[0-9]+$/"} {
		s := mustParse(b, text)
		b.Run(text, func(b *testing.B) {
			for b.Loop() {
				s.Matches(zk)
			}
		})
	}
}
