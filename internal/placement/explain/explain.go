// Package explain puts the findings of package placement into English: why a pod waits,
// what a node has against it, and what in a spec is probably a mistake.
//
// It judges nothing itself, so it cannot disagree with a decision. A sentence stays a line
// long however large the cluster, and names no pod or rule that its audience may not read.
// As with placement, the caller holds the state's lock.
package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// An Audience is the namespaces whose pods a caller may read. Nil is all of them.
type Audience []string

// Sees reports whether the audience may read the pods of a namespace.
func (a Audience) Sees(namespace string) bool { return a == nil || slices.Contains(a, namespace) }

// HiddenPod is what reasons call a pod that their audience may not read.
const HiddenPod = "a pod of another namespace"

// An Explainer words a state for an audience.
type Explainer struct {
	State    *placement.State
	Audience Audience
	// Allowance, if it is set, cuts reasons and complaints short once they have cost too much.
	Allowance Allowance
}

// An Allowance runs advise unless it is used up, and reports whether that got to its end.
type Allowance interface {
	Try(w *placement.Work, advise func()) bool
}

// within returns what word does, or else a text that says why not.
func (e Explainer) within(word func() string, instead string) string {
	if e.Allowance == nil {
		return word()
	}
	e.Allowance.Try(e.State.Work, func() { instead = word() })
	return instead
}

// Reason says why a pod fits nowhere, with any stored pod of its name removed.
func (e Explainer) Reason(p *placement.Pod) string {
	if p.Gang != 0 {
		return e.gangReason(p)
	}
	cache := e.State.Scheduler.ReasonCache(p)
	if cache.Text != "" && slices.Equal(cache.Audience, e.Audience) {
		return cache.Text
	}
	return e.within(func() string {
		reason := "a node has room, and the queue has yet to get to it"
		if d := e.State.Scheduler.Diagnose(p, e.State.Nodes.AllBut(nil)); !d.Feasible {
			reason = e.summary(p, d) + e.preemptionNote(p)
		}
		cache.Text, cache.Audience = reason, e.Audience
		return reason
	}, "there was too much to work out to give the reason here; ask about this one alone")
}

// ReasonAmong says why none of some nodes admits a pod by itself, with any stored
// pod of its name removed. It returns "" if one does.
func (e Explainer) ReasonAmong(nodes placement.NodeSet, p *placement.Pod) string {
	if d := e.State.Scheduler.Diagnose(p, nodes); !d.Feasible {
		return e.summary(p, d)
	}
	return ""
}

// Complaint words a pod's violations on the node it names, to complete "the node ...".
// It returns "" if there are none.
func (e Explainer) Complaint(p *placement.Pod, strictness placement.Strictness) string {
	return e.ComplaintWith(p, strictness, strictness.Outlook())
}

// ComplaintWith is Complaint with a given outlook.
func (e Explainer) ComplaintWith(p *placement.Pod, strictness placement.Strictness, outlook placement.Outlook) string {
	return e.within(func() string { return e.complaint(p, e.State.Scheduler.Refusals(p, strictness, outlook)) },
		"has something against it that takes too long to name here (explain says what)")
}

// ReasonBeside is ReasonAmong for the next generation of a pod whose task is to go on meanwhile.
func (e Explainer) ReasonBeside(nodes placement.NodeSet, next, p *placement.Pod, overlap bool) string {
	return e.Briefly(func() string {
		if d := e.State.Scheduler.DiagnoseBeside(nodes, next, p, overlap); !d.Feasible {
			return e.summary(next, d)
		}
		return ""
	})
}

// Briefly returns a reason, unless working it out takes more than the allowance.
func (e Explainer) Briefly(word func() string) string {
	return e.within(word, "there was too much to work out to say why not")
}

// Causes is Complaint for programs.
func (e Explainer) Causes(p *placement.Pod, strictness placement.Strictness) []*v1.Cause {
	return e.causes(p, e.State.Scheduler.Refusals(p, strictness, strictness.Outlook()))
}

// Explain judges every node for a pod, with any stored pod of its name removed.
// It lists at most maxVerdicts nodes one by one.
func (e Explainer) Explain(p *placement.Pod, maxVerdicts int) *v1.Explanation {
	survey := e.State.Scheduler.Survey(p, maxVerdicts)
	x := &v1.Explanation{
		Namespace: p.Namespace, Name: p.Name, TotalNodes: int32(survey.Nodes), BestNode: survey.BestNode,
		FeasibleNodes: survey.FeasibleNodes, Causes: e.causes(p, survey.Refusals), Verdicts: survey.Verdicts,
	}
	if stored := e.State.Pod(p.Namespace, p.Name); stored != nil {
		x.CurrentNode = stored.Node
	}
	for _, rule := range survey.SoftSpreads {
		x.SoftSpreads = append(x.SoftSpreads, ruleText(p, rule))
	}
	for _, w := range survey.Weights {
		x.Weights = append(x.Weights, weightText(p, w))
	}
	if p.Gang != 0 {
		x.Reason = e.gangReason(p)
	} else if survey.BestNode == "" {
		x.Reason = e.summary(p, survey.Diagnosis) + e.preemptionNote(p)
	}
	return x
}

