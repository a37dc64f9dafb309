package ui

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A failure is what would follow the loss of some nodes.
type failure struct {
	Revision    uint64         `json:"revision"`
	FailedNodes []string       `json:"failedNodes"`
	Arrivals    map[string]int `json:"arrivals"` // by node
	// Counts are of all the pods of each fate, and Pods has those that the page asked for.
	Counts map[fate]int           `json:"counts"`
	Pods   map[fate]rows[outcome] `json:"pods"`
	// Opened is what would become of the pod that the page has open, if anything.
	Opened *outcome `json:"opened"`
	// Groups would lose a pod, or end up unwell. The hardest hit come first.
	Groups   rows[groupOutcome] `json:"groups"`
	Warnings []string           `json:"warnings"`

	outcomes []outcome // by name
}

// A fate is what a failure does to a pod.
type fate string

const (
	stranded  fate = "stranded"  // it has no live node, and none would take it
	evicted   fate = "evicted"   // it loses its live node to another pod, and finds none
	needsHand fate = "needsHand" // it has somewhere to go, if somebody moves it
	moved     fate = "moved"
	removed   fate = "removed"
	started   fate = "started" // it is new or pending, and gets a node
)

type outcome struct {
	objectName
	Fate   fate   `json:"fate"`
	From   string `json:"from"`
	To     string `json:"to"`
	Reason string `json:"reason"`
}

type groupOutcome struct {
	objectName
	Before    int32 `json:"before"`
	Survivors int32 `json:"survivors"`
	After     int32 `json:"after"`     // on live nodes
	Lost      int32 `json:"lost"`      // left on lost ones
	Violating int32 `json:"violating"` // of After
}

func (g groupOutcome) share(pods int32) float64 { return float64(pods) / float64(max(1, g.Before)) }

func (d *dashboard) simulateFailure(ctx context.Context, query url.Values) (*failure, error) {
	nodes := query.Get("nodes")
	if strings.TrimSpace(nodes) == "" {
		return nil, status.Error(codes.InvalidArgument, "give a selector for the nodes that fail")
	}
	r, err := d.Cluster.Simulate(ctx, &v1.SimulateRequest{Fail: nodes})
	if err != nil {
		return nil, err
	}
	f := &failure{
		Revision: r.GetRevision(), FailedNodes: r.GetFailedNodes(), Arrivals: map[string]int{}, Counts: map[fate]int{},
		Groups: firstRows(groupsHit(r.GetGroups()), maxRows), Warnings: []string{}, outcomes: d.mirror.outcomes(r),
	}
	for _, o := range f.outcomes {
		if f.Counts[o.Fate]++; o.Fate == moved || o.Fate == started {
			f.Arrivals[o.To]++
		}
	}
	for _, warning := range r.GetWarnings() {
		f.Warnings = append(f.Warnings, warning.GetMessage())
	}
	return f, nil
}

// outcomes returns one for each pod that a simulation touches. That leaves out those that are pending already.
func (m *mirror) outcomes(r *v1.SimulateResponse) (all []outcome) {
	add := func(f fate, move *v1.Move) {
		all = append(all, outcome{nameOf(move), f, move.GetFrom(), move.GetTo(), move.GetReason()})
	}
	for _, move := range r.GetMoves() {
		if move.GetNeedsForce() { // only from an older member
			add(needsHand, move)
		} else {
			add(moved, move)
		}
	}
	for _, move := range r.GetStranded() {
		if move.GetTo() != "" {
			add(needsHand, move)
		} else {
			add(stranded, move)
		}
	}
	for _, move := range r.GetRemoved() {
		add(removed, move)
	}
	for _, move := range r.GetPlaced() {
		add(started, move)
	}
	all = append(all, m.displaced(r)...)
	slices.SortFunc(all, func(a, b outcome) int { return cmp.Or(a.compare(b.objectName), cmp.Compare(a.Fate, b.Fate)) })
	return all
}

// displaced returns the outcomes of the pods that would end up pending.
func (m *mirror) displaced(r *v1.SimulateResponse) (all []outcome) {
	failed := map[string]bool{}
	for _, name := range r.GetFailedNodes() {
		failed[name] = true
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	for _, p := range r.GetUnplaced() {
		o, now := outcome{objectName: nameOf(p), Fate: stranded, Reason: p.GetStatus().GetReason()}, m.pods[nameOf(p)]
		if now != nil {
			o.From = now.node
		}
		// One that keeps a node is among the response's stranded.
		if p.GetStatus().GetNode() != "" || now != nil && now.node == "" {
			continue
		}
		if winner := p.GetStatus().GetEvictedFor(); winner != nil && !failed[o.From] {
			o.Fate, o.Reason = evicted, "evicted for "+winner.GetNamespace()+"/"+winner.GetName()+"; "+o.Reason
		}
		all = append(all, o)
	}
	return all
}

func groupsHit(groups []*v1.GroupOutcome) (hit []groupOutcome) {
	for _, g := range groups {
		end := g.GetStatus()
		o := groupOutcome{nameOf(g), g.GetBefore(), g.GetSurvivors(), end.GetPlaced() - end.GetLost(), end.GetLost(), end.GetViolating()}
		if min(o.Survivors, o.After) < o.Before || o.Lost > 0 || o.Violating > 0 {
			hit = append(hit, o)
		}
	}
	slices.SortStableFunc(hit, func(a, b groupOutcome) int {
		return cmp.Or(cmp.Compare(a.share(a.After), b.share(b.After)), cmp.Compare(a.share(a.Survivors), b.share(b.Survivors)))
	})
	return hit
}

// narrowFailure lists the first pods of each fate that match the page's search, or whose nodes do.
func (d *dashboard) narrowFailure(ctx context.Context, whole *failure, query url.Values) (*failure, error) {
	n, err := rowsWanted(query)
	if err != nil {
		return nil, err
	}
	s, _ := d.parseSearch(ctx, query.Get("selector")) // the map reports a bad one
	f, m := *whole, &d.mirror
	f.Pods = map[fate]rows[outcome]{}
	m.mu.RLock()
	defer m.mu.RUnlock()
	nodeMatches := func(name string) bool { return m.nodes[name] != nil && s.matchesNode(m.nodes[name]) }
	for _, o := range f.outcomes {
		if o.objectName == (objectName{query.Get("namespace"), query.Get("name")}) {
			f.Opened = &o
		}
		if p := m.pods[o.objectName]; s.blank() || p != nil && s.matchesPod(p) || nodeMatches(o.From) || nodeMatches(o.To) {
			list := f.Pods[o.Fate]
			if list.Total++; list.Total <= n {
				list.Rows = append(list.Rows, o)
			}
			f.Pods[o.Fate] = list
		}
	}
	return &f, nil
}
