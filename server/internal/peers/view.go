package peers

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/version"
	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/raftfsm"
	"github.com/schedd-project/schedd/server/internal/consensus"
	"github.com/schedd-project/schedd/server/internal/health"
	"github.com/schedd-project/schedd/server/internal/identity"
)

const (
	// askTimeout is how long the other members get to answer a question about themselves.
	askTimeout = time.Second
	// reconnectPause is longer than a connection to a member waits between attempts.
	reconnectPause = 300 * time.Millisecond
)

// A View finds out how each member of a cluster is, this one included.
type View struct {
	Self identity.ID
	// FeatureLevel is the highest that this member supports.
	FeatureLevel uint32
	Node         *consensus.Node
	FSM          *raftfsm.FSM
	Health       health.Checker
	Pool         *Pool
	// Running ends when this member begins to stop.
	Running context.Context
}

// Recognizes reports whether a member still has the directory that it was known with.
// Members that were wiped have the same ids, and may be a majority.
func (v *View) Recognizes(m identity.Member) bool { return v.Node.Greet(m.ID, m.Address) == nil }

// Describe says what is known of a member without asking it.
func (v *View) Describe(m identity.Member) *v1.Member {
	report := &v1.Member{Name: m.ID.Name(), Id: string(m.ID), Address: m.Address, Voter: m.Voter}
	if m.ID != v.Self {
		return report
	}
	at := v.FSM.Acknowledged()
	report.Reachable, report.Version, report.FeatureLevel = true, version.String(), v.FeatureLevel
	report.Revision, report.AppliedIndex = at.Revision, at.Index
	report.SnapshotIndex = v.Node.SnapshotIndex()
	if tls := v.Health.TLS; tls != nil {
		report.CertificateId = tls.CertificateID()
	}
	switch fault := v.Health.Fault(); {
	case fault != nil:
		report.Problem = fault.Error()
	case v.Running.Err() != nil:
		report.Problem = "it is stopping"
	case v.Node.Leader().Name == "":
		report.Problem = "it knows no leader"
	}
	return report
}

// Survey asks members about themselves, and returns a report on each.
func (v *View) Survey(ctx context.Context, members identity.Members) []*v1.Member {
	reports, _ := v.SurveyWithAnswers(ctx, members)
	return reports
}

// SurveyWithAnswers also returns the local status of each member. That is nil for this one, and
// for those that are not reachable.
func (v *View) SurveyWithAnswers(ctx context.Context, members identity.Members) ([]*v1.Member, []*v1.StatusResponse) {
	timeout := askTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reports, answers := make([]*v1.Member, len(members)), make([]*v1.StatusResponse, len(members))
	var asking sync.WaitGroup
	for i, m := range members {
		if reports[i] = v.Describe(m); !reports[i].Reachable {
			asking.Go(func() { answers[i] = v.describePeer(ctx, reports[i]) })
		}
	}
	asking.Wait()
	return reports, answers
}

// describePeer leaves m unreachable, and says why, unless that very member answers.
// It returns the answer.
func (v *View) describePeer(ctx context.Context, m *v1.Member) *v1.StatusResponse {
	conn, err := v.Pool.Conn(m.Address)
	if err != nil {
		return nil
	}
	answer, err := v1.NewClusterServiceClient(conn).Status(v.Pool.outgoing(ctx, v1.ClusterService_Status_FullMethodName), &v1.StatusRequest{Local: true})
	if err != nil {
		m.Problem = whyUnanswered(err)
		return nil
	}
	for _, own := range answer.Members {
		if own.Id == m.Id && own.Reachable {
			m.Reachable, m.Version, m.FeatureLevel, m.Problem = true, own.Version, own.FeatureLevel, own.Problem
			m.Revision, m.AppliedIndex, m.SnapshotIndex, m.CertificateId = own.Revision, own.AppliedIndex, own.SnapshotIndex, own.CertificateId
			return answer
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

// Works reports whether a member answered, and is healthy.
func Works(m *v1.Member) bool { return m.Reachable && m.Problem == "" }

// Working returns the members that answer and are healthy, least behind first.
func (v *View) Working(ctx context.Context, members identity.Members) (working identity.Members) {
	// The connection to a member that has just come back may still be backing off.
	reports := v.Survey(ctx, members)
	if slices.ContainsFunc(reports, func(m *v1.Member) bool { return !Works(m) }) && wait.Sleep(ctx, reconnectPause) {
		reports = v.Survey(ctx, members)
	}
	slices.SortStableFunc(reports, func(a, b *v1.Member) int { return cmp.Compare(b.AppliedIndex, a.AppliedIndex) })
	for _, report := range reports {
		if m, _ := members.Named(report.Name); Works(report) {
			working = append(working, m)
		}
	}
	return working
}

// GroupByDigest groups members by the digest of their state as of own's entry. It leaves
// out those that do not answer in time, or do not know.
func (v *View) GroupByDigest(ctx context.Context, own raftfsm.Checkpoint, members identity.Members) map[uint64]identity.Members {
	ctx, cancel := context.WithTimeout(v.Pool.outgoing(ctx, v1.MemberService_GetDigest_FullMethodName), askTimeout)
	defer cancel()
	digests := make([]*uint64, len(members))
	var asking sync.WaitGroup
	for i, m := range members {
		if m.ID == v.Self {
			digests[i] = &own.Digest
		} else if conn, err := v.Pool.Conn(m.Address); err == nil {
			asking.Go(func() {
				answer, err := v1.NewMemberServiceClient(conn).GetDigest(ctx, &v1.GetDigestRequest{Id: string(m.ID), Index: own.Index})
				if err == nil && answer.Digest != nil && (answer.GetDigest() == own.Digest || v.Recognizes(m)) {
					digests[i] = answer.Digest
				}
			})
		}
	}
	asking.Wait()
	byDigest := map[uint64]identity.Members{}
	for i, digest := range digests {
		if digest != nil {
			byDigest[*digest] = append(byDigest[*digest], members[i])
		}
	}
	return byDigest
}

// FetchBackup copies a member's state as it is, without asking the leader.
func (v *View) FetchBackup(ctx context.Context, source identity.Member, to io.Writer) error {
	conn, err := v.Pool.Conn(source.Address)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(v.Pool.outgoing(ctx, v1.ClusterService_SaveSnapshot_FullMethodName)) // keepalive ends it if the member falls silent
	defer cancel()
	stream, err := v1.NewClusterServiceClient(conn).SaveSnapshot(ctx, &v1.SaveSnapshotRequest{Stale: true})
	for err == nil {
		var part *v1.SaveSnapshotResponse
		if part, err = stream.Recv(); err == nil {
			_, err = to.Write(part.Data)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return errors.New(whyUnanswered(err))
}
