package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	maxTemplates  = 16
	maxAddedNodes = 10_000
	// minDomains can call for more nodes than there are pods to place.
	minNodesTried = 128
	hostnameLabel = "kubernetes.io/hostname"
)

func checkTemplates(c *request.Compiler, nodes []*v1.Node) {
	list := c.Field("nodeTemplates")
	if len(nodes) > maxTemplates {
		list.Fail("has %d templates; the most is %d", len(nodes), maxTemplates)
	}
	request.EachNamed(list, nodes, validate.Node)
}

// planCapacity ends a scenario that has been played, with nodes added for what it
// left pending or stranded. start goes back to before the scenario.
func (s *simulation) planCapacity(start func(), lastID uint64) *v1.SimulateResponse {
	unforced := s.checkpoint()
	s.forceOff()
	played, newest := s.checkpoint(), s.state.LastID()
	taken := map[string]bool{}
	for n := range s.state.Nodes.From("") {
		taken[n.Name()] = true
	}
	hard := newSizing(make([]int, len(s.templates)), max(s.unserved(newest), minNodesTried), func(counts []int) (merit, error) {
		played()
		s.addNodes(counts, taken)
		left := s.unserved(newest)
		return merit{unplaced: left, final: left == 0}, s.err
	})
	counts, err := hard.solve()
	if err != nil {
		return nil
	}
	withMoves := s.sizeWithMoves(hard, func(counts []int) {
		played()
		s.addNodes(counts, taken)
	}, newest)
	if s.stopped() {
		return nil
	}
	if played(); !s.force {
		unforced()
	}
	added := s.addNodes(counts, taken)
	response := s.report(lastID)
	if s.stopped() {
		return nil
	}
	response.AddedNodes, response.RoomMoves = added, withMoves.moves
	arrivals := slices.DeleteFunc(view.PodChanges(s.loop.Tx.Changes()), func(change view.PodChange) bool { return !change.Arrived() || change.After.ID > newest })
	s.explainUnplaced(response, counts, taken, withMoves)

	soft := newSizing(counts, len(arrivals), func(counts []int) (merit, error) {
		// Placed pods do not move to a better node, so it has to be there first.
		start()
		s.addNodes(counts, taken)
		s.play()
		s.forceOff()
		return s.softMerit(arrivals), s.err
	})
	soft.stopsAtPlateau = true
	softCounts, err := soft.solve()
	if err != nil {
		return nil
	}
	for i, template := range s.templates {
		response.Needs = append(response.Needs, &v1.NodeNeed{
			Template: template.GetName(), Count: int32(counts[i]), CountForSoftRules: int32(softCounts[i]), NeededWithMoves: int32(withMoves.counts[i]),
		})
	}
	return response
}

// unserved counts the pods that wait for a node, or for one that admits their
// group's new spec. Those after newest came with an added node and do not count,
// or each would ask for more.
func (s *simulation) unserved(newest uint64) int {
	pods := s.pending()
	for g := range s.loop.Groups.Unfinished {
		pods = append(pods, slices.DeleteFunc(s.state.Members.Of(g).Outdated.Flat(), placement.Pending.Has)...)
	}
	return len(slices.DeleteFunc(pods, func(p *placement.Pod) bool { return p.ID > newest }))
}

// softMerit sums up how well the soft rules of some pods are met now.
func (s *simulation) softMerit(pods []view.PodChange) merit {
	m := merit{final: true}
	for _, change := range pods {
		if p := s.state.Pod(change.After.Namespace, change.After.Name); p != nil && p.Node != "" {
			evaluation := s.state.Scheduler.Evaluate(p)
			if g := s.state.Group(p.Namespace, p.Group); g != nil && s.state.Outdated(g, p) {
				m.unplaced++
			}
			m.score, m.final = m.score.Plus(evaluation.Score, 1), m.final && evaluation.Optimal
		} else {
			m.unplaced, m.final = m.unplaced+1, false
		}
	}
	return m
}

// newNodes returns the first nodes of a template whose names are not taken.
func newNodes(template *v1.Node, count int, taken map[string]bool) (nodes []*v1.Node) {
	for number := 1; len(nodes) < count; number++ {
		n := view.NodeSettings(template)
		if n.Name += "-" + strconv.Itoa(number); taken[n.GetName()] {
			continue
		}
		if _, has := n.GetLabels()[hostnameLabel]; has {
			n.Labels = maps.Clone(n.GetLabels())
			n.Labels[hostnameLabel] = n.GetName()
		}
		nodes = append(nodes, n)
	}
	return nodes
}

func (s *simulation) addNodes(counts []int, taken map[string]bool) (added []*v1.Node) {
	for i, template := range s.templates {
		added = append(added, newNodes(template, counts[i], taken)...)
	}
	s.register(added)
	return added
}

func (s *simulation) register(nodes []*v1.Node) {
	s.do(func() {
		for _, object := range nodes {
			var n *placement.Node
			if n, s.err = placement.CompileNode(object); s.err != nil {
				return
			}
			s.loop.Tx.PutNode(*n)
		}
	})
}

// explainUnplaced adds to each reason what one more node of each template would
// have against the pod.
func (s *simulation) explainUnplaced(response *v1.SimulateResponse, counts []int, taken map[string]bool, withMoves movesOutcome) {
	if len(response.GetUnplaced()) == 0 {
		return
	}
	var extra []*v1.Node
	for i, template := range s.templates {
		extra = append(extra, newNodes(template, counts[i]+1, taken)[counts[i]])
	}
	if s.register(extra); s.stopped() {
		return
	}
	type alike struct {
		spec   *v1.PodSpec
		reason string
	}
	notes, capped := map[alike]string{}, false
	for _, shown := range response.GetUnplaced() {
		p, key := s.state.Pod(shown.GetNamespace(), shown.GetName()), alike{shown.GetSpec(), shown.GetStatus().GetReason()}
		if p == nil || p.Node != "" {
			capped = capped || p != nil && !shown.GetStatus().GetNodeLost()
			continue
		}
		if withMoves.placed[p.ID] {
			shown.Status.Reason += withMoves.note()
			continue
		}
		if _, known := notes[key]; !known {
			notes[key] = s.whyNoNodeHelps(p, extra, withMoves.unsure)
		}
		shown.Status.Reason += notes[key]
	}
	if capped {
		response.Warnings = append(response.Warnings, &v1.Warning{
			Field: "nodeTemplates", Message: fmt.Sprintf("more nodes would place more pods; a plan adds at most %d", maxAddedNodes),
		})
	}
}

func (s *simulation) whyNoNodeHelps(p *placement.Pod, extra []*v1.Node, unsure bool) string {
	if p.Pin != "" || p.ForOneNode() {
		return "; no new node helps, since it is meant for that one"
	}
	// Templates that differ only in their zone usually fail in the same way.
	var complaints []string
	templates := map[string][]string{}
	for i, n := range extra {
		there := p.Detached()
		there.Node = n.GetName()
		complaint := cmp.Or(s.explainer.Complaint(there, placement.Admission), "admits it, but not its whole set")
		if templates[complaint] == nil {
			complaints = append(complaints, complaint)
		}
		templates[complaint] = append(templates[complaint], s.templates[i].GetName())
	}
	for i, complaint := range complaints {
		complaints[i] = fmt.Sprintf("one from %s %s", view.ListSome(templates[complaint]), complaint)
	}
	if unsure {
		return "; no new node helps by itself, and the search for moves was cut short: " + strings.Join(complaints, "; ")
	}
	return "; no new node helps: " + strings.Join(complaints, "; ")
}
