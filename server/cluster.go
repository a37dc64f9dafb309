package server

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/version"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// statusTimeout is how long Status waits for the other members.
const statusTimeout = time.Second

// cluster is the ClusterService.
type cluster struct {
	v1.UnsafeClusterServiceServer
	server *Server
}

func (c cluster) Status(ctx context.Context, r *v1.StatusRequest) (*v1.StatusResponse, error) {
	s := c.server
	timeout := statusTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	response := &v1.StatusResponse{Leader: s.leader.current().name, AnsweredBy: s.cfg.Name, Term: s.raft.CurrentTerm()}
	control := s.data.fsm.Control()
	response.Paused, response.Alarms = control.GetPaused(), engine.Alarms(control)
	addresses := s.members()
	var asking sync.WaitGroup
	for _, name := range slices.Sorted(maps.Keys(addresses)) {
		m := &v1.Member{Name: name, Address: addresses[name], Leader: name == response.Leader}
		response.Members = append(response.Members, m)
		if name == s.cfg.Name {
			c.describeSelf(m)
		} else if !r.Local {
			asking.Go(func() { c.describePeer(ctx, m) })
		}
	}
	asking.Wait()
	return response, nil
}

func (c cluster) Pause(ctx context.Context, r *v1.PauseRequest) (*v1.PauseResponse, error) {
	return serve[v1.PauseResponse](ctx, c.server, r)
}

func (c cluster) Resume(ctx context.Context, r *v1.ResumeRequest) (*v1.ResumeResponse, error) {
	return serve[v1.ResumeResponse](ctx, c.server, r)
}

func (c cluster) describeSelf(m *v1.Member) {
	at := c.server.data.fsm.Position()
	m.Reachable, m.Version, m.Revision, m.AppliedIndex = true, version.String(), at.Revision, at.Index
	m.SnapshotIndex, _ = strconv.ParseUint(c.server.raft.Stats()["last_snapshot_index"], 10, 64)
}

// describePeer leaves m unreachable unless that very member answers.
func (c cluster) describePeer(ctx context.Context, m *v1.Member) {
	conn, err := c.server.peers.conn(m.Address)
	if err != nil {
		return
	}
	answer, err := v1.NewClusterServiceClient(conn).Status(c.server.peers.mark(ctx), &v1.StatusRequest{Local: true})
	if err != nil {
		return
	}
	for _, own := range answer.Members {
		if own.Name == m.Name && own.Reachable {
			m.Reachable, m.Version, m.Revision = true, own.Version, own.Revision
			m.AppliedIndex, m.SnapshotIndex = own.AppliedIndex, own.SnapshotIndex
		}
	}
}
