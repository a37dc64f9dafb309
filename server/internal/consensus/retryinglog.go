package consensus

import (
	"bytes"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/internal/failpoint"
	"github.com/schedd-project/schedd/server/internal/datadir"
)

const (
	// writeRetryPause is short, since a failed write to a full disk costs little.
	writeRetryPause = 100 * time.Millisecond

	// Raft's names for the two halves of a vote.
	voteTermKey, voteCandidateKey = "LastVoteTerm", "LastVoteCand"
)

// A retryingLog is the log and stable store that Raft writes to. Where Raft cannot
// cope with a failed write, it holds Raft up until the write succeeds:
//
//   - After cutting its log and failing to append, Raft takes the deleted entries for
//     its last. It refuses all that follow, and in the end panics.
//   - A leader goes by a new membership even if it could not store it.
//   - Raft panics if it cannot store its term.
//
// To the others, a member that waits here is one that is slow.
type retryingLog struct {
	*datadir.Log
	// stopped is closed when Raft is being shut down.
	stopped <-chan struct{}
	// took is told how long each write took, and whether it was for an election.
	took func(d time.Duration, election bool)

	// busySince is when the write in progress began, and failure why it is being
	// tried again. Both may be nil.
	busySince atomic.Pointer[time.Time]
	failure   atomic.Pointer[error]
	// cut is set from a deletion until the next append.
	cut      atomic.Bool
	voteTerm uint64
}

func (l *retryingLog) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

func (l *retryingLog) StoreLogs(entries []*raft.Log) error {
	mustSucceed := l.cut.Swap(false) && !failpoint.Removed("retry-after-cut") ||
		slices.ContainsFunc(entries, func(e *raft.Log) bool { return e.Type == raft.LogConfiguration }) && !failpoint.Removed("retry-of-membership")
	took, err := l.write(mustSucceed, func() error { return l.Log.StoreLogs(entries) })
	if err == nil {
		l.took(took, false)
	}
	return err
}

// DeleteRange is never for compaction, which does not go through Raft.
func (l *retryingLog) DeleteRange(from, to uint64) error {
	l.cut.Store(true)
	_, err := l.write(true, func() error { return l.Log.DeleteRange(from, to) })
	return err
}

// SetUint64 keeps the term of a vote back until Set has stored the candidate. Raft
// stores them the other way round, so after a crash in between, its last candidate
// would seem to have the new term's vote, whatever that one's log lacks.
func (l *retryingLog) SetUint64(key []byte, value uint64) error {
	if string(key) == voteTermKey {
		l.voteTerm = value
		return nil
	}
	// Raft stores the same term again at every start, and whenever it gives up a candidacy.
	if stored, _ := l.GetUint64(key); stored == value {
		return nil
	}
	return l.writeForElection(func() error { return l.Log.SetUint64(key, value) })
}

func (l *retryingLog) Set(key, value []byte) error {
	var err error
	if stored, _ := l.Get(key); !bytes.Equal(stored, value) {
		err = l.writeForElection(func() error { return l.Log.Set(key, value) })
	}
	if err != nil || string(key) != voteCandidateKey {
		return err
	}
	return l.writeForElection(func() error { return l.Log.SetUint64([]byte(voteTermKey), l.voteTerm) })
}

func (l *retryingLog) writeForElection(change func() error) error {
	took, err := l.write(true, change)
	l.took(took, true)
	return err
}

// write returns how long the last try took. If the change must succeed and the member
// stops first, there is no answer that Raft could be given, so its goroutine ends here.
func (l *retryingLog) write(mustSucceed bool, change func() error) (time.Duration, error) {
	l.busySince.Store(new(time.Now()))
	defer l.busySince.Store(nil)
	defer l.failure.Store(nil)
	for {
		began := time.Now()
		err := change()
		if err == nil || !mustSucceed {
			return time.Since(began), err
		}
		l.failure.Store(&err)
		select {
		case <-time.After(writeRetryPause):
		case <-l.stopped:
			runtime.Goexit()
		}
	}
}

// busyFor returns how long Raft has been waiting for its disk.
func (l *retryingLog) busyFor() time.Duration {
	if since := l.busySince.Load(); since != nil {
		return time.Since(*since)
	}
	return 0
}

// err returns why the log cannot be written at present, or nil.
func (l *retryingLog) err() error {
	if failure := l.failure.Load(); failure != nil {
		return *failure
	}
	return l.AppendErr()
}
