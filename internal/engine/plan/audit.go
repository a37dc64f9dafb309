package plan

import (
	"slices"

	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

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
	pods := c.PodSelector(r)
	return newOp(func(x *sandbox) (*v1.AuditResponse, error) {
		response := &v1.AuditResponse{Revision: x.revision}
		return response, x.eachViolator(pods, func(p *placement.Pod) {
			if response.Total++; len(response.Violations) < meter.MaxObjects {
				response.Violations = append(response.Violations, &v1.Violation{
					Namespace: p.Namespace, Name: p.Name, Node: p.Node,
					Causes: x.explainer.Causes(p, placement.WhilePlaced), Reason: view.Violation(x.explainer, p),
				})
			}
		})
	})
}
