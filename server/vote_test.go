package server

import (
	"slices"
	"sync"
	"testing"

	"github.com/schedd-project/schedd/internal/disk"
	"github.com/schedd-project/schedd/server/internal/datadir"
)

type vote struct {
	term      uint64
	candidate string
}

func voteIn(log *datadir.Log) vote {
	// Both are unset before the first vote.
	term, _ := log.GetUint64([]byte("LastVoteTerm"))
	candidate, _ := log.Get([]byte("LastVoteCand"))
	return vote{term, string(candidate)}
}

// A voteRecorder notes the vote that a crash after each commit would leave.
type voteRecorder struct {
	disk.OS
	mu    sync.Mutex
	log   *datadir.Log // nil while nothing is to be noted
	votes []vote
}

func (r *voteRecorder) Commit(path string, commit func() error) error {
	err := r.OS.Commit(path, commit)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.log != nil {
		r.votes = append(r.votes, voteIn(r.log))
	}
	return err
}

// follow begins with another log or none, and returns the votes so far.
func (r *voteRecorder) follow(log *datadir.Log) []vote {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.log = log
	return slices.Clone(r.votes)
}

func TestNoCrashGivesANewTermsVoteToTheLastCandidate(t *testing.T) {
	simulate(t, func(t *world) {
		c, recorders := newTrio(t, steady), map[*member]*voteRecorder{}
		for _, m := range c.members {
			recorders[m] = &voteRecorder{}
			m.machine.Disk = recorders[m]
		}
		c.start()
		leader, followers := c.roles()
		old := voteIn(leader.dir.Log)
		voter := followers[slices.IndexFunc(followers, func(m *member) bool { return voteIn(m.dir.Log) == old })]

		recorders[voter].follow(voter.dir.Log)
		leader.retryChange(leader.tryTransfer(voter.config.Name))
		votes := recorders[voter].follow(nil)
		first := slices.IndexFunc(votes, func(v vote) bool { return v.term > old.term })
		if first < 0 || votes[first].candidate == old.candidate {
			t.Errorf("after %v the disk held %v", old, votes)
		}
	})
}