// maxCausesInReason keeps a reason a line long.
const maxCausesInReason = 6

// summary sums a diagnosis up in a sentence, for a pod that fits nowhere.
func (e Explainer) summary(p *placement.Pod, d placement.Diagnosis) string {
	switch {
	case p.Spec.Gated():
		return "it waits for its " + gatesText(p)
	case len(d.Refusals) > 0 && d.Refusals[0].Overrun != nil:
		for _, r := range d.Refusals {
			if o := r.Overrun; o != nil && o.Request > o.Quota.Amount {
				quota, _ := quotaText(o, p.Namespace)
				return fmt.Sprintf("it needs %s %s, more than the whole %s", o.Request, o.Quota.Name.Value(), quota)
			}
		}
		return "it waits for " + OverrunText(d.Refusals[0].Overrun, p.Namespace)
	case d.Pin != "" && e.State.Node(d.Pin) == nil:
		return fmt.Sprintf("pinned to %s, which is not registered", d.Pin)
	case d.Pin != "":
		return fmt.Sprintf("pinned to %s, which %s", d.Pin, e.complaint(p, d.OnPin))
	case e.State.Nodes.Len() == 0:
		return "0/0 nodes: no node is registered"
	case d.Nodes == 0:
		return "0/0 nodes: there is no other node"
	}
	refusals := slices.DeleteFunc(slices.Clone(d.Refusals), func(r *placement.Refusal) bool { return r.First == 0 })
	slices.SortStableFunc(refusals, func(a, b *placement.Refusal) int { return cmp.Compare(b.First, a.First) })
	var parts []string
	rest := d.Nodes
	for _, r := range refusals[:min(len(refusals), maxCausesInReason)] {
		c := describe(p, r, e.Audience)
		verb := c.verb.many
		if r.First == 1 {
			verb = c.verb.one
		}
		parts = append(parts, fmt.Sprintf("%d %s %s", r.First, verb, c.phrase))
		rest -= int(r.First)
	}
	if rest > 0 {
		parts = append(parts, fmt.Sprintf("%d more for other causes", rest))
	}
	return fmt.Sprintf("0/%d nodes: %s", d.Nodes, strings.Join(parts, ", "))
}

// preemptionNote ends the reason of a waiting pod that may evict.
func (e Explainer) preemptionNote(p *placement.Pod) string {
	switch s := e.State; {
	case !p.Spec.Object.GetPreempt() || p.Spec.Gated() || !p.Stored() || p.Node != "" || !s.Pods.AnyBelow(p.Spec.Priority()):
		return ""
	case s.MovesPaused():
		return "; it evicts nobody while moves are paused"
	case s.Tasks.AnyOutgoing():
		return "; it has found no pods of lower priority to evict, or none that it would still need to once outgoing tasks have stopped"
	}
	switch confined, sparesSticky := p.Spec.Object.GetPreemptWithinNamespace(), !p.Spec.LimitsVictims() && e.State.Members.AnyStickyBelow(p); {
	case confined && sparesSticky:
		return "; it may evict only in its own namespace, where that would not help, and it spares sticky pods unless victims selects them"
	case confined:
		return "; it may evict only in its own namespace, and has found no pods of lower priority there whose eviction would help"
	case sparesSticky:
		return "; evicting pods of lower priority would not help, and it spares sticky ones unless victims selects them"
	default:
		return "; it has found no pods of lower priority that it may evict and whose eviction would help"
	}
}

func (e Explainer) complaint(p *placement.Pod, refusals []*placement.Refusal) string {
	var parts []string
	for _, r := range refusals[:min(len(refusals), maxCausesInReason)] {
		c := describe(p, r, e.Audience)
		parts = append(parts, c.verb.one+" "+c.phrase)
	}
	return strings.Join(parts, " and ")
}

func (e Explainer) causes(p *placement.Pod, refusals []*placement.Refusal) (causes []*v1.Cause) {
	for _, r := range refusals {
		causes = append(causes, describe(p, r, e.Audience).Cause)
	}
	return causes
}
