// Package membership adds, promotes and removes members, and hands leadership over.
//
// The leader makes one change at a time, and none that would leave the cluster without a
// working majority. A newcomer votes only once it has caught up, and a removed member stops
// only on the leader's word.
package membership

import (
	"log/slog"

	"github.com/schedd-project/schedd/internal/apierror"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/consensus"
	"github.com/schedd-project/schedd/server/internal/datadir"
	"github.com/schedd-project/schedd/server/internal/identity"
	"github.com/schedd-project/schedd/server/internal/peers"
	"github.com/schedd-project/schedd/server/internal/router"
)

// A Manager makes the changes that callers ask for. Its owner runs Reconcile and ProbePeers.
type Manager struct {
	Member, Advertise string
	// Seeds are addresses at which to look for the others while there is no leader.
	Seeds []string
	// CheckAddress returns an error unless a member may be told to connect to an address.
	CheckAddress func(string) error

	Dir    *datadir.Dir
	Node   *consensus.Node
	Writer consensus.Writer
	Peers  *peers.View
	Router *router.Router
	Log    *slog.Logger
	// RaftLog is for warnings that would otherwise repeat in every round.
	RaftLog *consensus.Logger
}

// logSuccess logs a change unless it failed, and returns err.
func (s *Manager) logSuccess(err error, msg string, args ...any) error {
	if err == nil {
		s.Log.Info(msg, args...)
	}
	return err
}

func invalidField(field, description string) error {
	return apierror.Fields(v1.ErrorReason_ERROR_REASON_INVALID, apierror.Violation{Field: field, Description: description})
}

func noSuchMember(name string, members identity.Members) error {
	return apierror.New(v1.ErrorReason_ERROR_REASON_NOT_FOUND, "there is no member %q; the members are %s", name, members)
}
