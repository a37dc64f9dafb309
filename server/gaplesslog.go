package server

import "github.com/hashicorp/raft"

// A gaplessLog is the log as Raft sees it: without the entries that a snapshot
// from the leader has overtaken. They are hidden at once, and deleted at the next append.
//
// Raft keeps them, though the last ones may never have been committed. As a leader, the
// member would send those to a follower that is as far behind, which would apply them.
// Raft's own remedy, MonotonicLogStore, also deletes entries beyond the snapshot, and
// does so without moving its record of where the log ends.
type gaplessLog struct {
	*raft.LogCache // inside, so that it forgets them too
	data           *dataDir
	transport      *transport
}

func newGaplessLog(data *dataDir, t *transport) (gaplessLog, error) {
	cache, err := raft.NewLogCache(cachedEntries, eagerLog{data.log, t})
	return gaplessLog{cache, data, t}, err
}

func (l gaplessLog) GetLog(index uint64, entry *raft.Log) error {
	if l.overtaken() {
		return raft.ErrLogNotFound
	}
	return l.LogCache.GetLog(index, entry)
}

func (l gaplessLog) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

func (l gaplessLog) StoreLogs(entries []*raft.Log) error {
	if l.overtaken() {
		if err := l.DeleteRange(0, entries[0].Index-1); err != nil {
			l.data.log.failAppend(err)
			return err
		}
	}
	return l.LogCache.StoreLogs(entries)
}

// overtaken reports whether Raft has gone on from a snapshot beyond the end of the log.
// The file alone does not show that: if restoring it failed, Raft still needs the log.
func (l gaplessLog) overtaken() bool {
	r := l.transport.raft.Load()
	if r == nil {
		return false // as it starts, Raft reads the last entry and must find it
	}
	reached := r.LastIndex() // first, as the log grows before this does
	last, err := l.LastIndex()
	if err != nil || last == 0 || reached <= last {
		return false
	}
	// Raft is also ahead after an append that cut the log and then failed.
	snapshot, err := l.data.newestSnapshot()
	return err == nil && snapshot.Index == reached
}
