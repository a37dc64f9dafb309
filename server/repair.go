package server

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/raftfsm"
	"github.com/schedd-project/schedd/store"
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
	survey  func(context.Context, seats) []*v1.Member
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
	for pause := scrubInterval; wait.Sleep(ctx, pause); {
		began := time.Now()
		r.data.fsm.Scrub()
		pause = max(scrubInterval, scrubShare*time.Since(began))
	}
}

// run makes its first comparison at once, as the state may have gone wrong while the
// member was down, or under an older version.
func (r *repairer) run(ctx context.Context) {
	for fsm, wait := r.data.fsm, time.Duration(0); ctx.Err() == nil; wait = compareInterval {
		r.judge(ctx, wait, fsm.Faulted())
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

// judge compares the present state after a wait, unless that is interrupted.
func (r *repairer) judge(ctx context.Context, wait time.Duration, interrupt <-chan struct{}) {
	own := r.data.fsm.LastCheckpoint()
	select {
	case <-time.After(wait):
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
		switch {
		case fault.Kind == raftfsm.Suspect:
			r.judge(ctx, compareInterval, nil)
		case fault.Kind != raftfsm.Damaged && len(r.members().without(r.self)) == 0:
			r.hopeless <- fault.Cause
			return false
		default:
			err := r.rebuild(ctx, fault, failure)
			if next, ok := errors.AsType[*raftfsm.Fault](err); ok && next.Kind > fault.Kind {
				continue // it has learnt more, and not failed
			}
			if err != nil && ctx.Err() == nil && (failure == nil || err.Error() != failure.Error()) {
				r.cfg.Logger.Warn("cannot rebuild the state yet; will keep trying", "error", err)
			}
			if failure = err; err != nil {
				wait.Sleep(ctx, rebuildPause)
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

// rebuild is given the failure of the last try, or nil.
func (r *repairer) rebuild(ctx context.Context, fault *raftfsm.Fault, failure error) error {
	switch {
	case fault.Kind == raftfsm.Diverged:
		// Those that it was judged by may be gone by now.
		if r.adoptState(ctx, r.sources) != nil {
			if err := r.adoptState(ctx, r.agreeingOthers(ctx)); err != nil {
				return err
			}
		}
	case fault.Kind == raftfsm.Misfit:
		r.data.fsm.PassOverMisfit()
	case errors.Is(failure, store.ErrDamaged):
		if err := r.adoptState(ctx, r.agreeingOthers(ctx)); err != nil {
			r.cfg.Logger.Debug("cannot take another member's state", "error", err) // its own files are tried again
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
