package server

import "github.com/hashicorp/raft"

// A gaplessLog deletes the entries that a snapshot from the leader has overtaken.
//
// Raft keeps them, though a deposed leader's last ones may never have been committed.
// Leading again, the member would send those to a follower that is as far behind, which
// would apply them. Raft's own remedy, MonotonicLogStore, also deletes entries beyond the
// snapshot, and does so without moving its record of where the log ends.
type gaplessLog struct {
	*raft.LogCache // inside, so that it forgets them too
	data           *dataDir
}

func (l gaplessLog) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

func (l gaplessLog) StoreLogs(entries []*raft.Log) error {
	last, err := l.LastIndex()
	if err == nil && last > 0 && len(entries) > 0 && entries[0].Index > last+1 {
		err = l.dropOvertaken(last)
	}
	if err != nil {
		return err
	}
	return l.LogCache.StoreLogs(entries)
}

// dropOvertaken empties the log, which ends at last, if a snapshot stands for all of it.
func (l gaplessLog) dropOvertaken(last uint64) error {
	snapshot, err := l.data.newestSnapshot()
	if err != nil || snapshot.Index < last {
		return err
	}
	return l.DeleteRange(0, last)
}
