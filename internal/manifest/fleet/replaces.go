package fleet

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// globalLabel marks a Global unit, which fleet has no way to move.
const globalLabel = "fleet.schedd/global"

// replacesLabel marks the units that have a glob in Replaces. A glob can have
// characters that a key cannot.
func replacesLabel(glob string) string {
	sum := sha256.Sum256([]byte(glob))
	return fmt.Sprintf("fleet.schedd/replaces-%x", sum[:4])
}

// linkReplacements translates Replaces into a conflict with the replaced units, and
// the right to evict them.
func linkReplacements(all []*translation) {
	var groups []*v1.Group
	var wildcards []string
	for _, t := range all {
		groups = append(groups, t.group)
		for _, it := range t.items(replaces) {
			if isGlob(it.text) {
				wildcards = append(wildcards, it.text)
			}
		}
	}
	slices.Sort(wildcards)
	wildcards = slices.Compact(wildcards)
	for _, t := range all {
		if len(t.options[replaces]) > 0 {
			t.addReplaces(wildcards)
		}
	}
	for _, ring := range rank(groups, nil) {
		t := all[ring.replacer]
		t.Warnf(t.options[replaces][0].line, "Replaces: %s leads back to %s, which fleet does not allow, so this unit does not evict it; remove the option from one",
			all[ring.replaced].name, t.name)
	}
}

// addReplaces spares the units that replace this one, since fleet ignores both
// options then. They are known by their labels, even if they are applied later.
func (t *translation) addReplaces(wildcards []string) {
	spared := selector.Alternative{{Key: globalLabel, Op: selector.NotExists}}
	for _, glob := range append([]string{string(t.name)}, wildcards...) {
		if matches, _ := path.Match(glob, string(t.name)); matches {
			spared = append(spared, selector.Term{Key: replacesLabel(glob), Op: selector.NotExists})
		}
	}
	for _, it := range t.items(replaces) {
		if units, ok := t.globTerms(it); ok {
			t.spec.Labels[replacesLabel(it.text)] = ""
			t.addConflict(it, slices.Concat(units, spared))
		}
	}
	// A unit with Replaces has no other conflicts.
	var victims []string
	for _, c := range t.spec.GetConflicts() {
		victims = append(victims, c.GetPods())
	}
	if len(victims) > 0 {
		t.spec.Preempt, t.spec.Victims = true, strings.Join(victims, " | ")
		t.origin.Mark("spec.victims", t.options[replaces][0].line)
	}
}

// Replaces reports whether a group is a unit that replaces others.
func Replaces(g *v1.Group) bool {
	return g.GetAnnotations()[document.KindAnnotation] == kind && g.GetSpec().GetVictims() != ""
}

// Outrank raises the priority of each given unit above that of the units that it
// replaces, given or stored. Only a higher priority evicts, and a unit's file cannot
// say how many came before it. A stored unit keeps its rank when those are deleted,
// so that applying it again, or repeating the request, asks for the same.
func Outrank(given, stored []*v1.Group) {
	type unit struct{ namespace, name, victims string }
	unitOf := func(g *v1.Group) unit {
		return unit{cmp.Or(g.GetNamespace(), "default"), g.GetName(), g.GetSpec().GetVictims()}
	}
	ranks := map[unit]int32{}
	for _, g := range stored {
		ranks[unitOf(g)] = g.GetSpec().GetPriority()
	}
	for _, g := range given {
		if Replaces(g) {
			g.Spec.Priority = max(g.GetSpec().GetPriority(), ranks[unitOf(g)])
		}
	}
	rank(given, stored)
}

// A replacement holds the indexes of two groups.
type replacement struct{ replacer, replaced int }

// rank raises the priorities, and returns one replacement of each ring, which has no order.
func rank(given, stored []*v1.Group) (rings []replacement) {
	var all []*v1.Group
	var pods []selector.Labels
	known := map[[2]string]bool{}
	for i, g := range slices.Concat(given, stored) {
		pod := selector.Labels{Namespace: cmp.Or(g.GetNamespace(), "default"), Group: g.GetName(), Own: g.GetSpec().GetLabels()}
		if key := [2]string{pod.Namespace, pod.Group}; i < len(given) || !known[key] {
			known[key], all, pods = true, append(all, g), append(pods, pod)
		}
	}
	entered, left := make([]bool, len(all)), make([]bool, len(all))
	var visit func(i int)
	visit = func(i int) {
		if entered[i] || i >= len(given) || !Replaces(all[i]) {
			return
		}
		spec := all[i].GetSpec()
		victims, err := selector.Parse(spec.GetVictims())
		if err != nil {
			return // the server says what is wrong with it
		}
		entered[i], spec.Priority = true, max(spec.GetPriority(), 1)
		for j := range all {
			switch {
			case j == i || pods[j].Namespace != pods[i].Namespace || !victims.Matches(&pods[j]):
			case entered[j] && !left[j]:
				rings = append(rings, replacement{i, j})
			default:
				visit(j)
				spec.Priority = max(spec.GetPriority(), min(all[j].GetSpec().GetPriority(), math.MaxInt32-1)+1)
			}
		}
		left[i] = true
	}
	for i := range given {
		visit(i)
	}
	return rings
}
