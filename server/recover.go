package server

import (
	"github.com/schedd-project/schedd/internal/disk"
	"github.com/schedd-project/schedd/raftfsm"
	"github.com/schedd-project/schedd/server/internal/consensus"
	"github.com/schedd-project/schedd/server/internal/datadir"
)

// A Recovery says what Recover made of a data directory.
type Recovery struct {
	// Name is that of the cluster's one member.
	Name string
	// ClusterID is the cluster's new id.
	ClusterID string
	// KeptRevision is the last revision that the member had.
	KeptRevision uint64
	// Revision is the one that the cluster goes on from, which is far higher.
	Revision uint64

	_ struct{} // literals must name their fields, so that more can be added
}

// Recover makes a stopped member's data directory a paused cluster of one, for
// when a majority is lost for good. Every entry in its log counts as committed,
// and writes that never reached it are lost. The old members are refused from then
// on. If it is interrupted, the member does not start until it has been run again.
//
// Of the member's configuration it reads only DataDir and Logger.
func Recover(cfg Config) (result Recovery, err error) {
	if cfg.DataDir == "" {
		return result, errNoDataDir
	}
	log := cfg.withDefaults().Logger
	r, err := datadir.Recover(datadir.Options{
		Path: cfg.DataDir, FeatureLevel: raftfsm.FeatureLevel, Disk: disk.OS{}, Log: log, RaftLog: consensus.NewLogger(log),
	})
	return Recovery{Name: r.Name, ClusterID: r.ClusterID, KeptRevision: r.KeptRevision, Revision: r.Revision}, err
}
