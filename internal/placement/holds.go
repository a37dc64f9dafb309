package placement

import (
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Holds reports whether a placed pod's node would admit it with itself removed,
// going by what is meant to stay true: node selectors, NoExecute taints,
// capacity, and hard conflicts and limits.
func (s *State) Holds(p *Pod) (holds bool) {
	s.judgeInPlace(p, func(d *decision, node bitset.Set) {
		for i := range d.checks {
			d.refuse(&d.checks[i], node)
		}
		d.keepThoseThatFit(node)
		holds = !node.Empty()
	})
	return holds
}

// Breaches describes why a placed pod does not hold.
func (s *State) Breaches(p *Pod) (causes []*v1.Cause) {
	s.judgeInPlace(p, func(d *decision, node bitset.Set) {
		refusals, _ := d.judge(node)
		for _, r := range refusals {
			causes = append(causes, r.Cause)
		}
	})
	return causes
}

func (s *State) judgeInPlace(p *Pod, judge func(d *decision, node bitset.Set)) {
	var node bitset.Set
	node.Put(p.host.slot, true)
	s.withLifted(p, func() {
		d := s.decide(p)
		d.checks = slices.DeleteFunc(d.checks, func(c check) bool {
			return c.taint != nil && c.taint.effect != v1.Taint_NoExecute || c.boundRule != nil && !c.caps()
		})
		judge(d, node)
	})
}
