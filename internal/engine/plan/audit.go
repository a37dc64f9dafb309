package plan

import (
	"slices"

	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A podFilter is a request that is about some of the placed pods.
type podFilter interface {
	GetNamespace() string
	GetSelector() string
}

func selectedPods(c *request.Compiler, r podFilter) selector.Selector {
	validate.OptionalName(c.Field("namespace"), r.GetNamespace())
	pods := validate.PodSelector(c.Field("selector"), r.GetSelector())
	if r.GetNamespace() != "" {
		pods = pods.InNamespace(r.GetNamespace())
	}
	return pods
}

func (x *sandbox) placedPods(pods selector.Selector) []*placement.Pod {
	return slices.SortedFunc(x.state.Pods.Select(pods, placement.Placed), placement.ComparePods)
}

// eachViolator visits the selected pods that break a hard rule, by namespace and name.
func (x *sandbox) eachViolator(pods selector.Selector, visit func(*placement.Pod)) error {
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

func audit(c *request.Compiler, r *v1.AuditRequest) Op {
	pods := selectedPods(c, r)
	return newOp(func(x *sandbox) (*v1.AuditResponse, error) {
		response := &v1.AuditResponse{Revision: x.revision}
		return response, x.eachViolator(pods, func(c *placement.Pod) {
			if response.Total++; len(response.Violations) < meter.MaxObjects {
				response.Violations = append(response.Violations, &v1.Violation{
					Namespace: c.Namespace, Name: c.Name, Node: c.Node,
					Causes: x.explainer.Causes(c, placement.WhilePlaced), Reason: view.Violation(x.explainer, c),
				})
			}
		})
	})
}
