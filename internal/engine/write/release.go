package write

import (
	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func release(c *request.Compiler, r *v1.ReleaseRequest) Op {
	request.Refs(c.Field("pods"), r.GetPods())
	bySelector := !validate.Blank(r.GetSelector())
	switch {
	case len(r.GetPods()) == 0 && !bySelector:
		c.Field("pods").Fail("is required, or else selector; the selector * means every pod")
	case len(r.GetPods()) > 0 && bySelector:
		c.Field("selector").Fail("cannot be combined with pods")
	case !bySelector && (r.GetNamespace() != "" || r.GetAllNamespaces()):
		c.Field("namespace").Fail("applies only to selector; give each of pods its own namespace")
	}
	pods := c.ScopedSelector(r, r.GetAllNamespaces())

	return newOp(func(w *Writer) (*v1.ReleaseResponse, error) {
		response := &v1.ReleaseResponse{}
		found, err := request.FindPods(w.state, "pods", r.GetPods())
		if err != nil {
			return nil, err
		}
		if bySelector {
			found, response.More = firstMatching(w.state, pods)
		}
		for _, pod := range found {
			if pod != nil {
				response.Released = append(response.Released, view.Ref(pod))
				w.gate.Remove(pod, disrupt.Released)
			}
		}
		return response, nil
	})
}

// firstMatching returns as many pods as one call may release, by namespace and name.
func firstMatching(s *placement.State, pods selector.Selector) (found []*placement.Pod, more bool) {
	for p := range (request.Page{Size: meter.MaxObjects}).Pods(s, "", pods, placement.AnyPhase) {
		if s.Work.Charge(1); s.Pods.Matches(pods, p) {
			if len(found) == meter.MaxObjects {
				return found, true
			}
			found = append(found, p)
		}
	}
	return found, false
}
