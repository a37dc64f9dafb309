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

// maxGroups is how many groups a failure lists.
const maxGroups = 20

// A failure sums up what would follow the loss of some nodes.
type failure struct {
	Revision    uint64         `json:"revision"`
	FailedNodes []string       `json:"failedNodes"`
	Moved       int            `json:"moved"`
	Arrivals    map[string]int `json:"arrivals"` // by node
	Removed     int            `json:"removed"`
	// Stranded leaves out the pods that are pending already.
	Stranded problems `json:"stranded"`
	// NeedForce counts the stranded pods that have somewhere to go, if somebody moves them.
	NeedForce int `json:"needForce"`
	// Groups are the hardest hit of the GroupsHit that would lose a pod, or end up unwell.
	Groups    []groupOutcome `json:"groups"`
	GroupsHit int            `json:"groupsHit"`
	Warnings  []string       `json:"warnings"`
}

type groupOutcome struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Before    int32  `json:"before"`
	Survivors int32  `json:"survivors"`
	After     int32  `json:"after"`     // on live nodes
	Lost      int32  `json:"lost"`      // left on lost ones
	Violating int32  `json:"violating"` // of After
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
		Revision: r.GetRevision(), FailedNodes: r.GetFailedNodes(), Moved: len(r.GetMoves()), Removed: len(r.GetRemoved()),
		Arrivals: map[string]int{}, Stranded: d.mirror.stranded(r.GetUnplaced()), Warnings: []string{},
	}
	for _, move := range r.GetMoves() {
		f.Arrivals[move.GetTo()]++
		if move.GetNeedsForce() { // only from an older member
			f.NeedForce++
		}
	}
	for _, stuck := range r.GetStranded() {
		if stuck.GetTo() != "" {
			f.NeedForce++
		}
	}
	for _, warning := range r.GetWarnings() {
		f.Warnings = append(f.Warnings, warning.GetMessage())
	}

	var hit []groupOutcome
	for _, g := range r.GetGroups() {
		end := g.GetStatus()
		o := groupOutcome{g.GetNamespace(), g.GetName(), g.GetBefore(), g.GetSurvivors(), end.GetPlaced() - end.GetLost(), end.GetLost(), end.GetViolating()}
		if min(o.Survivors, o.After) < o.Before || o.Lost > 0 || o.Violating > 0 {
			hit = append(hit, o)
		}
	}
	slices.SortStableFunc(hit, func(a, b groupOutcome) int {
		return cmp.Or(cmp.Compare(a.share(a.After), b.share(b.After)), cmp.Compare(a.share(a.Survivors), b.share(b.Survivors)))
	})
	f.Groups, f.GroupsHit = first(hit, maxGroups), len(hit)
	return f, nil
}

// stranded returns those of the unplaced pods that have a node at present.
func (m *mirror) stranded(unplaced []*v1.Pod) problems {
	m.mu.RLock()
	defer m.mu.RUnlock()
	list := problems{Pods: []problem{}}
	for _, p := range unplaced {
		if now := m.pods[podName{p.GetNamespace(), p.GetName()}]; now != nil && now.node == "" {
			continue
		}
		if list.Total++; list.Total <= maxRows {
			list.Pods = append(list.Pods, problem{Namespace: p.GetNamespace(), Name: p.GetName(), Reason: p.GetStatus().GetReason()})
		}
	}
	return list
}
