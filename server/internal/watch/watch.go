// Package watch streams a member's recent changes to its watchers.
//
// Any member serves a watch, from a Cache of the revisions that it has applied. A watcher gets
// every change in order, or else a resync with the whole state: no change is skipped in silence.
// A member that may be missing changes ends its watches, so that they go on elsewhere.
package watch

import (
	"context"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/admission"
	"github.com/schedd-project/schedd/server/internal/consensus"
	"github.com/schedd-project/schedd/server/internal/datadir"
	"github.com/schedd-project/schedd/server/internal/health"
	"github.com/schedd-project/schedd/server/internal/outcome"
	"github.com/schedd-project/schedd/server/internal/router"
	"github.com/schedd-project/schedd/server/internal/sequencer"
)

const (
	// clusterHeader has the id of the cluster whose revisions a watch counts.
	clusterHeader = "schedd-cluster"
	// ResyncTrailer says that what the watch has sent may be wrong.
	ResyncTrailer = "schedd-resync"
	// quietHeader asks for progress quietFactor times less often, for a caller whose other calls show that the member is alive.
	quietHeader = "schedd-quiet"
	quietFactor = 6

	// soundFor is how long one look at the member's health serves all its quiet watchers.
	soundFor = 100 * time.Millisecond
)

// A Service serves watches.
type Service struct {
	Member    string
	Cache     *Cache
	Dir       *datadir.Dir
	Node      *consensus.Node
	Router    *router.Router
	Sequencer *sequencer.Sequencer
	Health    health.Checker
	// ProgressInterval is the longest that a watch goes without a message.
	ProgressInterval time.Duration

	// soundAt is when cutOffLately last found nothing wrong.
	soundAt atomic.Pointer[time.Time]
}

// DefaultProgressInterval is a member's ProgressInterval.
const DefaultProgressInterval = 5 * time.Second

// A watcher serves one Watch call, on the call's own goroutine.
type watcher struct {
	service      *Service
	request      *v1.WatchRequest
	filter       *engine.Watch
	subscription *subscription
	out          sender
	// after is the revision up to which the caller has everything.
	after uint64
	// quiet fires when nothing has been sent for interval.
	quiet    *time.Timer
	interval time.Duration
	// faulted is closed once the member no longer trusts the state that was watched.
	faulted <-chan struct{}
}

// Watch serves one call, until it fails or its caller leaves.
func (s *Service) Watch(r *v1.WatchRequest, stream grpc.ServerStreamingServer[v1.WatchResponse]) error {
	filter, err := engine.PrepareWatch(r, admission.CallOf(stream.Context()).Caller.Readable())
	if err != nil {
		return err
	}
	subscription, err := s.Cache.subscribe(r.GetNode())
	if err != nil {
		return err
	}
	defer subscription.close()
	interval := s.ProgressInterval
	if len(metadata.ValueFromIncomingContext(stream.Context(), quietHeader)) > 0 {
		interval *= quietFactor
	}
	w := &watcher{
		service: s, request: r, filter: filter, subscription: subscription, out: sender{stream: stream},
		after: r.GetAfterRevision(), quiet: time.NewTimer(interval), interval: interval, faulted: s.Dir.FSM.Faulted(),
	}
	defer w.quiet.Stop()
	if err := s.cutOff(); err != nil {
		return err
	}
	if id := s.awaitClusterID(stream.Context()); id != "" {
		if err := stream.SetHeader(metadata.Pairs(clusterHeader, id)); err != nil {
			return err
		}
	}
	err = w.run(stream.Context())
	if w.distrusted() != nil {
		stream.SetTrailer(metadata.Pairs(ResyncTrailer, "true"))
	}
	return err
}

// CatchUp returns once this member has every write acknowledged before the call.
func (s *Service) CatchUp(ctx context.Context) error {
	committed, err := s.Router.CommittedRevision(ctx)
	if err != nil {
		return err
	}
	giveUp := time.After(consensus.RPCTimeout)
	for head, more := s.Cache.position(); head < committed; head, more = s.Cache.position() {
		select {
		case <-more:
		case <-giveUp:
			return outcome.NoLeader(s.Member, "is still catching up with the leader")
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		}
	}
	return nil
}

// awaitClusterID gives a new member time to hear from its first leader.
func (s *Service) awaitClusterID(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, s.Node.ElectionPatience())
	defer cancel()
	for {
		if id := s.Dir.ClusterID(); id != "" || !wait.Sleep(ctx, outcome.RetryPause) {
			return id
		}
	}
}

// Describe makes a watcher a sequencer.Request.
func (w *watcher) Describe() engine.Description { return engine.Describe(w.request) }

