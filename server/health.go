package server

import (
	"cmp"
	"context"
	"errors"
	"time"

	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	healthInterval = 500 * time.Millisecond
	// stallLimit is how long an entry may take to commit before health fails.
	stallLimit = 5 * time.Second
)

// Followers with full disks still answer heartbeats, so Raft notices nothing.
var errStalled = errors.New("entries are not committing; check the other members' disks")

// fault returns what keeps a member that has a leader from serving, or nil.
func (s *Server) fault() error {
	if err := s.ownFault(); err != nil {
		return err
	}
	if s.sequencer.stalledFor() > stallLimit {
		return errStalled
	}
	return s.cfg.security.expired()
}

// stateFault returns why the member must serve nothing at all, or nil.
func (s *Server) stateFault() error {
	if fault := s.data.fsm.Fault(); fault != nil {
		return fault
	}
	return nil
}

// ownFault returns why another member would make a better leader, or nil.
func (s *Server) ownFault() error {
	return cmp.Or(s.stateFault(), s.diskFault(), s.sequencer.failures.err())
}

func (s *Server) setServing(serving bool) {
	status := healthv1.HealthCheckResponse_NOT_SERVING
	if serving {
		status = healthv1.HealthCheckResponse_SERVING
	}
	s.health.SetServingStatus("", status)
	s.health.SetServingStatus(v1.SchedulerService_ServiceDesc.ServiceName, status)
}

func (s *Server) monitorHealth(ctx context.Context) {
	ticker := time.NewTicker(healthInterval)
	defer ticker.Stop()
	for faulty := false; ; {
		leader, fault := s.leader.current(), s.fault()
		s.setServing(leader.name != "" && fault == nil)
		if fault != nil && !faulty {
			s.cfg.Logger.Error("unhealthy", "error", fault)
		} else if fault == nil && faulty {
			s.cfg.Logger.Info("healthy again")
		}
		faulty = fault != nil
		select {
		case <-leader.changed:
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}
