package engine

import (
	"fmt"
	"math"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// An explanation names every node, so one call explains few pods.
const (
	MaxExplainPods     = 100
	maxExplainVerdicts = 1_000_000
)

func (p *preparation) explain(r *v1.ExplainRequest) *Op {
	for i, ref := range r.GetStored() {
		validate.PodRef(p.Field("stored").Index(i), ref)
	}
	candidates, groups := p.candidates(r.GetPods()), p.groups(r.GetGroups())
	count := len(r.GetStored()) + len(candidates) + len(groups)
	if count == 0 {
		p.Field("pods").Fail("is required, or else stored: give at least one pod")
	}
	maxVerdicts := math.MaxInt
	if r.MaxVerdicts != nil {
		if maxVerdicts = int(r.GetMaxVerdicts()); maxVerdicts < 0 {
			p.Field("maxVerdicts").Fail("cannot be negative")
		}
	}
	return readingInTerm(count*100, func(e explain.Explainer, _ *LeaderState) (*v1.ExplainResponse, error) {
		s := e.State
		if most := max(1, min(MaxExplainPods, maxExplainVerdicts/max(1, s.Nodes.Len()))); count > most {
			return nil, apierror.New(v1.ErrorReason_ERROR_REASON_TOO_LARGE,
				"with %d nodes one call explains at most %d pods, not %d; split it", s.Nodes.Len(), most, count)
		}
		return explainPods(e, r.GetStored(), candidates, groups, maxVerdicts)
	})
}

func explainPods(
	e explain.Explainer, stored []*v1.PodRef, candidates []*candidate, groups []givenGroup, maxVerdicts int,
) (*v1.ExplainResponse, error) {
	s := e.State
	pods, err := findPods(s, "stored", stored)
	if err != nil {
		return nil, err
	}
	if candidates, err = resolve(s, candidates); err != nil {
		return nil, err
	}
	if err := checkGroupReferences(s, groups); err != nil {
		return nil, err
	}
	var w warnings
	for i, p := range pods {
		if p == nil {
			return nil, podNotFound(namespaceOf(stored[i]), stored[i].GetName())
		}
		w.advise(fmt.Sprintf("stored[%d].spec", i), explain.AdvisePod(s, p))
	}
	for _, c := range candidates {
		pods = append(pods, &c.Pod)
		w.advise(fmt.Sprintf("pods[%d].spec", c.index), explain.AdvisePod(s, &c.Pod))
	}
	for i, g := range groups {
		first := s.NewPod(g.Group, g.FirstName())
		pods = append(pods, &first)
		w.advise(fmt.Sprintf("groups[%d]", i), explain.AdviseGroup(s, g.Group))
	}
	response := &v1.ExplainResponse{Warnings: w.list(), Revision: s.Revision()}
	allowance := allowanceOf(s)
	for _, p := range pods {
		if err := allowance.check(); err != nil {
			return nil, err
		}
		response.Explanations = append(response.Explanations, e.Explain(p, maxVerdicts))
	}
	return response, nil
}