func (w *watcher) distrusted() error {
	select {
	case <-w.faulted:
		return outcome.NoLeader(w.service.Member, "found that its state could not be trusted")
	default:
		return nil
	}
}

func (w *watcher) run(ctx context.Context) error {
	unknown, err := w.revisionIsUnknown(ctx)
	// The first message goes out even if empty, to say that the watch stands.
	due := true
	if unknown {
		due, err = false, w.resync(ctx)
	}
	for err == nil {
		next, remembered := w.subscription.read(w.after)
		if err := w.distrusted(); err != nil {
			return err
		}
		if !remembered {
			due, err = false, w.resync(ctx)
			continue
		}
		if err = w.send(next, due); err != nil || next.more == nil {
			due = false
			continue
		}
		if due, err = w.wait(ctx, next.more); due {
			continue
		}
		if delay := w.service.Cache.pace.turn(time.Now()); delay > 0 {
			wait.Sleep(ctx, delay)
		}
	}
	return err
}

// send passes on what the filter lets through. If that is nothing, it sends a
// message only if one is due.
func (w *watcher) send(next excerpt, due bool) error {
	for _, r := range next.revisions {
		events := w.filter.Events(r.Revision)
		if err := w.out.addRevision(r.Number, events); err != nil {
			return err
		}
		due = due || len(events) > 0
	}
	if w.after = next.through; !due {
		return nil
	}
	return w.flush()
}

func (w *watcher) flush() error {
	err := w.out.flush(w.after)
	w.quiet.Reset(w.interval)
	return err
}

// resync sends the current state in place of the changes that led to it.
func (w *watcher) resync(ctx context.Context) error {
	// The caller will drop whatever the state lacks, so it must not be an old one.
	committed, err := w.service.Router.CommittedRevision(ctx)
	if err != nil {
		return err
	}
	w.quiet.Reset(w.service.ProgressInterval)
	for head, more := w.service.Cache.position(); head < committed; head, more = w.service.Cache.position() {
		if quiet, err := w.wait(ctx, more); err != nil {
			return err
		} else if quiet {
			return outcome.NoLeader(w.service.Member, "is still catching up with the leader")
		}
	}

	var objects []placement.Object
	var refusal error
	err = w.service.Sequencer.ReadState(ctx, w, func(state *placement.State) {
		objects, refusal = w.filter.Current(state)
		w.after = state.Revision()
	})
	if err != nil {
		return outcome.Unreadable(w.service.Member, err)
	} else if refusal != nil {
		return refusal
	}
	w.out.resync = true
	for _, object := range objects {
		if err := w.out.add(w.filter.EventOf(object, w.after)); err != nil {
			return err
		}
	}
	return w.flush()
}

// revisionIsUnknown reports whether the caller has no revision, or one that is ahead of
// the whole cluster rather than of this member, as after the cluster's data was
// replaced. That must be asked at once, before the cluster gets there too.
func (w *watcher) revisionIsUnknown(ctx context.Context) (bool, error) {
	if w.after <= w.service.Dir.FSM.Position().Revision {
		return w.after == 0, nil
	}
	committed, err := w.service.Router.CommittedRevision(ctx)
	return err == nil && w.after > committed, err
}

// wait returns when more is closed, or with true when a message is due.
func (w *watcher) wait(ctx context.Context, more <-chan struct{}) (quiet bool, err error) {
	select {
	case <-more:
		return false, nil
	case <-ctx.Done():
		return false, status.FromContextError(ctx.Err()).Err()
	case <-w.faulted:
		return false, w.distrusted()
	case <-w.service.Node.CutOff():
		return false, w.service.leaderless()
	case <-w.quiet.C:
		err = w.service.cutOffLately()
		return err == nil, err
	}
}

func (s *Service) leaderless() error {
	return outcome.NoLeader(s.Member, "reaches no leader: most members are down, or it is cut off from them")
}

// cutOffLately is cutOff, for thousands of quiet watchers a second. That looks at the disk.
func (s *Service) cutOffLately() error {
	if last := s.soundAt.Load(); last != nil && time.Since(*last) < soundFor {
		return nil
	}
	err := s.cutOff()
	if err == nil {
		s.soundAt.Store(new(time.Now()))
	}
	return err
}

// cutOff returns an error if the member may be missing changes, so that its
// watchers are better off elsewhere. An election alone does not count.
func (s *Service) cutOff() error {
	select {
	case <-s.Node.CutOff():
		return s.leaderless()
	default:
	}
	if fault := s.Health.Fault(); fault != nil {
		return outcome.NoLeader(s.Member, "cannot follow changes: "+fault.Error())
	}
	return nil
}
