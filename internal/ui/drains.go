package ui

import (
	"cmp"
	"context"
	"net/url"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/order"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// maxDrains is how many are listed. Each costs a call.
const maxDrains = 20

// A drain is a node that is cordoned and not yet empty, with an example of what it waits for.
type drain struct {
	nodeState
	Pod    *objectName `json:"pod"` // the first that has yet to leave
	Reason string      `json:"reason"`
	Task   message     `json:"task"`  // the first that has yet to stop
	Stays  *objectName `json:"stays"` // the first that has no move stored
}

func (d *dashboard) listDrains(ctx context.Context, _ url.Values) (*rows[*drain], error) {
	drains := firstRows(d.mirror.drains(), maxDrains)
	for _, row := range drains.Rows {
		if row.Pod == nil {
			continue
		}
		r, err := d.Cluster.GetPod(ctx, &v1.GetPodRequest{Namespace: row.Pod.Namespace, Name: row.Pod.Name})
		if err != nil && status.Code(err) != codes.NotFound {
			return nil, err
		}
		row.Reason = r.GetPod().GetStatus().GetReason()
	}
	return &drains, nil
}

func (m *mirror) drains() (drains []*drain) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for name, n := range m.nodes {
		if !n.GetCordoned() {
			continue
		}
		state, _ := m.stateOf(n)
		if !state.undrained() {
			continue
		}
		row := &drain{nodeState: state}
		for p := range m.podsOn[name] {
			if p.leaving && (row.Pod == nil || p.compare(*row.Pod) < 0) {
				row.Pod = &p.objectName
			}
			if !p.leaving && !m.resident(p) && (row.Stays == nil || p.compare(*row.Stays) < 0) {
				row.Stays = &p.objectName
			}
		}
		if tasks := m.outgoingOn(name); len(tasks) > 0 {
			row.Task = message{tasks[0]}
		}
		drains = append(drains, row)
	}
	slices.SortFunc(drains, func(a, b *drain) int {
		return cmp.Or(order.TrueFirst(a.Draining, b.Draining), object.CompareNames(a.Name, b.Name))
	})
	return drains
}
