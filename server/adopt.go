package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/internal/backup"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/raftfsm"
)

var errNoSource = errors.New("too few other members answer alike to take their state")

// agreeingOthers is for a member that has no digest of its own to offer. It returns
// a majority that agree without it, or the only other voter. To copy any one member
// could make a majority of a state that is wrong.
func (r *repairer) agreeingOthers(ctx context.Context) seats {
	voters := r.members().voters()
	others, index := voters.without(r.self), uint64(math.MaxUint64)
	for _, report := range r.survey(ctx, others) {
		if report.Reachable {
			index = min(index, report.AppliedIndex)
		}
	}
	for _, alike := range r.gather(ctx, raftfsm.Checkpoint{Index: index}, others) {
		if len(alike) > len(voters)/2 || len(alike) == len(others) {
			return alike
		}
	}
	return nil
}

// adoptState takes the state of the first of some members that gives it.
func (r *repairer) adoptState(ctx context.Context, sources seats) error {
	failure := errNoSource
	for _, source := range sources {
		err := r.adoptStateOf(ctx, source)
		if err == nil {
			return nil
		}
		failure = fmt.Errorf("member %s: %w", source.id.name(), err)
	}
	return failure
}

// adoptStateOf puts another member's state in place of this one's snapshots, which
// may be as wrong as the state that they were taken from.
func (r *repairer) adoptStateOf(ctx context.Context, source seat) error {
	file, err := newSpool(r.cfg)
	if err != nil {
		return err
	}
	defer file.remove()
	if err := r.fetch(ctx, source, file); err != nil {
		return err
	}
	if !r.recognizes(source) {
		return errOtherMember
	}
	theirs, err := raftfsm.CheckBackup(file, r.cfg.featureLevel)
	if err != nil {
		return err
	}
	_, content, err := backup.Open(file)
	if err != nil {
		return err
	}

	snapshots := r.data.snapshots
	snapshots.changing.Lock()
	defer snapshots.changing.Unlock()
	label, needed, err := r.data.snapshotLabel()
	if err != nil {
		return err
	}
	if theirs.Index < needed {
		return fmt.Errorf("it has yet to apply entry %d", needed)
	}
	r.cfg.Logger.Info("took the state of another member", "member", source.id.name(), "revision", theirs.Revision)
	return snapshots.replaceAll(label, content)
}

// fetch asks for a stale backup.
func (r *repairer) fetch(ctx context.Context, source seat, to io.Writer) error {
	conn, err := r.peers.conn(source.address)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(r.peers.mark(ctx)) // keepalive ends it if the member falls silent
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

// snapshotLabel returns the place in the log from which Raft would go on at a restart,
// and the entry that a snapshot must include to stand there. It may include more.
func (d *dataDir) snapshotLabel() (label raft.SnapshotMeta, needed uint64, err error) {
	if label, err = d.snapshots.newest(); err != nil {
		return label, 0, err
	}
	if label.Index == 0 {
		var first raft.Log
		if err := d.log.GetLog(bootstrapIndex, &first); err != nil {
			return label, 0, err
		}
		return raft.SnapshotMeta{Index: first.Index, Term: first.Term, Configuration: raft.DecodeConfiguration(first.Data), ConfigurationIndex: first.Index}, 0, nil
	}
	// The last entries under a label may be barriers, which no state shows.
	if held, err := raftfsm.SnapshotPosition(d.snapshots, label.ID); err == nil {
		return label, min(label.Index, held.Index), nil
	}
	var entry raft.Log
	for needed = label.Index; d.log.GetLog(needed, &entry) == nil && entry.Type != raft.LogCommand; {
		needed--
	}
	return label, needed, nil
}
