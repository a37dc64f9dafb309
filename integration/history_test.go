//go:build unix

package integration

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// An answer is an acknowledged Place.
type answer struct {
	pod      string
	answered time.Time
	revision uint64
}

// A grant is a slot that a caller won. The last two fields are zero if it is kept.
type grant struct {
	answer
	node, uid string
	releasing time.Time // when Release was called
	until     uint64    // the revision of the release
}

// A history is all that the callers of a contest were told. It is judged by counting
// here, with none of the server's code.
type history struct {
	grants  []*grant
	denials []answer
}

// occupancy counts pods per node and rack.
type occupancy map[string]int

func (o occupancy) add(node string, n int) error {
	o[node] += n
	o[rackOf(node)] += n
	if o[node] > maxPerNode || o[rackOf(node)] > maxPerRack {
		return fmt.Errorf("over a limit: node %s has %d pods and its rack has %d", node, o[node], o[rackOf(node)])
	}
	return nil
}

func (h *history) check(listed []*v1.Pod) error {
	return errors.Join(h.checkByRevision(), h.checkByClock(), h.checkListed(listed))
}

// An event is a slot taken (+1), given up (-1) or denied (0), at a revision or
// a time.
type event struct {
	at        int64
	change    int
	pod, node string
}

// replay checks that no limit is exceeded, and that nobody is denied a free slot.
func replay(unit string, events []event) error {
	// A denial at a revision has seen that revision's change.
	rank := map[int]int{-1: 0, +1: 1, 0: 2}
	slices.SortFunc(events, func(a, b event) int {
		return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(rank[a.change], rank[b.change]))
	})
	counts, taken := occupancy{}, 0
	for _, e := range events {
		taken += e.change
		if e.change != 0 {
			if err := counts.add(e.node, e.change); err != nil {
				return fmt.Errorf("%s at %s %d: %w", e.pod, unit, e.at, err)
			}
		} else if taken < slots {
			return fmt.Errorf("%s at %s %d: denied with only %d of %d slots taken", e.pod, unit, e.at, taken, slots)
		}
	}
	return nil
}

// checkByRevision sees every state that the cluster went through.
func (h *history) checkByRevision() error {
	var events []event
	for _, t := range h.grants {
		events = append(events, event{int64(t.revision), +1, t.pod, t.node})
		if t.until != 0 {
			events = append(events, event{int64(t.until), -1, t.pod, t.node})
		}
	}
	for _, d := range h.denials {
		events = append(events, event{at: int64(d.revision), pod: d.pod})
	}
	return replay("revision", events)
}

// checkByClock does not trust revisions: a caller holds its slot at least from
// the answer until it calls Release.
func (h *history) checkByClock() error {
	var events []event
	for _, t := range h.grants {
		start := h.grants[0].answered
		events = append(events, event{int64(t.answered.Sub(start)), +1, t.pod, t.node})
		if !t.releasing.IsZero() {
			events = append(events, event{int64(t.releasing.Sub(start)), -1, t.pod, t.node})
		}
	}
	return replay("nanosecond", events)
}

// checkListed checks that the listed pods keep the limits, and are exactly those
// that were acknowledged and not released.
func (h *history) checkListed(listed []*v1.Pod) error {
	kept := map[string]*grant{}
	for _, t := range h.grants {
		if t.until == 0 {
			kept[t.pod] = t
		}
	}
	var errs []error
	counts := occupancy{}
	for _, pod := range listed {
		t, s := kept[pod.GetName()], pod.GetStatus()
		delete(kept, pod.GetName())
		if t == nil || t.node != s.GetNode() || t.uid != s.GetUid() {
			errs = append(errs, fmt.Errorf("%s is listed as %v, which no caller holds", pod.GetName(), s))
		} else if err := counts.add(s.GetNode(), 1); err != nil {
			errs = append(errs, fmt.Errorf("%s as listed: %w", pod.GetName(), err))
		}
	}
	for _, t := range kept {
		errs = append(errs, fmt.Errorf("%s was placed on %s at revision %d, and is lost", t.pod, t.node, t.revision))
	}
	return errors.Join(errs...)
}

func TestHistoryCheckFindsFaults(t *testing.T) {
	// holding returns grants on these nodes that all overlap, and their pods.
	holding := func(nodes ...string) (grants []*grant, listed []*v1.Pod) {
		for i, node := range nodes {
			name := fmt.Sprint("p", i)
			grants = append(grants, &grant{answer: answer{pod: name, revision: uint64(i + 1)}, node: node})
			listed = append(listed, &v1.Pod{Name: name, Status: &v1.PodStatus{Node: node}})
		}
		return grants, listed
	}
	fine, fineListed := holding("r0-n0", "r0-n0")
	fullNode, fullNodeListed := holding("r0-n0", "r0-n0", "r0-n0")
	fullRack, _ := holding("r0-n0", "r0-n0", "r0-n1", "r0-n1", "r0-n2", "r0-n2")

	for want, err := range map[string]error{
		"p2 at revision 3: over a limit": (&history{grants: fullNode}).check(fullNodeListed),
		"at nanosecond 0: over a limit":  (&history{grants: fullNode}).check(fullNodeListed),
		"p2 as listed: over a limit":     (&history{grants: fullNode}).check(fullNodeListed),
		"its rack has 6":                 (&history{grants: fullRack}).check(nil),
		"is lost":                        (&history{grants: fine}).check(fineListed[:1]),
		"which no caller holds":          (&history{grants: fine[:1]}).check(fineListed),
		"denied with only 2":             (&history{grants: fine, denials: []answer{{revision: 2}}}).check(fineListed),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if err := (&history{grants: fine}).check(fineListed); err != nil {
		t.Errorf("a sound history: %v", err)
	}
}
