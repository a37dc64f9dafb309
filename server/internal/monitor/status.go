// Package monitor shows operators how a member is: its status, alarms, metrics and HTTP probes.
//
// It only reads the member's other parts. docs/monitoring.md lists every alarm and metric.
package monitor

import (
	"cmp"
	"context"
	"log/slog"
	"slices"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/consensus"
	"github.com/schedd-project/schedd/server/internal/datadir"
	"github.com/schedd-project/schedd/server/internal/health"
	"github.com/schedd-project/schedd/server/internal/identity"
	"github.com/schedd-project/schedd/server/internal/listener"
	"github.com/schedd-project/schedd/server/internal/peers"
	"github.com/schedd-project/schedd/server/internal/repair"
	"github.com/schedd-project/schedd/server/internal/sequencer"
	"github.com/schedd-project/schedd/server/internal/telemetry"
)

// A Monitor reports on one member. Its owner runs LogAlarms, and Serve if it has a port for that.
type Monitor struct {
	Member, Advertise string

	Dir       *datadir.Dir
	Node      *consensus.Node
	Sequencer *sequencer.Sequencer
	TLS       *listener.TLS
	Health    health.Checker
	Peers     *peers.View
	Repairer  *repair.Repairer
	// CatchUp returns once this member has every write acknowledged before the call.
	CatchUp func(context.Context) error
	Log     *slog.Logger
	Metrics *telemetry.Metrics
}

// Status describes the cluster as this member sees it. It needs no leader.
func (m *Monitor) Status(ctx context.Context, r *v1.StatusRequest) (*v1.StatusResponse, error) {
	control, self := m.Dir.FSM.Control(), m.Peers.Self
	response := &v1.StatusResponse{
		Leader: m.Node.Leader().Name, AnsweredBy: m.Member, Term: m.Node.Term(),
		Paused: control.GetPaused(), Alarms: m.allAlarms(),
		ClusterId: m.Dir.ClusterID(), FeatureLevel: m.Dir.FSM.Position().Level, Agreement: m.Repairer.Agreement(),
	}
	members := m.Node.Members()
	if !members.Has(self) {
		// It has yet to get the entry that added it, or has got the one that removed it.
		earlier, _ := members.Named(m.Member)
		members = append(members.Without(earlier.ID), identity.Member{ID: self, Address: m.Advertise})
		members.Sort()
	}
	if r.Local {
		for _, member := range members {
			response.Members = append(response.Members, m.Peers.Describe(member))
		}
	} else {
		var answers []*v1.StatusResponse
		response.Members, answers = m.Peers.SurveyWithAnswers(ctx, members)
		for _, answer := range answers {
			if answer != nil {
				merge(response, answer)
			}
		}
		slices.SortStableFunc(response.Alarms, func(a, b *v1.Alarm) int { return cmp.Compare(a.Member, b.Member) })
	}
	var highest uint64
	for _, member := range response.Members {
		highest = max(highest, member.AppliedIndex)
	}
	for _, member := range response.Members {
		if member.Leader = member.Name == response.Leader; member.Reachable {
			member.Lag = highest - member.AppliedIndex
		}
	}
	return response, nil
}

// merge adds another member's own alarms to a status. It takes the leader's word on the pause and
// the brake, since a follower hears of a change to them only after its caller has.
func merge(status, other *v1.StatusResponse) {
	leads := other.AnsweredBy == status.Leader
	if leads {
		status.Paused = other.Paused
		status.Alarms = slices.DeleteFunc(status.Alarms, func(a *v1.Alarm) bool { return a.Member == "" })
	}
	for _, a := range other.Alarms {
		if a.Member == other.AnsweredBy || leads && a.Member == "" {
			status.Alarms = append(status.Alarms, a)
		}
	}
}
