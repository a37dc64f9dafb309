package engine

import (
	"slices"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A podFilter is a request that is about some of the placed pods.
type podFilter interface {
	GetNamespace() string
	GetSelector() string
}

func (p *preparation) podFilter(r podFilter) selector.Selector {
	validate.OptionalName(p.Field("namespace"), r.GetNamespace())
	pods := validate.PodSelector(p.Field("selector"), r.GetSelector())
	if r.GetNamespace() != "" {
		pods = pods.InNamespace(r.GetNamespace())
	}
	return pods
}

func (x *sandbox) placedPods(pods selector.Selector) []*placement.Pod {
	return slices.SortedFunc(x.state.Pods.Select(pods, placement.Placed), placement.ComparePods)
}

// eachStray visits the selected pods that no longer hold, by namespace and name.
func (x *sandbox) eachStray(pods selector.Selector, visit func(*placement.Pod)) error {
	for _, p := range x.placedPods(pods) {
		if err := x.stopped(); err != nil {
			return err
		}
		if x.state.Scheduler.Violations(p, placement.WhilePlaced) != nil {
			visit(p)
		}
	}
	return nil
}

// drift reads like "n1 does not match disk=ssd".
func drift(e explain.Explainer, p *placement.Pod) string {
	return p.Node + " " + e.Complaint(p, placement.WhilePlaced)
}

func (p *preparation) audit(r *v1.AuditRequest) *Op {
	pods := p.podFilter(r)
	return studying(func(x *sandbox) (*v1.AuditResponse, error) {
		response := &v1.AuditResponse{Revision: x.revision}
		return response, x.eachStray(pods, func(p *placement.Pod) {
			if response.Total++; len(response.Violations) < MaxObjects {
				response.Violations = append(response.Violations, &v1.Violation{
					Namespace: p.Namespace, Name: p.Name, Node: p.Node,
					Causes: x.explainer.Causes(p, placement.WhilePlaced), Reason: drift(x.explainer, p),
				})
			}
		})
	})
}
