package datadir

import (
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	"github.com/schedd-project/schedd/raftfsm"
	"github.com/schedd-project/schedd/server/internal/identity"
)

// FoundingEntry returns the entry that a new cluster begins with, or nil if none is due.
//
// It draws the id that users see. The one in greetings follows from --peers, so a
// cluster that is wiped and started again has the same. With nothing stored there is
// no older version to go back to, so the feature level need not wait for every member.
func (d *Dir) FoundingEntry() *storagev1.Entry {
	at, level := d.FSM.Position(), d.Roster.CommonLevel()
	if at.Revision > 0 || at.ClusterID != "" || level < raftfsm.ClusterIDLevel {
		return nil
	}
	return &storagev1.Entry{Command: &storagev1.Entry_FeatureLevel{FeatureLevel: level}, ClusterId: identity.RandomClusterID().String()}
}

// ClusterID returns the id that users see, or "" while one may yet be drawn.
func (d *Dir) ClusterID() string {
	if at := d.FSM.Position(); at.ClusterID != "" || at.Revision == 0 {
		return at.ClusterID
	}
	return d.Roster.Cluster.String()
}
