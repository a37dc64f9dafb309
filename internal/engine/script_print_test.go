package engine

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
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
	if r, ok := response.(*v1.ReportResponse); ok {
		for i, given := range request.(*v1.ReportRequest).GetReports() {
			if a := r.GetAnswers()[i]; given.GetState() == v1.Task_STATE_STARTING || a.GetAction() != v1.Answer_ACTION_GO && a.GetUid() == "" {
				s.printf("%s", strings.TrimSuffix(fmt.Sprintf("%s: %s: %s", given.GetName(), strings.TrimPrefix(a.GetAction().String(), "ACTION_"), a.GetReason()), ": "))
			}
		}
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
	if r, ok := response.(interface{ GetWaiting() []*v1.Move }); ok {
		s.printMoves("waits", r.GetWaiting()...)
	}
	switch r := response.(type) {
	case *v1.AuditResponse:
		for _, v := range r.GetViolations() {
			s.printf("%s does not hold: %s", v.GetName(), v.GetReason())
		}
	case *v1.RebalanceResponse:
		s.printMoves("with force", r.GetWithForce()...)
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
		if g.FewestReady != nil {
			s.printf("  at least %d ready on the way, and %d in the end", g.GetFewestReady(), g.GetStatus().GetReady())
		}
	}
	for _, need := range r.GetNeeds() {
		s.printf("%s: %d needed, %d for soft rules", need.GetTemplate(), need.GetCount(), need.GetCountForSoftRules())
		if r.RoomMoves != nil || need.GetNeededWithMoves() != need.GetCount() {
			s.printf("  %d with moves", need.GetNeededWithMoves())
		}
	}
	s.printMoves("to move", r.GetRoomMoves()...)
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
	if status.GetReady()+status.GetRestarting()+status.GetSucceeded() > 0 {
		s.printf("  version %d, %d ready, %d succeeded%s", status.GetVersion(), status.GetReady(), status.GetSucceeded(), flags(map[string]bool{
			"rolling": status.GetRolling(), "stalled": status.GetStalled(), "paused": status.GetPaused(),
			"rolled back": status.GetRolledBackFrom() > 0, "finished": status.GetFinished(),
		}))
	}
	if status.GetReason() != "" {
		s.printf("  %s", status.GetReason())
	}
}

func (s *script) printTask(t *v1.Task) {
	s.printf("%s/%d on %s: %s%s", t.GetName(), t.GetGeneration(), t.GetNode(), strings.ToLower(strings.TrimPrefix(t.GetState().String(), "STATE_")), flags(map[string]bool{
		"outgoing": t.GetOutgoing(), "stop": t.GetStop(), "waiting": t.GetWaiting(), "overdue": t.GetOverdue(), "node lost": t.GetNodeLost(),
		"failing": t.GetFailing(),
	}))
}

// flags lists those that are set, each after a comma.
func flags(set map[string]bool) (text string) {
	for _, name := range slices.Sorted(maps.Keys(set)) {
		if set[name] {
			text += ", " + name
		}
	}
	return text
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
		case e.GetTask() != nil:
			fmt.Fprintf(&s.out, "@%d %s task ", e.GetRevision(), what)
			s.printTask(e.GetTask())
		case e.GetNode() != nil:
			s.printf("@%d %s node %s", e.GetRevision(), what, e.GetNode().GetName())
		default:
			s.printf("@%d %s group %s", e.GetRevision(), what, e.GetGroup().GetName())
		}
	}
	s.events = nil
}
