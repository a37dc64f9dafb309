package engine

import (
	"fmt"
	"maps"
	"slices"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A nodeChoice is the nodes that a request means, by name or by selector.
type nodeChoice struct {
	names    []string
	selector selector.Selector
}

func (p *preparation) nodeChoice(names []string, selectorText string) nodeChoice {
	p.names(p.Field("nodes"), names)
	switch {
	case len(names) == 0 && validate.Blank(selectorText):
		p.Field("nodes").Fail("is required, or else selector; the selector * means every node")
	case len(names) > 0 && selectorText != "":
		p.Field("selector").Fail("cannot be combined with names")
	}
	return nodeChoice{names, validate.NodeSelector(p.Field("selector"), selectorText)}
}

func (p *preparation) names(list validate.Field, names []string) {
	seen := validate.Unique{}
	for i, name := range names {
		validate.Name(list.Index(i), name)
		seen.Check(list, i, name)
	}
}

func (c nodeChoice) resolve(s *placement.State) ([]*placement.Node, error) {
	if len(c.names) == 0 {
		nodes := s.Nodes.Select(c.selector)
		if len(nodes) == 0 {
			return nil, apierror.New(v1.ErrorReason_ERROR_REASON_NOT_FOUND, "no node matches %s", c.selector)
		}
		if len(nodes) > MaxObjects {
			return nil, apierror.New(v1.ErrorReason_ERROR_REASON_TOO_LARGE,
				"%d nodes match %s and the most for one call is %d; narrow the selector", len(nodes), c.selector, MaxObjects)
		}
		return nodes, nil
	}
	nodes := make([]*placement.Node, len(c.names))
	for i, name := range c.names {
		if nodes[i] = s.Node(name); nodes[i] == nil {
			return nil, nodeNotFound(s, name)
		}
	}
	return nodes, nil
}

func nodeNotFound(s *placement.State, name string) error {
	return apierror.New(v1.ErrorReason_ERROR_REASON_NOT_FOUND, "there is no node %q%s", name, similarNode(s, name, 0))
}

func (p *preparation) updateNodes(r *v1.UpdateNodesRequest) *Op {
	choice := p.nodeChoice(r.GetNodes(), r.GetSelector())
	validate.Labels(p.Field("setLabels"), r.GetSetLabels())
	for i, key := range r.GetRemoveLabels() {
		validate.LabelKey(p.Field("removeLabels").Index(i), key)
	}
	validate.Taints(p.Field("addTaints"), r.GetAddTaints())
	for i, taint := range r.GetRemoveTaints() {
		validate.LabelKey(p.Field("removeTaints").Index(i).Field("key"), taint.GetKey())
	}
	return writing(func(b *Batch) (*v1.UpdateNodesResponse, error) {
		nodes, err := choice.resolve(b.state)
		if err != nil {
			return nil, err
		}
		var e edit
		for _, old := range nodes {
			n, err := updatedNode(old, r, !b.state.AtFirstLevel())
			if err != nil {
				return nil, err
			}
			e.putNode(b.tx, n)
		}
		var w warnings
		if b.state.AtFirstLevel() && len(r.GetSetLabels())+len(r.GetAddTaints()) > 0 {
			w.add("", func() string {
				return "until every member is upgraded, registering a node again removes this; set it once more afterwards"
			})
		}
		warnOfDrift, err := e.run(b, &w)
		if err != nil {
			return nil, err
		}
		b.advance(anyPriority)
		warnOfDrift()
		return &v1.UpdateNodesResponse{Changes: e.changes, Warnings: w.list()}, nil
	})
}

// updatedNode records what the operator has set only if marks is set.
func updatedNode(stored *placement.Node, r *v1.UpdateNodesRequest, marks bool) (*placement.Node, error) {
	old, n := stored.Object, editable(stored)
	n.Labels = writableCopy(old.GetLabels())
	for _, key := range r.GetRemoveLabels() {
		delete(n.Labels, key)
	}
	maps.Copy(n.Labels, r.GetSetLabels())

	n.Taints = slices.Clone(old.GetTaints())
	for _, gone := range r.GetRemoveTaints() {
		n.Taints = slices.DeleteFunc(n.Taints, namedBy(gone))
	}
	for _, added := range r.GetAddTaints() {
		n.Taints = withTaint(n.Taints, added)
	}
	if marks {
		markAsOperators(n, r)
	}
	if r.Cordoned != nil {
		setCordon(n, r.GetCordoned())
	}

	// Each addition was valid, but together with what was there they may be too many.
	var report validate.Report
	if validate.NodeGrowth(report.Field(fmt.Sprintf("(node %s)", n.GetName())), old, n); report.Err() != nil {
		return nil, report.Err()
	}
	return placement.CompileNode(n)
}

// namedBy matches the taints with a pattern's key and, if it has one, its effect.
func namedBy(pattern *v1.Taint) func(*v1.Taint) bool {
	return func(t *v1.Taint) bool {
		return t.GetKey() == pattern.GetKey() &&
			(pattern.GetEffect() == v1.Taint_EFFECT_UNSPECIFIED || pattern.GetEffect() == t.GetEffect())
	}
}
