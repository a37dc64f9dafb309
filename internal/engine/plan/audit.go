package plan

import (
	"iter"

	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// placedPods yields the selected pods that have a node, by namespace and name, until the
// sandbox stops.
func (x *sandbox) placedPods(pods selector.Selector) iter.Seq[*placement.Pod] {
	return func(yield func(*placement.Pod) bool) {
		for p := range x.state.Pods.InOrder(pods, placement.Placed) {
			if x.stopped() || !yield(p) {
				return
			}
		}
	}
}

// violators yields those of placedPods that break a hard rule. The state must not change meanwhile.
func (x *sandbox) violators(pods selector.Selector) iter.Seq[*placement.Pod] {
	return func(yield func(*placement.Pod) bool) {
		screen := x.state.Scheduler.NewScreen(placement.WhilePlaced)
		for p := range x.placedPods(pods) {
			if screen.Suspects(p) && x.state.Scheduler.Violations(p, placement.WhilePlaced) != nil && !yield(p) {
				return
			}
		}
	}
}

func audit(c *request.Compiler, r *v1.AuditRequest) Op {
	pods := c.PodSelector(r)
	return newOp(func(x *sandbox) *v1.AuditResponse {
		response := &v1.AuditResponse{Revision: x.revision}
		for p := range x.violators(pods) {
			if response.Total++; len(response.Violations) < meter.MaxObjects {
				response.Violations = append(response.Violations, &v1.Violation{
					Namespace: p.Namespace, Name: p.Name, Node: p.Node,
					Causes: x.explainer.Causes(p, placement.WhilePlaced), Reason: view.Violation(x.explainer, p),
				})
			}
		}
		return response
	})
}
