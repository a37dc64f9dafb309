package postings

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/schedd-project/schedd/internal/selector"
)

func mustParse(tb testing.TB, format string, args ...any) selector.Selector {
	tb.Helper()
	s, err := selector.Parse(fmt.Sprintf(format, args...))
	if err != nil {
		tb.Fatal(err)
	}
	return s
}

// A generator draws labels and selectors from one small vocabulary, so that
// they often match. Its keys range from a few values to nearly one per object.
type generator struct{ *rand.Rand }

func newGenerator(seed uint64) generator { return generator{rand.New(rand.NewPCG(seed, 0))} }

var (
	ownKeys = []string{"a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "wide"}
	allKeys = append([]string{".name", ".name", ".namespace", ".namespace", ".group", ".namespace/a", ".namespace/b", "unused"}, ownKeys...)
)

func (g generator) value(key string) string {
	switch {
	case g.IntN(20) == 0:
		return ""
	case key == selector.Name || key == "wide":
		return strconv.Itoa(g.IntN(2000))
	default:
		return strconv.Itoa(g.IntN(1 + g.IntN(13)))
	}
}

func (g generator) labels() *selector.Labels {
	l := &selector.Labels{
		Name: g.value(selector.Name), Namespace: g.value(selector.Namespace), Group: g.value(selector.Group),
		Own: map[string]string{}, OfNamespace: map[string]string{},
	}
	for range g.IntN(12) {
		key := ownKeys[g.IntN(len(ownKeys))]
		l.Own[key] = g.value(key)
	}
	for _, key := range ownKeys[:g.IntN(3)] {
		l.OfNamespace[key] = g.value(key)
	}
	return l
}

func (g generator) term() string {
	forms := []string{
		"K=V", "K=V", "K=V", "K!=V", "K in (V,V,V)", "K notin (V,V)", "K", "!K", "K>0V", "K<0V",
		"K~V*", "K~1*", "K~*V", "K!~V*", "K~/^V[0-4]?$/", "K~/V/", "same(K)", "*",
	}
	key := allKeys[g.IntN(len(allKeys))]
	term := strings.Replace(forms[g.IntN(len(forms))], "K", key, 1)
	for strings.Contains(term, "V") {
		term = strings.Replace(term, "V", g.value(key), 1)
	}
	return term
}

func (g generator) selector(tb testing.TB) selector.Selector {
	tb.Helper()
	text := g.term()
	for range g.IntN(4) {
		text += []string{",", ",", "|"}[g.IntN(3)] + g.term()
	}
	return mustParse(tb, "%s", text)
}
