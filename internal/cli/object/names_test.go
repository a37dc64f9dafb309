package object

import (
	"testing"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestCompareNames(t *testing.T) {
	ordered := []string{"", "9", "10", "n", "n-1", "n01", "n1", "n1-2", "n1-10", "n1a", "n2", "n10", "n19", "n100", "n100a", "n99999999999999999999", "na"}
	for i, a := range ordered {
		for j, b := range ordered {
			if got := CompareNames(a, b); (got < 0) != (i < j) || (got == 0) != (i == j) {
				t.Errorf("compareNames(%q, %q) = %d", a, b, got)
			}
		}
	}
}

func TestANameReadsBackAsThePodThatItSpells(t *testing.T) {
	for _, c := range []struct{ scope, namespace, want string }{
		{"", "default", "web"}, {"", "team", "team/web"}, {"team", "team", "web"}, {"team", "default", "default/web"},
	} {
		scope, pod := &Scope{c.scope}, &v1.Pod{Namespace: c.namespace, Name: "web"}
		if name := scope.Name(pod); name != c.want || KeyOf(scope.PodRef(name)) != KeyOf(pod) {
			t.Errorf("with -n %q, %v is spelled %q and read as %v; want %q", c.scope, pod, name, scope.PodRef(name), c.want)
		}
	}
}
