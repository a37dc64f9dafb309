package kubernetes

import (
	"maps"
	"slices"
	"strconv"

	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/quantity"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	kindBudget = "PodDisruptionBudget"
	// maxBudgets is the most that a spec may have.
	maxBudgets = 128
	// anyNodes stands for the size of a DaemonSet, which no manifest gives.
	anyNodes = 1_000_000
)

// A budget is a PodDisruptionBudget.
type budget struct {
	podSelector
	origin                       document.Origin
	maxUnavailable, minAvailable quantity.Portion
	// selects says that it selects something in the input, and pods counts how many pods that makes.
	selects bool
	pods    int
}

// budget reads a PodDisruptionBudget. Like the settings of a rollout, it is never an error.
func (im *Importer) budget(o object) {
	spec := lenient{o.Scope, o.root, ""}.child("spec", "selector", "maxUnavailable", "minAvailable", "unhealthyPodEvictionPolicy")
	b := &budget{origin: o.origin(), maxUnavailable: spec.portion("maxUnavailable"), minAvailable: spec.portion("minAvailable")}
	var faults document.Report
	b.namespace = im.namespaceOf(metadata{Namespace: o.root.Get("metadata").TextOf("namespace")})
	picks := spec.node.Get("selector")
	if picks != nil {
		b.terms = decode[labelSelector](faults.File(""), picks, "spec.selector").terms(ownLabels)
	}
	_, err := selector.Parse(b.terms.String())
	switch problems := faults.Errors(); {
	case len(problems) > 0:
		o.Warnf(picks.Line, "skipped: %s", problems[0].Text)
	case err != nil:
		o.Warnf(picks.Line, "skipped: spec.selector: %v", err)
	case picks == nil || len(b.terms) == 0 && o.version == "policy/v1beta1":
		o.Notef(o.root.Line, "skipped: it has no selector, and so selects no pod")
	case !b.maxUnavailable.Set() && !b.minAvailable.Set():
		o.Notef(o.root.Line, "skipped: it has neither maxUnavailable nor minAvailable")
	default:
		if spec.choice("unhealthyPodEvictionPolicy", "IfHealthyBudget", "AlwaysAllow") == "IfHealthyBudget" {
			spec.warnf("unhealthyPodEvictionPolicy", "not translated; a pod that is not ready may always be moved")
		}
		im.budgets = append(im.budgets, b)
	}
}

// A holder is a group or a bare pod, with the budgets that select any of its pods.
type holder struct {
	workload *workload // nil for a bare pod
	origin   document.Origin
	pods     []*knownPod // those that have a spec of their own
	budgets  []int
}

// addBudgets gives each budget to the groups and pods that it selects.
func (im *Importer) addBudgets() {
	if len(im.budgets) == 0 || im.options.Deleting {
		return
	}
	for _, h := range im.holders() {
		if len(h.budgets) > maxBudgets {
			h.origin.Warnf(h.origin.Line(""), "%d PodDisruptionBudgets select it, and only the first %d are kept", len(h.budgets), maxBudgets)
			h.budgets = h.budgets[:maxBudgets]
		}
		for _, i := range h.budgets {
			out := im.budgets[i].translate(h.workload)
			if h.workload != nil {
				h.workload.out.Spec.Budgets = append(h.workload.out.Spec.Budgets, out)
			}
			for _, p := range h.pods {
				spec := p.ownSpec()
				spec.Budgets = append(spec.Budgets, out)
			}
		}
	}
	for _, b := range im.budgets {
		if !b.selects {
			b.origin.Notef(b.origin.Line(""), "skipped: it selects no pod or workload in the input; give it with those that it is to protect")
		}
	}
}

// holders finds what the budgets select, and counts the pods of each.
func (im *Importer) holders() (holders []holder) {
	var selectors []podSelector
	for _, b := range im.budgets {
		selectors = append(selectors, b.podSelector)
	}
	index := indexSelectors(selectors)
	count := func(h *holder, namespace string, labels map[string]string, pods int) {
		for _, i := range index.matching(namespace, labels) {
			im.budgets[i].selects, im.budgets[i].pods = true, im.budgets[i].pods+pods
			if at, has := slices.BinarySearch(h.budgets, i); !has {
				h.budgets = slices.Insert(h.budgets, at, i)
			}
		}
	}
	for _, w := range im.workloads {
		if w.out == nil {
			continue
		}
		h := holder{workload: w, origin: w.origin}
		for _, p := range w.pods {
			if p.message.GetGroup() != "" && p.message.GetSpec() != nil {
				h.pods = append(h.pods, p)
			}
		}
		w.eachLabelling(func(labels map[string]string, pods int) { count(&h, w.namespace, labels, pods) })
		holders = append(holders, h)
	}
	for _, p := range im.pods {
		if p.message.GetGroup() == "" {
			h := holder{origin: p.origin, pods: []*knownPod{p}}
			count(&h, p.namespace, p.out.GetLabels(), 1)
			holders = append(holders, h)
		}
	}
	return holders
}

// eachLabelling visits the sets of labels that the group's pods will have, with how many get each.
func (w *workload) eachLabelling(visit func(labels map[string]string, pods int)) {
	spec, size := w.out.GetSpec(), int(w.replicas)
	switch {
	case w.followsPods(): // which may have labels of their own
		size = int(w.out.GetReplicas())
		for _, p := range w.pods {
			if p.message.GetGroup() != "" {
				visit(p.out.GetLabels(), 1)
				size = max(size-1, 0)
			}
		}
	case w.perNode():
		size = anyNodes
	case w.unsized:
		size = int(keptSize(w.stored))
	}
	if w.kind != kindStatefulSet || w.followsPods() || size == 0 || size > maxTied {
		visit(spec.GetLabels(), size)
		return
	}
	labels := map[string]string{}
	maps.Copy(labels, spec.GetLabels())
	for i := range size {
		number := strconv.Itoa(int(w.firstNumber) + i)
		labels[podNameLabel], labels[podIndexLabel] = w.out.GetName()+"-"+number, number
		visit(labels, 1)
	}
}

// translate returns the budget as a workload is to have it, or a bare pod if that is nil.
//
// Kubernetes lets a workload's own update pass a budget, and schedd does not. So one that
// never lets a pod stop would end the updates of a workload that stops first. A Job has none.
func (b *budget) translate(w *workload) *v1.Budget {
	out := &v1.Budget{Pods: b.terms.String(), MaxUnavailable: b.maxUnavailable.String(), MinAvailable: b.minAvailable.String()}
	pods := max(b.pods, 1)
	sparesNone := b.maxUnavailable.None() || b.minAvailable.Up(pods) >= pods
	if sparesNone && w != nil && w.kind != kindJob && !surges(w.out.GetRollout()) {
		b.origin.Warnf(b.origin.Line(""), "it lets no pod stop, which here would also block every update of the %s %.253q, so that gets maxUnavailable: 1 instead", w.kind, w.name)
		out.MaxUnavailable, out.MinAvailable = "1", ""
	}
	return out
}
