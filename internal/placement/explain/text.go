package explain

import (
	"fmt"
	"strings"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/prose"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// ruleText names one of a pod's rules, and the profile if it is the profile's.
func ruleText(p *placement.Pod, r *model.BoundRule) string {
	text := countingText(p, r)
	if len(r.Spread.GetShares()) > 0 {
		text += " by shares"
	}
	if r.Owner == v1.Cause_OWNER_PROFILE {
		text += ofProfile(p)
	}
	return text
}

// countingText says what a rule counts, as seen from a pod's namespace.
func countingText(p *placement.Pod, r *model.BoundRule) string {
	kind, bound, pods := r.Kind, r.Bound, shorten(r.Pods.WithoutNamespace(p.Namespace).String())
	per := " per " + r.Counter.Topology.Per
	if r.Counter.Topology.Per == selector.Name {
		per = " per node"
	}
	switch {
	case r.Port != 0:
		return fmt.Sprint("fixed port ", r.Port)
	case kind == v1.Cause_KIND_CONFLICT && per == " per node":
		return "conflict with " + pods
	case kind == v1.Cause_KIND_CONFLICT:
		return "conflict with " + pods + per
	case kind == v1.Cause_KIND_LIMIT:
		return fmt.Sprintf("limit of %d %s%s", bound, pods, per)
	case kind == v1.Cause_KIND_AFFINITY && bound == 1:
		return "affinity to " + pods + per
	case kind == v1.Cause_KIND_AFFINITY:
		return fmt.Sprintf("affinity to %d %s%s", bound, pods, per)
	default:
		return fmt.Sprintf("spread of %s%s with skew %d", pods, per, bound)
	}
}

func weightText(p *placement.Pod, w placement.Weight) string {
	switch {
	case w.Taint != nil:
		return "taint " + w.Taint.String()
	case w.Rule != nil:
		return ruleText(p, w.Rule)
	case w.Preference.OfProfile:
		return "preference for " + shorten(w.Preference.Nodes.Key) + ofProfile(p)
	default:
		return "preference for " + shorten(w.Preference.Nodes.Key)
	}
}

func ofProfile(p *placement.Pod) string { return " of profile " + p.Spec.Profile() }

func gatesText(p *placement.Pod) string {
	gates := p.Spec.Object.GetGates()
	if len(gates) == 1 {
		return "gate " + gates[0]
	}
	return "gates " + listExamples(gates)
}

func listExamples(names []string) string { return prose.ListSome(names, placement.MaxExamples) }

func parenthesis(text string) string {
	if text == "" {
		return ""
	}
	return " (" + text + ")"
}

// shorten cuts a selector that would take over the line.
func shorten(text string) string {
	const maxSelectorText = 160
	if len(text) <= maxSelectorText {
		return text
	}
	return strings.ToValidUTF8(text[:maxSelectorText], "") + "..."
}

// OutgoingText names an outgoing task, as seen from a namespace.
func OutgoingText(t *placement.Task, namespace string, audience Audience) string {
	text := "the task of "
	if t.Overdue {
		text = "the overdue task of "
	}
	if !audience.Sees(t.Namespace) {
		return text + HiddenPod
	}
	return text + strings.TrimPrefix(t.Namespace+"/"+t.Name, namespace+"/") + " on " + t.Node
}

func quotaText(o *placement.Overrun, namespace string) (quota, detail string) {
	return fmt.Sprintf("quota of %s %s in namespace %s", o.Quota.Amount, o.Quota.Name.Value(), namespace), fmt.Sprintf("needs %s, %s in use", o.Request, o.Used)
}

// OverrunText names a quota that would be passed, and says by what.
func OverrunText(o *placement.Overrun, namespace string) string {
	quota, detail := quotaText(o, namespace)
	return "the " + quota + parenthesis(detail)
}
