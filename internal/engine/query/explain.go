package query

import (
	"fmt"
	"math"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/engine/reconcile"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// An explanation names every node, so one call explains few pods.
const (
	MaxExplainPods     = 100
	maxExplainVerdicts = 1_000_000
)

func explainCall(c *request.Compiler, r *v1.ExplainRequest) Op {
	for i, ref := range r.GetStored() {
		validate.Ref(c.Field("stored").Index(i), ref)
	}
	given, groups := c.Pods(r.GetPods()), c.Groups(r.GetGroups())
	count := len(r.GetStored()) + len(given) + len(groups)
	if count == 0 {
		c.Field("pods").Fail("is required, or else stored: give at least one pod")
	}
	maxVerdicts := math.MaxInt
	if r.MaxVerdicts != nil {
		if maxVerdicts = int(r.GetMaxVerdicts()); maxVerdicts < 0 {
			c.Field("maxVerdicts").Fail("cannot be negative")
		}
	}
	return newOp(count*100, func(e explain.Explainer, _ *reconcile.Memory) (*v1.ExplainResponse, error) {
		if most := max(1, min(MaxExplainPods, maxExplainVerdicts/max(1, e.State.Nodes.Len()))); count > most {
			return nil, apierror.New(v1.ErrorReason_ERROR_REASON_TOO_LARGE,
				"with %d nodes one call explains at most %d pods, not %d; split it", e.State.Nodes.Len(), most, count)
		}
		return explainPods(e, r.GetStored(), given, groups, maxVerdicts)
	})
}

func explainPods(
	e explain.Explainer, stored []*v1.PodRef, given []*request.Pod, groups []request.Group, maxVerdicts int,
) (*v1.ExplainResponse, error) {
	s := e.State
	pods, err := request.FindPods(s, "stored", stored)
	if err != nil {
		return nil, err
	}
	if given, err = request.Resolve(s, given); err != nil {
		return nil, err
	}
	if err := request.CheckGroupReferences(s, groups); err != nil {
		return nil, err
	}
	var warnings view.Warnings
	for i, p := range pods {
		if p == nil {
			return nil, request.PodNotFound(request.NamespaceOf(stored[i]), stored[i].GetName())
		}
		warnings.Consult(s, fmt.Sprintf("stored[%d].spec", i), func() []*v1.Warning { return explain.AdvisePod(s, p) })
	}
	for _, p := range given {
		pods = append(pods, &p.Pod)
		warnings.Consult(s, fmt.Sprintf("pods[%d].spec", p.Index), func() []*v1.Warning { return explain.AdvisePod(s, &p.Pod) })
	}
	for i, g := range groups {
		first := s.NewPod(g.Group, g.FirstName())
		pods = append(pods, &first)
		warnings.Consult(s, fmt.Sprintf("groups[%d]", i), func() []*v1.Warning { return explain.AdviseGroup(s, g.Group) })
	}
	response := &v1.ExplainResponse{Warnings: warnings.List(), Revision: s.Revision()}
	for i, p := range pods {
		x := e.Explain(p, maxVerdicts)
		if i < len(stored) && x.GetReason() == "" {
			x.Reason = view.WhyNotStarted(s, p)
		}
		if i < len(stored) {
			x.Queue, x.EndTime = view.Queue(s, p), view.EndTime(p)
		}
		response.Explanations = append(response.Explanations, x)
	}
	return response, nil
}
