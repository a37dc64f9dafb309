package placement

import (
	"slices"
	"strconv"

	"github.com/schedd-project/schedd/internal/selector"
)

// A Warrant says whom a pending pod may evict, or the pods of a gang: those whom each of them may.
// It is valid as long as a VictimFinder is.
type Warrant struct {
	// Below is the priority that victims must be under. The caller may lower it.
	Below int32

	scope victimScope
	// own is the preemptor's cohort, which it would only make wait.
	own     cohortKey
	cohorts appraiser
	// overrun is a quota that the pods would pass, if any. home then selects their namespaces.
	overrun *Overrun
	home    selector.Selector
}

// AllPreempt reports whether a gang of some pods evicts others if it fits nowhere.
func AllPreempt(pods []*Pod) bool {
	return !slices.ContainsFunc(pods, func(p *Pod) bool { return !p.Preempts() })
}

// WarrantOf returns the warrant of a preemptor, or of all the pods of a gang.
func (s *Scheduler) WarrantOf(pods ...*Pod) *Warrant {
	first := pods[0]
	w := &Warrant{Below: first.Spec.Priority(), scope: s.pods.victimScopeOf(first), own: s.pods.cohorts.keyOf(first)}
	w.cohorts.scope = &w.scope
	seen := map[string]bool{w.scope.victims: true}
	for i, p := range pods[1:] {
		if p.template == pods[i].template {
			continue
		}
		other := s.pods.victimScopeOf(p)
		w.Below, w.scope.takesSticky = min(w.Below, p.Spec.Priority()), w.scope.takesSticky && other.takesSticky
		if s.work.addVisits(visitsPerChange); !seen[other.victims] {
			seen[other.victims] = true
			w.scope.narrow(other.selector)
		}
	}
	s.confine(w, pods)
	return w
}

// PriorityOf returns the highest priority that evicting a placed pod would take. It is above
// every warrant if the pod is spared.
func (w *Warrant) PriorityOf(p *Pod) int32 {
	switch whole := w.cohorts.of(p); {
	case w.own != (cohortKey{}) && w.scope.pods.cohorts.keyOf(p) == w.own:
		return spared
	case whole != nil:
		return whole.priority
	default:
		return w.scope.priorityOf(p)
	}
}

// Weight returns how many pods go if a placed one is evicted.
func (w *Warrant) Weight(p *Pod) int {
	if whole := w.cohorts.of(p); whole != nil {
		return len(whole.pods)
	}
	return 1
}

// Units sorts placed pods into what is evicted as one: a pod alone, or its whole cohort, of which
// they need not be all. The units are in the order of their first pods, and must not be changed.
func (w *Warrant) Units(pods []*Pod) (units [][]*Pod) {
	var seen map[*appraisal]bool
	for i, p := range pods {
		switch whole := w.cohorts.of(p); {
		case whole == nil:
			units = append(units, pods[i:i+1:i+1])
		case !seen[whole]:
			if !whole.sorted {
				slices.SortFunc(whole.pods, ComparePods)
			}
			if whole.sorted = true; seen == nil {
				seen = map[*appraisal]bool{}
			}
			seen[whole], units = true, append(units, whole.pods)
		}
	}
	return units
}

// A victimScope is the pods that a preemptor may evict if their priority is lower.
type victimScope struct {
	victimScopeKey
	pods     *PodIndex
	selector selector.Selector
	anyPod   bool // the selector picks all
	// also has the selectors that must pick them too. Multiplied out, they could be huge.
	also []selector.Selector
}

type victimScopeKey struct {
	victims string
	// takesSticky says that sticky pods are in it. They can wait for their node to have room
	// again, but are made to only if a victims selector picks them.
	takesSticky bool
}

func (x *PodIndex) victimScopeOf(p *Pod) victimScope {
	s := victimScope{pods: x, selector: p.Spec.Victims(p.Namespace)}
	if s.anyPod = s.selector == nil; s.anyPod {
		s.selector = selector.Everything()
	}
	s.victimScopeKey = victimScopeKey{s.selector.String(), p.Spec.LimitsVictims() && !x.catalog.AtFirstLevel()}
	return s
}

// narrow leaves out the pods that a selector does not pick.
func (s *victimScope) narrow(pods selector.Selector) {
	if s.anyPod {
		s.selector, s.anyPod, s.victims = pods, false, pods.String()
	} else {
		s.also, s.victims = append(s.also, pods), s.victims+strconv.Quote(pods.String())
	}
}

// has leaves out the pods that an eviction would part from their data.
func (s *victimScope) has(p *Pod) bool {
	for _, pods := range s.also {
		if !s.pods.Matches(pods, p) {
			return false
		}
	}
	return (s.anyPod || s.pods.Matches(s.selector, p)) && (p.Group != "" && s.takesSticky || !s.pods.hasData(p))
}

// priorityOf returns a pod's own priority, or spared.
func (s *victimScope) priorityOf(p *Pod) int32 {
	if !s.has(p) {
		return spared
	}
	return p.Spec.Priority()
}

// victimCensus returns the census of all that may be evicted for their room.
func (x *indexer) victimCensus(w *Warrant) *census {
	return x.censusOf(x.pods.filter(w.scope.selector), w.scope)
}
