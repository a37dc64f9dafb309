// Package repair finds out whether a member's state is right, and rebuilds one that is not.
//
// Each member judges only itself, by comparing digests with the others and by hashing its
// records afresh. It copies another's state only on the word of a majority, or of the leader
// when every voter has answered. docs/internals/write-path.md lists the faults and what ends each.
package repair

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/raftfsm"
	"github.com/schedd-project/schedd/server/internal/datadir"
	"github.com/schedd-project/schedd/server/internal/identity"
	"github.com/schedd-project/schedd/server/internal/peers"
	"github.com/schedd-project/schedd/server/internal/telemetry"
	"github.com/schedd-project/schedd/store"
)

const (
	// scrubInterval is how often the records in memory are hashed afresh. A state too
	// large for that is given one part in scrubShare of the time.
	scrubInterval = 7 * time.Second
	scrubShare    = 40

	rebuildPause = 2 * time.Second
)

// Options are what a Repairer works with.
type Options struct {
	Dir   *datadir.Dir
	Peers *peers.View
	// Trusted is called when a fault has ended.
	Trusted func()
	Log     *slog.Logger
	Metrics *telemetry.Metrics
}

// A Repairer looks after one member's state. Its owner runs Run and Scrub.
type Repairer struct {
	Options
	rebuilds prometheus.Counter

	agreement    atomic.Pointer[v1.Agreement]
	disagreement atomic.Pointer[string]
	// sources are the members whose state was found to be right, if any was. It belongs to Run.
	sources identity.Members
}

// New returns a Repairer that has compared nothing yet.
func New(o Options) *Repairer {
	return &Repairer{Options: o, rebuilds: o.Metrics.Counter("state_rebuilds_total", "Times that this member has rebuilt its state while it ran.")}
}

// Scrub looks for records that have changed in memory, until ctx ends.
func (r *Repairer) Scrub(ctx context.Context) {
	for pause := scrubInterval; wait.Sleep(ctx, pause); {
		began := time.Now()
		r.Dir.FSM.Scrub()
		pause = max(scrubInterval, scrubShare*time.Since(began))
	}
}

// Run compares and repairs until ctx ends. It makes its first comparison at once, as the
// state may have gone wrong while the member was down, or under an older version.
//
// It returns sooner, with the fault, if the member has nobody to be rebuilt from and must stop.
func (r *Repairer) Run(ctx context.Context) error {
	for fsm, delay := r.Dir.FSM, time.Duration(0); ctx.Err() == nil; delay = compareInterval {
		r.check(ctx, delay, fsm.Faulted())
		if fault := fsm.Fault(); fault != nil {
			r.Log.Error("the state cannot be trusted; serving nothing until it can", "cause", fault.Cause)
			if err := r.repair(ctx); err != nil {
				return err
			}
			r.Log.Info("the state can be trusted again", "revision", fsm.Position().Revision)
			r.Trusted()
		}
		r.Dir.RecordSuspicion()
	}
	return ctx.Err()
}

// check compares the present state after a delay, unless that is interrupted.
func (r *Repairer) check(ctx context.Context, delay time.Duration, interrupt <-chan struct{}) {
	own := r.Dir.FSM.LastCheckpoint()
	select {
	case <-time.After(delay):
	case <-interrupt:
		return
	case <-ctx.Done():
		return
	}
	// A snapshot may have replaced that state since.
	if still, known := r.Dir.FSM.Checkpoint(own.Index); !known || still != own {
		return
	}
	members, fault := r.Peers.Node.Members(), r.Dir.FSM.Fault()
	leader, hasLeader := members.Without(r.Peers.Self).Named(r.Peers.Node.Leader().Name)
	switch v := r.compare(ctx, own, members); {
	case v.agrees:
		r.Dir.FSM.Confirm(own.Index)
	case v.majority != nil:
		r.sources = v.majority
		r.Dir.FSM.Distrust(raftfsm.Diverged, fmt.Errorf("its records differ from those of %s as of its revision %d", v.majority, own.Revision))
	case v.split && hasLeader && fault != nil && fault.Kind == raftfsm.Suspect:
		// Only the leader's state fits the entries to come. While a voter has not answered,
		// copying that could instead make a majority of the one that is wrong.
		r.sources = identity.Members{leader}
		r.Dir.FSM.Distrust(raftfsm.Diverged, fault.Cause)
	}
}

// repair returns nil once no fault stands, and an error if the member is to stop.
func (r *Repairer) repair(ctx context.Context) error {
	defer func() { r.sources = nil }()
	fsm := r.Dir.FSM
	var failure error // of the last rebuild
	for fault := fsm.Fault(); fault != nil; fault = fsm.Fault() {
		r.Dir.RecordSuspicion()
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case fault.Kind == raftfsm.Suspect:
			r.check(ctx, compareInterval, nil)
		case fault.Kind != raftfsm.Damaged && len(r.Peers.Node.Members().Without(r.Peers.Self)) == 0:
			return fault.Cause
		default:
			err := r.rebuild(ctx, fault, failure)
			if next, ok := errors.AsType[*raftfsm.Fault](err); ok && next.Kind > fault.Kind {
				continue // it has learnt more, and not failed
			}
			if err != nil && ctx.Err() == nil && (failure == nil || err.Error() != failure.Error()) {
				r.Log.Warn("cannot rebuild the state yet; will keep trying", "error", err)
			}
			if failure = err; err != nil {
				wait.Sleep(ctx, rebuildPause)
			}
		}
	}
	return nil
}

// rebuild is given the failure of the last try, or nil.
func (r *Repairer) rebuild(ctx context.Context, fault *raftfsm.Fault, failure error) error {
	switch {
	case fault.Kind == raftfsm.Diverged:
		// Those that it was compared with may be gone by now.
		if r.adoptState(ctx, r.sources) != nil {
			if err := r.adoptState(ctx, r.agreeingOthers(ctx)); err != nil {
				return err
			}
		}
	case fault.Kind == raftfsm.Misfit:
		r.Dir.FSM.PassOverMisfit()
	case errors.Is(failure, store.ErrDamaged):
		if err := r.adoptState(ctx, r.agreeingOthers(ctx)); err != nil {
			r.Log.Debug("cannot take another member's state", "error", err) // its own files are tried again
		}
	}
	r.Dir.Snapshots.Lock()
	defer r.Dir.Snapshots.Unlock()
	err := r.Dir.FSM.Rebuild()
	if err == nil {
		r.rebuilds.Inc()
	}
	return err
}
