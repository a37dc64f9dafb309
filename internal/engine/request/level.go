package request

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// CheckLevel refuses a write that would store what some member does not know.
func CheckLevel(s *placement.State, message proto.Message) error {
	if !s.AtFirstLevel() {
		return nil
	}
	if field := laterField(message); field != "" {
		return Refuse(v1.ErrorReason_ERROR_REASON_NOT_SUPPORTED, field,
			"needs feature level 2, and the cluster is at 1; upgrade every member, or leave this out")
	}
	return nil
}

// laterField returns the path of a field of the request that the first level lacks, or "".
func laterField(message proto.Message) string {
	var found string
	note := func(list string, i int, field string) {
		if found == "" && field != "" {
			found = fmt.Sprintf("%s[%d].%s", list, i, field)
		}
	}
	if r, ok := message.(WithPods); ok {
		for i, pod := range r.GetPods() {
			note("pods", i, fieldIf(pod.GetOwn() != nil, "own"))
			note("pods", i, fieldIf(pod.GetGroup() != "" && pod.GetNode() != "" && !pod.GetAdopt(), "node"))
			note("pods", i, laterSpecField(pod.GetSpec()))
		}
	}
	switch r := message.(type) {
	case *v1.PlaceRequest:
		for i, pod := range r.GetPods() {
			note("pods", i, fieldIf(r.GetTogether() && pod.GetSpec().GetPreempt(), "spec.preempt: with together"))
		}
	case *v1.ReportRequest:
		return "reports"
	case *v1.SteerRolloutRequest:
		return "action"
	case *v1.UpdatePodsRequest:
		for i, u := range r.GetUpdates() {
			note("updates", i, laterSpecField(u.GetSpec()))
		}
	case *v1.ApplyRequest:
		if r.GetSet() != nil {
			return "set"
		}
		for i, n := range r.GetNamespaces() {
			note("namespaces", i, fieldIf(len(n.GetQuota()) > 0, "quota"))
			note("namespaces", i, fieldIf(n.Weight != nil, "weight"))
			note("namespaces", i, fieldIf(n.MaxPriority != nil, "maxPriority"))
		}
		for i, p := range r.GetProfiles() {
			note("profiles", i, fieldIf(p.HoldRoom != nil, "holdRoom"))
			note("profiles", i, fieldIf(p.GetHoldAfter() != nil, "holdAfter"))
			note("profiles", i, fieldIf(len(p.GetBudgets()) > 0, "budgets"))
			note("profiles", i, fieldIf(slices.ContainsFunc(p.GetDefaultSpreads(), (*v1.Spread).GetUnlabeledAsEmpty), "defaultSpreads: unlabeledAsEmpty"))
		}
		for i, n := range r.GetNodes() {
			note("nodes", i, fieldIf(n.GetDeclaredCordon(), "declaredCordon"))
			note("nodes", i, fieldIf(n.GetAddress() != "", "address"))
		}
		for i, g := range r.GetGroups() {
			note("groups", i, fieldIf(len(g.GetLabels()) > 0, "labels"))
			note("groups", i, fieldIf(len(g.GetAnnotations()) > 0, "annotations"))
			note("groups", i, fieldIf(g.GetFirstNumber() != 0, "firstNumber"))
			note("groups", i, fieldIf(g.GetStrictNodes(), "strictNodes"))
			note("groups", i, fieldIf(g.GetRollout() != nil, "rollout"))
			note("groups", i, fieldIf(g.Completions != nil, "completions"))
			note("groups", i, fieldIf(g.GetTogether() && g.GetSpec().GetPreempt(), "spec.preempt: with together"))
			note("groups", i, laterSpecField(g.GetSpec()))
		}
	}
	return found
}

func laterSpecField(spec *v1.PodSpec) string {
	switch timed := slices.IndexFunc(spec.GetTolerations(), func(t *v1.Toleration) bool { return t.GetDuration() != nil }); {
	case spec.GetRun() != nil:
		return "spec.run"
	case spec.GetTimeLimit() != nil:
		return "spec.timeLimit"
	case timed >= 0:
		return fmt.Sprintf("spec.tolerations[%d].duration", timed)
	case slices.ContainsFunc(spec.GetSpreads(), (*v1.Spread).GetUnlabeledAsEmpty):
		return "spec.spreads: unlabeledAsEmpty"
	case spec.GetPreemptWithinNamespace():
		return "spec.preemptWithinNamespace"
	case len(spec.GetBudgets()) > 0:
		return "spec.budgets"
	case len(spec.GetGates()) > 0:
		return "spec.gates"
	case spec.GetNameLabel() != "":
		return "spec.nameLabel"
	default:
		return fieldIf(spec.GetNumberLabel() != "", "spec.numberLabel")
	}
}

func fieldIf(set bool, field string) string {
	if set {
		return field
	}
	return ""
}
