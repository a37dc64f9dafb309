package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/hashicorp/raft"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/schedd-project/schedd/internal/backup"
	"github.com/schedd-project/schedd/internal/raftfsm"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	// scrubInterval is how often the records in memory are hashed afresh. A state too
	// large for that is given one part in scrubShare of the time.
	scrubInterval = 7 * time.Second
	scrubShare    = 40

	rebuildPause = 2 * time.Second
)

// suspectKey is set in the log while the state awaits the other members' judgement,
// so that a restart does not end that.
var suspectKey = []byte("schedd.suspect")

var errSuspectBefore = errors.New("it differed from the other members, or may have, when it last ran")

// A repairer finds out whether a member's state is right, and rebuilds one that is not.
type repairer struct {
	comparer
	cfg     Config
	data    *dataDir
	members func() seats
	leader  *leaderTracker
	// trusted is called when a fault has ended.
	trusted  func()
	rebuilds prometheus.Counter
	// hopeless gets the fault of a member that has nobody to be rebuilt from.
	hopeless chan error

	// sources are the members whose state was judged right, if any was. It belongs to run.
	sources seats
}

func (d *dataDir) markedSuspect() bool {
	marked, _ := d.log.GetUint64(suspectKey) // it was never set
	return marked != 0
}

// resumeSuspicion must be called before the member serves or leads.
func (d *dataDir) resumeSuspicion() {
	if d.markedSuspect() {
		d.fsm.Distrust(raftfsm.Suspect, errSuspectBefore)
	}
}

func (r *repairer) scrub(ctx context.Context) {
	for pause := scrubInterval; sleep(ctx, pause); {
		began := time.Now()
		r.data.fsm.Scrub()
		pause = max(scrubInterval, scrubShare*time.Since(began))
	}
}

func (r *repairer) run(ctx context.Context) {
	for fsm := r.data.fsm; ctx.Err() == nil; {
		r.judge(ctx, fsm.Faulted())
		if fault := fsm.Fault(); fault != nil {
			r.cfg.Logger.Error("the state cannot be trusted; serving nothing until it can", "cause", fault.Cause)
			if r.repair(ctx) {
				r.cfg.Logger.Info("the state can be trusted again", "revision", fsm.Position().Revision)
				r.trusted()
			}
		}
		r.mark()
	}
}

// judge compares the state once, unless it is interrupted first.
func (r *repairer) judge(ctx context.Context, interrupt <-chan struct{}) {
	own := r.data.fsm.LastCheckpoint()
	select {
	case <-time.After(compareInterval):
	case <-interrupt:
		return
	case <-ctx.Done():
		return
	}
	// A snapshot may have replaced that state since.
	if still, known := r.data.fsm.Checkpoint(own.Index); !known || still != own {
		return
	}
	members, fault := r.members(), r.data.fsm.Fault()
	leader, led := members.without(r.self).named(r.leader.current().name)
	switch v := r.compare(ctx, own, members); {
	case v.agrees:
		r.data.fsm.Confirm(own.Index)
	case v.majority != nil:
		r.sources = v.majority
		r.data.fsm.Distrust(raftfsm.Diverged, fmt.Errorf("its records differ from those of %s as of its revision %d", v.majority, own.Revision))
	case v.split && led && fault != nil && fault.Kind == raftfsm.Suspect:
		// Only the leader's state fits the entries to come. While a voter has not answered,
		// copying that could instead make a majority of the one that is wrong.
		r.sources = seats{leader}
		r.data.fsm.Distrust(raftfsm.Diverged, fault.Cause)
	}
}

// repair returns true once no fault stands, and false if the member is to stop.
func (r *repairer) repair(ctx context.Context) bool {
	defer func() { r.sources = nil }()
	fsm := r.data.fsm
	var failure error // of the last rebuild
	for fault := fsm.Fault(); fault != nil; fault = fsm.Fault() {
		if ctx.Err() != nil {
			return false
		}
		r.mark()
		others := r.members().without(r.self)
		switch {
		case fault.Kind == raftfsm.Suspect:
			r.judge(ctx, nil)
		case fault.Kind == raftfsm.Diverged && len(others) == 0:
			r.hopeless <- fault.Cause
			return false
		default:
			// If its own snapshot did not do, another member's may.
			err := r.rebuild(ctx, fault.Kind == raftfsm.Diverged || failure != nil, others)
			if err != nil && ctx.Err() == nil && (failure == nil || err.Error() != failure.Error()) {
				r.cfg.Logger.Warn("cannot rebuild the state yet; will keep trying", "error", err)
			}
			if failure = err; err != nil {
				sleep(ctx, rebuildPause)
			}
		}
	}
	return true
}

// mark keeps suspectKey in step with the fault. After a failure the next call tries again.
func (r *repairer) mark() {
	switch fault, marked := r.data.fsm.Fault(), r.data.markedSuspect(); {
	case !marked && fault != nil && fault.Kind != raftfsm.Damaged:
		_ = r.data.log.SetUint64(suspectKey, 1)
	case marked && fault == nil:
		_ = r.data.log.SetUint64(suspectKey, 0)
	}
}

func (r *repairer) rebuild(ctx context.Context, fetch bool, others seats) error {
	if fetch {
		if r.sources != nil {
			others = r.sources
		}
		var errs []error
		for _, source := range others {
			err := r.adoptStateOf(ctx, source)
			if err == nil {
				errs = nil
				break
			}
			errs = append(errs, fmt.Errorf("member %s: %w", source.id.name(), err))
		}
		if errs != nil && r.data.fsm.Fault().Kind == raftfsm.Diverged {
			return errs[len(errs)-1]
		}
	}
	r.data.snapshots.changing.Lock()
	defer r.data.snapshots.changing.Unlock()
	err := r.data.fsm.Rebuild()
	if err == nil {
		r.rebuilds.Inc()
	}
	return err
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

// fetch asks for a stale backup, which a member gives only while it trusts its state.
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
	held, _ := raftfsm.SnapshotPosition(d.snapshots, label.ID) // a damaged one says nothing
	return label, min(label.Index, cmp.Or(held.Index, label.Index)), nil
}
