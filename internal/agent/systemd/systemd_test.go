package systemd

import (
	"slices"
	"strings"
	"testing"

	"github.com/schedd-project/schedd/internal/annotation"
	"github.com/schedd-project/schedd/internal/manifest/fleet"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// The tests that need a systemd are in integration/systemd.

func TestNames(t *testing.T) {
	for _, extension := range fleet.Extensions {
		if err := checkName("a-b_c.d:e@1" + extension); err != nil {
			t.Error(err)
		}
	}
	for _, name := range []string{
		"", "web", ".service", "@1.service", "web@.service", "web.scope", "web.service.d", "web.Service", "../web.service", "a/b.service",
		"a b.service", "a\nWants=b.service", "%i.service", `a\x2d.service`, "wéb.service", strings.Repeat("a", 250) + ".service",
	} {
		if checkName(name) == nil {
			t.Errorf("%q is allowed", name)
		}
	}
}

func TestDigest(t *testing.T) {
	digest := func(format, source string, run *v1.Run) string {
		return new(Runner).Digest(&v1.PodSpec{Run: run, Annotations: map[string]string{annotation.Format: format, annotation.Source: source}})
	}
	if a := digest("fleet", "a", nil); a == "" || a == digest("fleet", "b", nil) {
		t.Errorf("a unit's digest is %q, whatever its text", a)
	}
	if digest("compose", "a", nil) != "" || digest("fleet", "a", &v1.Run{}) != "" {
		t.Error("it takes a pod that is not a unit")
	}
}

func TestOrderOfStarts(t *testing.T) {
	v := view{
		"main":  {pulls: []string{"setup", "side"}, after: []string{"setup"}},
		"setup": {after: []string{"early"}},
		"side":  {pulls: []string{"main"}, after: []string{"main"}},
		"early": {},
		"late":  {after: []string{"setup", "absent"}},
	}
	names := []string{"main", "setup", "side", "early", "late"}
	for range names {
		names = append(names[1:], names[0])
		var units []*unit
		for _, name := range names {
			units = append(units, &unit{record: record{Name: name}})
		}
		var got []string
		for _, u := range v.inOrder(units) {
			got = append(got, u.Name)
		}
		at := func(name string) int { return slices.Index(got, name) }
		// Either of these brings setup along.
		first := min(at("main"), at("side"))
		if len(got) != len(names) || at("early") > first || first > at("setup") || first > at("late") {
			t.Errorf("%q start as %q", names, got)
		}
	}
}
