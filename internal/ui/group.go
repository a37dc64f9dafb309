package ui

import (
	"cmp"
	"context"
	"net/url"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/schedd-project/schedd/internal/order"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// maxRollouts is how many are listed. Each costs a call.
const maxRollouts = 20

type groupDetails struct {
	Group    message        `json:"group"`
	Versions []message      `json:"versions"` // without their specs
	Selector string         `json:"selector"` // for its pods
	Pods     rows[podRow]   `json:"pods"`     // those in trouble come first
	PodsOn   map[string]int `json:"podsOn"`   // by node
	Reported bool           `json:"reported"` // some pod has a task, or should
}

func (d *dashboard) describeGroup(ctx context.Context, query url.Values) (*groupDetails, error) {
	r, err := d.Cluster.GetGroup(ctx, &v1.GetGroupRequest{Namespace: query.Get("namespace"), Name: query.Get("name"), WithVersions: true})
	if err != nil {
		return nil, err
	}
	for _, version := range r.GetVersions() {
		version.Spec = nil
	}
	name := nameOf(r.GetGroup())
	details := &groupDetails{
		Group: message{r.GetGroup()}, Versions: messages(r.GetVersions()),
		Selector: family{name.Namespace, selector.Group, name.Name}.selector(), PodsOn: map[string]int{},
	}

	m := &d.mirror
	m.mu.RLock()
	defer m.mu.RUnlock()
	troubled := func(p *pod) bool {
		state := m.stateOfPod(p)
		return state == podPending || state == podLost || state.unready() || m.tasks.newTaskOf(p) != ""
	}
	var pods rows[*pod]
	for _, p := range m.pods {
		if p.group == name.Name && p.Namespace == name.Namespace {
			pods.add(p, maxPods, func(a, b *pod) int { return cmp.Or(order.TrueFirst(troubled(a), troubled(b)), a.compare(b.objectName)) })
			details.PodsOn[p.node]++
			details.Reported = details.Reported || m.tasks.stateOf(p) != podPlaced
		}
	}
	details.Pods = showRows(pods, m.podRow)
	return details, nil
}

// listRollouts returns the groups whose rollouts are under way, paused or rolled back, with the
// stalled ones first. Each has only its name and status.
func (d *dashboard) listRollouts(ctx context.Context, _ url.Values) (*rows[message], error) {
	groups := d.mirror.rollouts()
	list := &rows[message]{Rows: []message{}, Total: len(groups)}
	for _, g := range first(groups, maxRollouts) {
		// A watch has no counts, and no reason.
		r, err := d.Cluster.GetGroup(ctx, &v1.GetGroupRequest{Namespace: g.Namespace, Name: g.Name})
		switch {
		case status.Code(err) == codes.NotFound:
			list.Total--
		case err != nil:
			return nil, err
		default:
			list.Rows = append(list.Rows, message{&v1.Group{Namespace: g.Namespace, Name: g.Name, Status: r.GetGroup().GetStatus()}})
		}
	}
	return list, nil
}

func (m *mirror) rollouts() (groups []*group) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for _, g := range m.groups {
		if s := g.status; s.GetRolling() || s.GetStalled() || s.GetPaused() || s.GetRolledBackFrom() != 0 {
			groups = append(groups, g)
		}
	}
	slices.SortFunc(groups, func(a, b *group) int {
		return cmp.Or(order.TrueFirst(a.status.GetStalled(), b.status.GetStalled()), order.TrueFirst(a.status.GetRolling(), b.status.GetRolling()), a.compare(b.objectName))
	})
	return groups
}
