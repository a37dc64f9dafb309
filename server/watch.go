package server

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// maxWatchMessageBytes keeps messages well within gRPC's default limit of 4 MiB.
const maxWatchMessageBytes = 1 << 20

const (
	// clusterHeader has the id of the cluster whose revisions a watch counts.
	clusterHeader = "schedd-cluster"
	// resyncTrailer says that what the watch has sent may be wrong.
	resyncTrailer = "schedd-resync"
)

// A watcher serves one Watch call, on the call's own goroutine.
type watcher struct {
	server       *Server
	filter       *engine.Watch
	subscription *subscription
	out          watchSender
	// after is the revision up to which the caller has everything.
	after uint64
	// quiet fires when nothing has been sent for the progress interval.
	quiet *time.Timer
	// faulted is closed once the member no longer trusts the state that was watched.
	faulted <-chan struct{}
}

func (s *Server) watch(r *v1.WatchRequest, stream grpc.ServerStreamingServer[v1.WatchResponse]) error {
	filter, err := engine.PrepareWatch(r, audienceOf(stream.Context()))
	if err != nil {
		return err
	}
	subscription, err := s.history.subscribe(r.GetNode())
	if err != nil {
		return err
	}
	defer subscription.close()
	w := &watcher{
		server: s, filter: filter, subscription: subscription, out: watchSender{stream: stream},
		after: r.GetAfterRevision(), quiet: time.NewTimer(s.cfg.progressInterval), faulted: s.data.fsm.Faulted(),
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
		stream.SetTrailer(metadata.Pairs(resyncTrailer, "true"))
	}
	return err
}

// awaitClusterID gives a new member time to hear from its first leader.
func (s *Server) awaitClusterID(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, s.electionPatience())
	defer cancel()
	for {
		if id := s.data.clusterID(); id != "" || !wait.Sleep(ctx, retryPause) {
			return id
		}
	}
}

func (w *watcher) distrusted() error {
	select {
	case <-w.faulted:
		return noLeader(w.server.cfg.Name, "found that its state could not be trusted")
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
		if delay := w.server.history.pace.turn(time.Now()); delay > 0 {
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
	w.quiet.Reset(w.server.cfg.progressInterval)
	return err
}

// resync sends the current state in place of the changes that led to it.
func (w *watcher) resync(ctx context.Context) error {
	// The caller will drop whatever the state lacks, so it must not be an old one.
	committed, err := w.server.committedRevision(ctx)
	if err != nil {
		return err
	}
	w.quiet.Reset(w.server.cfg.progressInterval)
	for head, more := w.server.history.position(); head < committed; head, more = w.server.history.position() {
		if quiet, err := w.wait(ctx, more); err != nil {
			return err
		} else if quiet {
			return noLeader(w.server.cfg.Name, "is still catching up with the leader")
		}
	}

	var objects []placement.Object
	err = w.server.data.fsm.With(func(state *placement.State) { objects, w.after = w.filter.Current(state), state.Revision() })
	if err != nil {
		return w.server.explainFault(err)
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
	if w.after <= w.server.data.fsm.Position().Revision {
		return w.after == 0, nil
	}
	committed, err := w.server.committedRevision(ctx)
	return err == nil && w.after > committed, err
}

// wait returns when more is closed, or with true when a message is due.
func (w *watcher) wait(ctx context.Context, more <-chan struct{}) (quiet bool, err error) {
	for {
		leader := w.server.leader.current()
		var noElection <-chan time.Time
		if leader.name == "" {
			noElection = time.After(w.server.electionPatience() - time.Since(leader.since))
		}
		select {
		case <-more:
			return false, nil
		case <-ctx.Done():
			return false, status.FromContextError(ctx.Err()).Err()
		case <-w.faulted:
			return false, w.distrusted()
		case <-w.quiet.C:
			quiet = true
		case <-leader.changed:
		case <-noElection:
		}
		if err := w.server.cutOff(); err != nil {
			return false, err
		}
		if quiet {
			return true, nil
		}
	}
}

// cutOff returns an error if the member may be missing changes, so that its
// watchers are better off elsewhere. An election alone does not count.
func (s *Server) cutOff() error {
	if leader := s.leader.current(); leader.name == "" && time.Since(leader.since) >= s.electionPatience() {
		return noLeader(s.cfg.Name, "reaches no leader: most members are down, or it is cut off from them")
	}
	if fault := s.fault(); fault != nil {
		return noLeader(s.cfg.Name, "cannot follow changes: "+fault.Error())
	}
	return nil
}

// committedRevision returns the cluster's revision, by the cheapest linearizable read.
func (s *Server) committedRevision(ctx context.Context) (uint64, error) {
	list, err := serveAs[v1.ListNamespacesResponse](ctx, s, v1.SchedulerService_ListNamespaces_FullMethodName, &v1.ListNamespacesRequest{PageSize: 1}, nil)
	return list.GetRevision(), err
}

// A watchSender packs events into messages of bounded size.
type watchSender struct {
	stream grpc.ServerStreamingServer[v1.WatchResponse]
	resync bool
	events []*v1.Event
	bytes  int
}

// addRevision splits a revision only if it does not fit a message of its own.
func (s *watchSender) addRevision(revision uint64, events []*v1.Event) error {
	bytes := 0
	for _, e := range events {
		bytes += proto.Size(e)
	}
	if s.bytes+bytes <= maxWatchMessageBytes {
		s.events, s.bytes = append(s.events, events...), s.bytes+bytes
		return nil
	}
	if len(s.events) > 0 {
		if err := s.flush(revision - 1); err != nil {
			return err
		}
	}
	for _, e := range events {
		if err := s.add(e); err != nil {
			return err
		}
	}
	return nil
}

func (s *watchSender) add(e *v1.Event) error {
	bytes := proto.Size(e)
	if len(s.events) > 0 && s.bytes+bytes > maxWatchMessageBytes {
		if err := s.flush(0); err != nil {
			return err
		}
	}
	s.events, s.bytes = append(s.events, e), s.bytes+bytes
	return nil
}

// flush sends a message, with the revision to resume from or 0 if more must follow.
func (s *watchSender) flush(revision uint64) error {
	message := &v1.WatchResponse{Revision: revision, Resync: s.resync, Events: s.events}
	s.resync, s.events, s.bytes = false, nil, 0
	return s.stream.Send(message)
}
