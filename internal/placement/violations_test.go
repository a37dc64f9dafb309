package placement

import "testing"

func TestEachStrictnessAddsRules(t *testing.T) {
	for _, test := range []struct {
		node, spec string
		from       Strictness
	}{
		{"n", "nodes: ssd", Invariants},
		{"n", oneCPU, Invariants},
		{"n t:NoExecute", "", Invariants},
		{"n", "affinities: [{pods: app=db}]", WithAffinities},
		{"n lost", "", WhilePlaced},
		{"n cordoned", "", Admission},
		{"n", "gates: [wait]", Admission},
	} {
		c := newCluster(t, test.node)
		p := c.put(newPod("p", test.spec), "n")
		for strictness := range Admission + 1 {
			if got := c.Scheduler.Violations(p, strictness) != nil; got != (strictness >= test.from) {
				t.Errorf("%q on %q, at strictness %d: violates is %t", test.spec, test.node, strictness, got)
			}
		}
	}
}

func TestAskingForMoreOfWhatIsShortIsWorse(t *testing.T) {
	c := newCluster(t, "n cpu=1")
	asking := func(cpu string) Violations {
		return c.Scheduler.Violations(c.put(newPod("p", `requests: {cpu: "`+cpu+`"}`), "n"), Invariants)
	}
	expect(t, "more", asking("3").WorseThan(asking("2")), true)
	expect(t, "less", asking("2").WorseThan(asking("3")), false)
}

func TestDependentsShowWhatAMoveBreaks(t *testing.T) {
	c := newCluster(t, "n1", "n2")
	p := c.put(newPod("db", db), "n1")
	web := c.put(newPod("web", "affinities: [{pods: app=db}]"), "n1")
	before := c.Scheduler.Dependents(p, false)
	after := c.Scheduler.Dependents(c.put(p, "n2"), false)
	expect(t, "newly violated", names(after.NewlyViolated(before)), "web")
	expect(t, "its affinity", c.Scheduler.Evaluate(web).BreaksAffinityOrSpread, true)
	expect(t, "its invariants", c.Scheduler.Evaluate(web).BreaksInvariant, false)
}
