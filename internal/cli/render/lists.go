package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/quantity"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// List returns the table of a list of groups, nodes, profiles or namespaces. A cell is left empty where
// its column is worth showing only if some row fills it. hasTasks is whether some of the groups have any.
func List(out *output.Printer, response proto.Message, hasTasks, allNamespaces, showLabels bool) *output.Table {
	labels := func(pairs map[string]string) string {
		if !showLabels {
			return ""
		}
		return orNone(object.FormatPairs(pairs))
	}
	switch r := response.(type) {
	case *v1.ListGroupsResponse:
		elsewhere := func(g *v1.Group) bool { return g.Namespace != out.Scope.Current() }
		reported := hasTasks || slices.ContainsFunc(r.Groups, func(g *v1.Group) bool { return g.GetSpec().GetRun() != nil })
		return groupTable(r.Groups, reported, allNamespaces || slices.ContainsFunc(r.Groups, elsewhere), labels)
	case *v1.ListNodesResponse:
		return nodeTable(r.Nodes, labels)
	case *v1.ListProfilesResponse:
		return profileTable(r.Profiles)
	}
	return namespaceTable(response.(*v1.ListNamespacesResponse).Namespaces)
}

func groupTable(groups []*v1.Group, reported, showNamespace bool, labels func(map[string]string) string) *output.Table {
	t := output.NewTable("NAMESPACE", "NAME", "STATUS", "SIZE", "PLACED", "READY", "SUCCEEDED", "PENDING", "OUTDATED", "LOST", "VIOLATING", "SET", "AGE", "LABELS", "REASON")
	// These columns are shown only if some group has more than zero.
	ifAny := func(count func(*v1.GroupStatus) int32) func(*v1.GroupStatus) string {
		if !slices.ContainsFunc(groups, func(g *v1.Group) bool { return count(g.GetStatus()) > 0 }) {
			return func(*v1.GroupStatus) string { return "" }
		}
		return func(s *v1.GroupStatus) string { return fmt.Sprint(count(s)) }
	}
	lost, violating := ifAny((*v1.GroupStatus).GetLost), ifAny((*v1.GroupStatus).GetViolating)
	for _, g := range object.ByNamespaceAndName(groups) {
		namespace, s := "", g.GetStatus()
		if showNamespace {
			namespace = g.Namespace
		}
		ready, succeeded := "", ""
		if reported {
			ready = fmt.Sprintf("%d/%d", s.GetReady(), s.GetDesired())
		}
		if g.Completions != nil {
			succeeded = fmt.Sprint(s.GetSucceeded())
			if g.Each == nil { // or else that many are wanted of each domain
				succeeded += fmt.Sprint("/", g.GetCompletions())
			}
		}
		state, reason := groupState(s), s.GetReason()
		if failed := s.GetRolledBackFrom(); failed != 0 {
			state, reason = state+",RolledBack", cmp.Or(reason, fmt.Sprintf("version %d failed, and was rolled back", failed))
		}
		t.Add(namespace, g.Name, state, groupSize(g), fmt.Sprint(livePods(s))+"/"+fmt.Sprint(s.GetDesired()), ready, succeeded,
			fmt.Sprint(s.GetPending()), fmt.Sprint(s.GetOutdated()), lost(s), violating(s), s.GetApplySet(), age(s.GetCreateTime()), labels(groupLabels(g)), reason)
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
	case s.GetFinished():
		return "Finished"
	case rolloutState(s) != "":
		return rolloutState(s)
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

// rolloutState is "" for a group whose rollout is over.
func rolloutState(s *v1.GroupStatus) string {
	switch {
	case s.GetStalled():
		return "Stalled"
	case s.GetPaused():
		return "Paused"
	case s.GetRolling():
		return "Rolling"
	}
	return ""
}

// groupSize reads like "5" or "2/zone,rack".
func groupSize(g *v1.Group) string {
	each := g.GetEach()
	if each == nil {
		return fmt.Sprint(g.GetReplicas())
	}
	size := "1"
	if each.Count != nil {
		size = fmt.Sprint(each.GetCount())
	}
	size += "/" + cmp.Or(strings.Join(each.Per, ","), "node")
	if len(each.Overrides) > 0 {
		size += "+overrides"
	}
	return size
}

// livePods counts a group's pods on nodes that are not lost.
func livePods(s *v1.GroupStatus) int32 { return s.GetPlaced() - s.GetLost() }

// GroupCounts reads like "3 of 5 placed, 2 pending".
func GroupCounts(s *v1.GroupStatus) string {
	if s.GetDeleting() {
		return output.Count(s.GetPlaced()+s.GetPending(), "pod") + " left to release"
	}
	if s.GetFinished() {
		return fmt.Sprintf("finished, %d succeeded", s.GetSucceeded())
	}
	counts := fmt.Sprintf("%d of %d placed", livePods(s), s.GetDesired())
	add := func(n int32, state string) {
		if n > 0 {
			counts += fmt.Sprintf(", %d %s", n, state)
		}
	}
	add(s.GetReady(), "ready")
	add(s.GetSucceeded(), "succeeded")
	add(s.GetLost(), "lost")
	add(s.GetPending(), "pending")
	add(s.GetOutdated(), "outdated")
	add(s.GetViolating(), "violating")
	return counts
}

func nodeTable(nodes []*v1.Node, labels func(map[string]string) string) *output.Table {
	t := output.NewTable("NAME", "STATUS", "PODS", "LEAVING", "OUTGOING", "ALLOCATED", "ADDRESS", "TTL", "SET", "AGE", "TAINTS", "LABELS")
	for _, node := range object.ByName(nodes) {
		state, ttl := cmp.Or(nodeTrouble(node), "Ready"), ""
		allocated, overcommitted := allocation(node)
		if overcommitted {
			state += ",Overcommitted"
		}
		if node.Ttl != nil {
			ttl = node.Ttl.AsDuration().String()
		}
		taints := strings.Join(object.Map(node.Taints, formatTaint), ",")
		t.Add(node.Name, state, fmt.Sprint(node.GetStatus().GetPods()), unlessZero(node.GetStatus().GetLeaving()), unlessZero(node.GetStatus().GetOutgoing()),
			allocated, node.Address, ttl, node.GetStatus().GetApplySet(), age(node.GetStatus().GetCreateTime()), taints, labels(node.Labels))
	}
	return t
}

// nodeTrouble says why a node takes no new pods. It is "" if the node does.
func nodeTrouble(node *v1.Node) string {
	switch {
	case node.GetStatus().GetLost() && node.GetCordoned():
		return "Lost,Cordoned"
	case node.GetStatus().GetLost():
		return "Lost"
	case node.GetCordoned():
		return "Cordoned"
	}
	return ""
}

func formatTaint(t *v1.Taint) string {
	if t.Value == "" {
		return t.Key + ":" + t.Effect.String()
	}
	return t.Key + "=" + t.Value + ":" + t.Effect.String()
}

// allocation returns a summary such as "cpu=2.5/8,memory=1.5Gi/32Gi", with a !
// after each resource of which the node has given out more than it has. Adopted
// pods may use a resource that the node does not declare.
func allocation(node *v1.Node) (summary string, overcommitted bool) {
	used := map[string]string{}
	maps.Copy(used, node.GetStatus().GetAllocated())
	if _, declared := node.Capacity[quantity.Pods]; declared && used[quantity.Pods] == "" {
		used[quantity.Pods] = fmt.Sprint(node.GetStatus().GetPods())
	}
	shares := map[string]string{}
	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(used)), maps.Keys(node.Capacity)) {
		taken, total := amountOf(used[name]), amountOf(node.Capacity[name])
		inBytes := countsBytes(name, node.Capacity[name])
		shares[name] = humanAmount(taken, inBytes) + "/" + humanAmount(total, inBytes)
		if taken > total {
			shares[name], overcommitted = shares[name]+"!", true
		}
	}
	return object.FormatPairs(shares), overcommitted
}

