package ui

import (
	"context"
	"slices"
	"time"

	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	healthInterval = 2 * time.Second
	healthTimeout  = 5 * time.Second
)

// A connection says whether what the page shows is current.
type connection string

const (
	connecting connection = "connecting"
	live       connection = "live"
	leaderless connection = "leaderless"
	lost       connection = "lost"
)

type health struct {
	State    connection `json:"state"`
	Problem  string     `json:"problem"` // why there is no Status
	Status   message    `json:"status"`
	Revision uint64     `json:"revision"` // the highest of any member

	clusterID string // the last one seen
}

func (d *dashboard) monitorHealth(ctx context.Context) error {
	for ctx.Err() == nil {
		before := d.health.Load()
		now := d.checkHealth(ctx, before)
		if before.clusterID != "" && now.clusterID != before.clusterID {
			select {
			case d.replaced <- struct{}{}:
			default:
			}
		}
		d.health.Store(now)
		wait.Sleep(ctx, healthInterval)
	}
	return ctx.Err()
}

func (d *dashboard) checkHealth(ctx context.Context, before *health) *health {
	h := &health{State: lost, Revision: before.Revision, clusterID: before.clusterID}
	asking, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	status, err := d.Cluster.Status(asking, &v1.StatusRequest{})
	if err != nil {
		h.Problem = err.Error()
		// Status goes only to the members that the user named. The rest may be well.
		asking, cancel := context.WithTimeout(ctx, healthTimeout)
		defer cancel()
		if r, err := d.Cluster.ListPods(asking, &v1.ListPodsRequest{PageSize: 1}); err == nil {
			h.State, h.Revision = live, r.GetRevision()
		}
		return h
	}

	h.State, h.Status, h.Revision = leaderless, message{status}, 0
	if id := status.GetClusterId(); id != "" {
		h.clusterID = id
	}
	// A member goes on naming a dead leader until its election timer runs out.
	if slices.ContainsFunc(status.GetMembers(), func(m *v1.Member) bool { return m.GetReachable() && m.GetName() == status.GetLeader() }) {
		h.State = live
	}
	for _, m := range status.GetMembers() {
		h.Revision = max(h.Revision, m.GetRevision())
	}
	return h
}
