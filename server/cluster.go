package server

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/version"
	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	// statusTimeout is how long Status waits for the other members.
	statusTimeout = time.Second
	// reconnectPause is longer than a connection to a member waits between attempts.
	reconnectPause = 300 * time.Millisecond
)

// cluster is the ClusterService.
type cluster struct {
	v1.UnsafeClusterServiceServer
	server *Server
}

func (c cluster) Status(ctx context.Context, r *v1.StatusRequest) (*v1.StatusResponse, error) {
	s := c.server
	control, self := s.data.fsm.Control(), s.data.roster.self
	response := &v1.StatusResponse{
		Leader: s.leader.current().name, AnsweredBy: s.cfg.Name, Term: s.raft.CurrentTerm(),
		Paused: control.GetPaused(), Alarms: s.allAlarms(),
		ClusterId: s.data.clusterID(), FeatureLevel: s.data.fsm.Position().Level, Agreement: s.repairer.agreement.Load(),
	}
	members := s.members()
	if !members.has(self) {
		// It has yet to get the entry that added it, or has got the one that removed it.
		earlier, _ := members.named(s.cfg.Name)
		members = append(members.without(earlier.id), seat{id: self, address: s.cfg.Advertise})
		members.sort()
	}
	if r.Local {
		for _, m := range members {
			response.Members = append(response.Members, s.describe(m))
		}
	} else {
		var others []*v1.Alarm
		response.Members, others = s.surveyWithAlarms(ctx, members)
		response.Alarms = append(response.Alarms, others...)
		slices.SortStableFunc(response.Alarms, func(a, b *v1.Alarm) int { return cmp.Compare(a.Member, b.Member) })
	}
	var highest uint64
	for _, m := range response.Members {
		highest = max(highest, m.AppliedIndex)
	}
	for _, m := range response.Members {
		if m.Leader = m.Name == response.Leader; m.Reachable {
			m.Lag = highest - m.AppliedIndex
		}
	}
	return response, nil
}

func (c cluster) Pause(ctx context.Context, r *v1.PauseRequest) (*v1.PauseResponse, error) {
	return serve[v1.PauseResponse](ctx, c.server, r)
}

func (c cluster) Resume(ctx context.Context, r *v1.ResumeRequest) (*v1.ResumeResponse, error) {
	return serve[v1.ResumeResponse](ctx, c.server, r)
}

// describe says what is known of a member without asking it.
func (s *Server) describe(m seat) *v1.Member {
	report := &v1.Member{Name: m.id.name(), Id: string(m.id), Address: m.address, Voter: m.voter}
	if m.id != s.data.roster.self {
		return report
	}
	at := s.data.fsm.Position()
	report.Reachable, report.Version, report.FeatureLevel = true, version.String(), s.cfg.featureLevel
	report.Revision, report.AppliedIndex = at.Revision, at.Index
	report.SnapshotIndex = s.snapshotIndex()
	switch fault := s.fault(); {
	case fault != nil:
		report.Problem = fault.Error()
	case s.stopping():
		report.Problem = "it is stopping"
	case s.leader.current().name == "":
		report.Problem = "it knows no leader"
	}
	return report
}

// survey asks members about themselves, and returns a report on each.
func (s *Server) survey(ctx context.Context, members seats) []*v1.Member {
	reports, _ := s.surveyWithAlarms(ctx, members)
	return reports
}

// surveyWithAlarms also returns the alarms of the members but this one.
func (s *Server) surveyWithAlarms(ctx context.Context, members seats) ([]*v1.Member, []*v1.Alarm) {
	timeout := statusTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reports, alarms := make([]*v1.Member, len(members)), make([][]*v1.Alarm, len(members))
	var asking sync.WaitGroup
	for i, m := range members {
		if reports[i] = s.describe(m); !reports[i].Reachable {
			asking.Go(func() { alarms[i] = s.describePeer(ctx, reports[i]) })
		}
	}
	asking.Wait()
	return reports, slices.Concat(alarms...)
}

// describePeer leaves m unreachable, and says why, unless that very member answers.
// It returns the member's own alarms.
func (s *Server) describePeer(ctx context.Context, m *v1.Member) []*v1.Alarm {
	conn, err := s.peers.conn(m.Address)
	if err != nil {
		return nil
	}
	answer, err := v1.NewClusterServiceClient(conn).Status(s.peers.mark(ctx), &v1.StatusRequest{Local: true})
	if err != nil {
		m.Problem = whyUnanswered(err)
		return nil
	}
	for _, own := range answer.Members {
		if own.Id == m.Id && own.Reachable {
			m.Reachable, m.Version, m.FeatureLevel, m.Problem = true, own.Version, own.FeatureLevel, own.Problem
			m.Revision, m.AppliedIndex, m.SnapshotIndex = own.Revision, own.AppliedIndex, own.SnapshotIndex
			return slices.DeleteFunc(answer.Alarms, func(a *v1.Alarm) bool { return a.Member != m.Name })
		}
	}
	m.Problem = "another member answers at its address"
	return nil
}

func whyUnanswered(err error) string {
	failure, _ := apierror.Decode(err)
	if failure.Code == codes.DeadlineExceeded {
		return "no answer"
	}
	return apierror.DialCause(failure.Message)
}

func works(m *v1.Member) bool { return m.Reachable && m.Problem == "" }

// working returns the members that answer and are healthy, least behind first.
func (s *Server) working(ctx context.Context, members seats) (working seats) {
	// The connection to a member that has just come back may still be backing off.
	reports := s.survey(ctx, members)
	if slices.ContainsFunc(reports, func(m *v1.Member) bool { return !works(m) }) && wait.Sleep(ctx, reconnectPause) {
		reports = s.survey(ctx, members)
	}
	slices.SortStableFunc(reports, func(a, b *v1.Member) int { return cmp.Compare(b.AppliedIndex, a.AppliedIndex) })
	for _, report := range reports {
		if m, _ := members.named(report.Name); works(report) {
			working = append(working, m)
		}
	}
	return working
}
