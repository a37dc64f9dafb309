package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// livePods counts a group's pods on nodes that are not lost.
func livePods(s *v1.GroupStatus) int32 { return s.GetPlaced() - s.GetLost() }

// groupCounts reads like "3 of 5 placed, 2 pending".
func groupCounts(s *v1.GroupStatus) string {
	if s.GetDeleting() {
		return counted(s.GetPlaced()+s.GetPending(), "pod") + " left to release"
	}
	counts := fmt.Sprintf("%d of %d placed", livePods(s), s.GetDesired())
	if s.GetLost() > 0 {
		counts += fmt.Sprintf(", %d lost", s.GetLost())
	}
	if s.GetPending() > 0 {
		counts += fmt.Sprintf(", %d pending", s.GetPending())
	}
	if s.GetOutdated() > 0 {
		counts += fmt.Sprintf(", %d outdated", s.GetOutdated())
	}
	if s.GetViolating() > 0 {
		counts += fmt.Sprintf(", %d violating", s.GetViolating())
	}
	return counts
}

func (a *app) printGroupStatus(g *v1.Group, write writeFlags) {
	line := fmt.Sprintf("group %s: %s%s", a.podName(g.Namespace, g.Name), groupCounts(g.Status), write.suffix())
	if reason := g.GetStatus().GetReason(); reason != "" {
		line += ": " + reason
	}
	a.linef("%s", line)
}

// needsRoom reports whether the scheduler would do more for a group if it had room.
func needsRoom(s *v1.GroupStatus) bool { return s.GetPending()+s.GetOutdated() > 0 }

func fallsShort(s *v1.GroupStatus) bool { return needsRoom(s) || s.GetLost()+s.GetViolating() > 0 }

// checkGroups returns errUnplaced if a group has pods that are pending, outdated, lost or violating.
func checkGroups(groups ...*v1.Group) error {
	if slices.ContainsFunc(groups, func(g *v1.Group) bool { return fallsShort(g.GetStatus()) }) {
		return errUnplaced
	}
	return nil
}

func groupTable(groups []*v1.Group, showNamespace bool, labels func(map[string]string) string) *table {
	t := newTable("NAMESPACE", "NAME", "STATUS", "SIZE", "PLACED", "PENDING", "OUTDATED", "LOST", "VIOLATING", "LABELS", "REASON")
	// These columns are rarely more than zeros.
	ifAny := func(count func(*v1.GroupStatus) int32) func(*v1.GroupStatus) string {
		if !slices.ContainsFunc(groups, func(g *v1.Group) bool { return count(g.GetStatus()) > 0 }) {
			return func(*v1.GroupStatus) string { return "" }
		}
		return func(s *v1.GroupStatus) string { return itoa(count(s)) }
	}
	lost, violating := ifAny((*v1.GroupStatus).GetLost), ifAny((*v1.GroupStatus).GetViolating)
	for _, g := range byNamespaceAndName(groups) {
		namespace, s := "", g.GetStatus()
		if showNamespace {
			namespace = g.Namespace
		}
		t.add(namespace, g.Name, groupState(s), groupSize(g), itoa(livePods(s))+"/"+itoa(s.GetDesired()),
			itoa(s.GetPending()), itoa(s.GetOutdated()), lost(s), violating(s), labels(groupLabels(g)), s.GetReason())
	}
	return t
}

// groupLabels returns the labels that a selector of groups sees.
func groupLabels(g *v1.Group) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, g.GetSpec().GetLabels())
	maps.Copy(labels, g.Labels)
	return labels
}

func groupState(s *v1.GroupStatus) string {
	switch {
	case s.GetDeleting():
		return "Deleting"
	case s.GetWorking():
		return "Working"
	case s.GetLost() > 0:
		return "Lost"
	case s.GetPending() > 0:
		return "Pending"
	case s.GetOutdated() > 0:
		return "Outdated"
	case s.GetViolating() > 0:
		return "Violating"
	}
	return "Placed"
}

// groupSize reads like "5" or "2/zone,rack".
func groupSize(g *v1.Group) string {
	each := g.GetEach()
	if each == nil {
		return itoa(g.GetReplicas())
	}
	size := "1"
	if each.Count != nil {
		size = itoa(each.GetCount())
	}
	size += "/" + cmp.Or(strings.Join(each.Per, ","), "node")
	if len(each.Overrides) > 0 {
		size += "+overrides"
	}
	return size
}