// countsBytes guesses from a resource's name, and from how an amount of it is written.
func countsBytes(name, amount string) bool {
	return strings.HasSuffix(amount, "i") || name == "memory" || strings.HasSuffix(name, "storage")
}

// amountOf reads a quantity that the server has printed, or "" for none.
func amountOf(text string) quantity.Amount {
	amount, err := quantity.Parse(text)
	if err != nil && text != "" {
		return quantity.Max // only a sum can be out of range
	}
	return amount
}

// humanAmount rounds a large amount to one decimal of its largest unit.
func humanAmount(amount quantity.Amount, inBytes bool) string {
	value := float64(amount) / float64(quantity.One)
	base, least, units := 1000.0, 100_000.0, []string{"k", "M", "G", "T", "P"}
	if inBytes {
		base, least, units = 1024, 1024, []string{"Ki", "Mi", "Gi", "Ti", "Pi"}
	}
	if value < least {
		return strconv.FormatFloat(value, 'f', -1, 64)
	}
	unit := ""
	for ; value >= base && len(units) > 0; units = units[1:] {
		value, unit = value/base, units[0]
	}
	return strings.TrimSuffix(strconv.FormatFloat(value, 'f', 1, 64), ".0") + unit
}

func profileTable(profiles []*v1.Profile) *output.Table {
	t := output.NewTable("NAME", "STRATEGY", "NODES", "RULES", "HOLD ROOM", "HOLD AFTER")
	for _, p := range object.ByName(profiles) {
		var holdRoom, holdAfter string
		if p.HoldRoom != nil {
			holdRoom = fmt.Sprint(p.GetHoldRoom())
		}
		if p.HoldAfter != nil {
			holdAfter = p.HoldAfter.AsDuration().String()
		}
		var rules []string
		add := func(n int, noun string) {
			if n > 0 {
				rules = append(rules, output.Count(n, noun))
			}
		}
		add(len(p.Preferences), "preference")
		add(len(p.Conflicts), "conflict")
		add(len(p.Limits), "limit")
		add(len(p.DefaultSpreads), "default spread")
		t.Add(p.Name, cmp.Or(p.Strategy, v1.Profile_SPREAD).String(), cmp.Or(p.Nodes, "*"), orNone(strings.Join(rules, ", ")), holdRoom, holdAfter)
	}
	return t
}

func unlessZero(n int32) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprint(n)
}

func orNone(cell string) string { return cmp.Or(cell, "-") }

// Violations prints the result of an audit.
func Violations(out *output.Printer, r *v1.AuditResponse) {
	if len(r.Violations) == 0 {
		out.Notef("No violations found.")
		return
	}
	t := output.NewTable("POD", "NODE", "REASON")
	for _, v := range object.ByNamespaceAndName(r.Violations) {
		t.Add(out.Name(v), v.Node, v.Reason)
	}
	out.PrintTable(t)
	if int(r.Total) > len(r.Violations) {
		out.Notef("These are the first %d of %d. Narrow the audit with -n or -l.", len(r.Violations), r.Total)
	}
	out.Notef("To plan moves that mend this: schedctl rebalance")
}
