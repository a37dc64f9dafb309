package engine

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/testing/naive"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func (s *script) send(request proto.Message) {
	before := worldOf(s.leader)
	response, err := s.try(request)
	var refusal *apierror.Error
	if errors.As(err, &refusal) {
		s.printf("%s: %s", refusal.Code, refusal.Message)
		for _, v := range refusal.Violations[min(1, len(refusal.Violations)):] {
			s.printf("  %s: %s", v.Field, v.Description)
		}
		return
	} else if err != nil {
		s.t.Fatal(err)
	}

	answered := map[string]bool{}
	if r, ok := response.(withPods); ok && !s.HasArg("brief") {
		for _, p := range r.GetPods() {
			s.printPod(p)
			answered[p.GetName()] = true
		}
	}
	if r, ok := response.(*v1.ExplainResponse); ok {
		s.printExplanation(r.GetExplanations()[0])
	}
	s.printPlan(response)
	if r, ok := response.(interface{ GetWarnings() []*v1.Warning }); ok {
		for _, w := range r.GetWarnings() {
			s.printf("warning: %s", strings.TrimPrefix(w.GetField()+": "+w.GetMessage(), ": "))
		}
	}
	s.printEffects(before, answered)
}

func (s *script) printPlan(response proto.Message) {
	if r, ok := response.(interface{ GetEvictions() []*v1.Eviction }); ok {
		for _, e := range r.GetEvictions() {
			s.printMoves("for "+e.GetEvictedFor().GetName(), e.GetMove())
		}
	}
	if r, ok := response.(interface{ GetRemoved() []*v1.Move }); ok && !s.HasArg("brief") {
		s.printMoves("removed", r.GetRemoved()...)
	}
	if r, ok := response.(interface{ GetDisplaced() []*v1.Move }); ok && !s.HasArg("brief") {
		s.printMoves("displaced", r.GetDisplaced()...)
	}
	if r, ok := response.(interface{ GetChanges() []*v1.Change }); ok {
		for _, c := range r.GetChanges() {
			if strings.Contains(c.GetDetail(), "kept") || c.GetKind() == "Pod" && c.GetDetail() != "" {
				s.printf("%s: %s", c.GetName(), c.GetDetail())
			}
		}
	}
	if r, ok := response.(interface{ GetMoves() []*v1.Move }); ok {
		s.printMoves("move", r.GetMoves()...)
	}
	switch r := response.(type) {
	case *v1.AuditResponse:
		for _, v := range r.GetViolations() {
			s.printf("%s does not hold: %s", v.GetName(), v.GetReason())
		}
	case *v1.RebalanceResponse:
		if s.printMoves("remains", r.GetRemaining()...); r.GetMore() {
			s.printf("and more")
		}
	case *v1.MovePodsResponse:
		s.printMoves("skipped", r.GetSkipped()...)
	case *v1.DrainResponse:
		s.printMoves("remains", r.GetRemaining()...)
		s.printMoves("resident", r.GetResidents()...)
	case *v1.SimulateResponse:
		s.printSimulation(r)
	}
}

func (s *script) printMoves(what string, moves ...*v1.Move) {
	for _, m := range moves {
		line := fmt.Sprintf("%s: %s %s -> %s", what, m.GetName(), cmp.Or(m.GetFrom(), "none"), cmp.Or(m.GetTo(), "none"))
		if m.GetNeedsForce() {
			line += " by force"
		}
		s.printf("%s", strings.TrimSuffix(line+": "+m.GetReason(), ": "))
	}
}

func (s *script) printSimulation(r *v1.SimulateResponse) {
	s.printMoves("placed", r.GetPlaced()...)
	s.printMoves("stranded", r.GetStranded()...)
	for _, p := range r.GetUnplaced() {
		s.printf("%s is unplaced: %s", p.GetName(), p.GetStatus().GetReason())
	}
	for _, g := range r.GetGroups() {
		s.printf("%s: %d of %d survive, %d in the end", g.GetName(), g.GetSurvivors(), g.GetBefore(), g.GetStatus().GetPlaced()-g.GetStatus().GetLost())
	}
	for _, need := range r.GetNeeds() {
		s.printf("%s: %d needed, %d for soft rules", need.GetTemplate(), need.GetCount(), need.GetCountForSoftRules())
	}
}

func (s *script) printEffects(before *naive.World, answered map[string]bool) {
	if s.HasArg("brief") || s.watch != nil || s.audience != nil {
		return
	}
	after := worldOf(s.leader)
	for _, n := range after.Nodes {
		if lost := n.GetStatus().GetLost(); lost != before.Node(n.GetName()).GetStatus().GetLost() {
			s.printf("%s is %s", n.GetName(), map[bool]string{true: "lost", false: "back"}[lost])
		}
	}
	for _, p := range before.Pods {
		if after.Pod(p.GetNamespace(), p.GetName()) == nil {
			s.printf("%s is gone", p.GetName())
		}
	}
	for _, p := range after.Pods {
		old := before.Pod(p.GetNamespace(), p.GetName())
		if !answered[p.GetName()] && (old == nil || old.GetStatus().GetNode() != p.GetStatus().GetNode()) {
			s.printPod(p)
		}
	}
}

func (s *script) printPod(p *v1.Pod) {
	name := view.Qualified(p.GetNamespace(), p.GetName())
	if p.GetStatus().GetExisted() {
		name += " (existed)"
	}
	if isPending(p) {
		s.printf("%s waits: %s", name, p.GetStatus().GetReason())
	} else {
		s.printf("%s -> %s", name, p.GetStatus().GetNode())
	}
}

func (s *script) printExplanation(e *v1.Explanation) {
	for i, c := range e.GetCauses() {
		s.printf("cause %d: %s; %s %q; first on %d, alone on %d", i, c.GetRule(), c.GetOwner(), c.GetField(), c.GetFirstNodes(), c.GetSoleNodes())
	}
	for _, v := range e.GetVerdicts() {
		if v.GetRank() == 0 {
			s.printf("%s: refused by %v", v.GetNode(), v.GetCauses())
		} else {
			s.printf("%s: rank %d, points %d, excess %v, load %.2f", v.GetNode(), v.GetRank(), v.GetPoints(), v.GetExcess(), v.GetLoad())
		}
	}
}

func (s *script) printGroup(g *v1.Group) {
	status := g.GetStatus()
	s.printf("%s: %d desired, %d placed, %d pending, %d outdated", g.GetName(), status.GetDesired(), status.GetPlaced(), status.GetPending(), status.GetOutdated())
	if status.GetLost()+status.GetViolating() > 0 {
		s.printf("  %d lost, %d violating", status.GetLost(), status.GetViolating())
	}
	if status.GetReason() != "" {
		s.printf("  %s", status.GetReason())
	}
}

func (s *script) printEvents() {
	for _, e := range s.events {
		what := "put"
		if e.GetRemoved() {
			what = "removed"
		}
		if winner := e.GetEvictedFor(); winner != nil {
			what += " (evicted for " + winner.GetName() + ")"
		}
		switch p := e.GetPod(); {
		case p != nil:
			s.printf("@%d %s pod %s on %q", e.GetRevision(), what, p.GetName(), p.GetStatus().GetNode())
		case e.GetNode() != nil:
			s.printf("@%d %s node %s", e.GetRevision(), what, e.GetNode().GetName())
		default:
			s.printf("@%d %s group %s", e.GetRevision(), what, e.GetGroup().GetName())
		}
	}
	s.events = nil
}
