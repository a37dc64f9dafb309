package selector

import (
	"math/rand/v2"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"
)

func TestKubernetesSelectorsMeanTheSame(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	pick := func(from ...string) string { return from[rng.IntN(len(from))] }
	keys := []string{"a", "in", "notin", "same", "different", "example.com/b"}
	values := []string{"", "a", "in", "notin", "same", "1", "02", "3", "x_y.z-0"}
	space := func() string { return pick("", "", " ", "\t\n") }
	term := func() string {
		switch key := space() + pick(keys...) + space(); rng.IntN(4) {
		case 0:
			return pick("", "!") + key
		case 1:
			return key + pick("=", "==", "!=", ">", "<") + space() + pick(values...)
		case 2:
			return key + pick(" in", " notin") + space() + "(" + compose(rng, 5, append(values, ",", ",", ",", ", ", " ")...) + ")"
		default:
			return compose(rng, 5, "a", "1", "in", "notin", "same", " ", " ", "!", "=", ">", "(", ")", ",")
		}
	}

	compared, matched := 0, 0
	for range 10_000 {
		terms := make([]string, 1+rng.IntN(2))
		for i := range terms {
			terms[i] = term()
		}
		text := strings.Join(terms, ",")
		theirs, err := labels.Parse(text)
		if err != nil {
			continue
		}
		ours := mustParse(t, text)
		for range 10 {
			own := map[string]string{}
			for range 6 {
				own[pick(keys...)] = pick(values...)
			}
			want := theirs.Matches(labels.Set(own))
			if ours.Matches(&Labels{Own: own}) != want {
				t.Fatalf("%q, read as %s, on %q: Kubernetes says %t", text, ours, own, want)
			}
			if compared++; want {
				matched++
			}
		}
	}
	if matched < 5000 || compared-matched < 5000 {
		t.Errorf("%d of %d comparisons matched: too few of one outcome to show agreement", matched, compared)
	}
}
