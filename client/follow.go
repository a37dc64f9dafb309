package client

import (
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Follow streams changes until ctx ends. When its member dies, falls silent or
// loses the leader, it resumes on another, so every change comes once, in order.
//
// Each response holds whole revisions, and its Revision is where a later watch
// can resume. One with Resync holds the whole current state, which replaces all
// that is known. That is the first if AfterRevision is 0, and any other if the
// caller has fallen further behind than the cluster remembers, another cluster
// has taken its place, or a member has found that its state was wrong. The
// revision of a resync may be lower than the one before.
//
// Unless the caller stops first, the sequence ends with an error: the context's,
// a refusal of the request or, before any member has answered, [ErrMixedClusters]
// or [ErrUnreachable] if the connect timeout passes or TLS fails. After that Follow
// waits out any outage, and for an expired certificate to be replaced.
func (c *Client) Follow(ctx context.Context, r *v1.WatchRequest) iter.Seq2[*v1.WatchResponse, error] {
	return c.follow(ctx, r, false)
}

// FollowWithProgress is [Client.Follow] for a caller that must know how current it is. After
// 5 s without a change that the watch covers, it also yields a response with only a Revision.
func (c *Client) FollowWithProgress(ctx context.Context, r *v1.WatchRequest) iter.Seq2[*v1.WatchResponse, error] {
	return c.follow(ctx, r, true)
}

func (c *Client) follow(ctx context.Context, r *v1.WatchRequest, progress bool) iter.Seq2[*v1.WatchResponse, error] {
	return func(yield func(*v1.WatchResponse, error) bool) {
		f := follower{members: c.members, request: &v1.WatchRequest{}, silence: firstSilence, progress: progress}
		ctx := ctx
		if c.members.assigned != nil && !progress {
			ctx, f.grace = metadata.AppendToOutgoingContext(ctx, quietHeader, "true"), quietGrace
		}
		proto.Merge(f.request, r)
		err := f.run(ctx, func(changes *v1.WatchResponse) bool { return yield(changes, nil) })
		if err != nil {
			yield(nil, err)
		}
	}
}

const (
	// How long a stream may be silent, given that a member reports progress after
	// 5 s without changes. It doubles with each stream that is left for that, so
	// that large messages get through on a very slow network.
	firstSilence = 8 * time.Second
	lastSilence  = time.Minute
	// quietGrace is how much longer a member takes if it is sent quietHeader.
	quietGrace = 25 * time.Second
)

const (
	// clusterHeader names a stream's cluster. Older members do not send it.
	clusterHeader = "schedd-cluster"
	// quietHeader asks for less progress, which is much of what an idle agent costs.
	quietHeader = "schedd-quiet"
	// resyncTrailer is "true" if what a stream has sent is not to be trusted.
	resyncTrailer = "schedd-resync"
)

var (
	errOtherCluster = errors.New("the stream continues another cluster's history")
	errSilent       = errors.New("the member is silent")
	errEnough       = errors.New("the caller wants no more")
)

// A follower is one watch, over as many streams as it takes.
type follower struct {
	members  *members
	request  *v1.WatchRequest // AfterRevision moves on with the watch
	cluster  string           // the last that a stream named
	silence  time.Duration
	grace    time.Duration // added to silence once a stream stands
	pause    pause
	heard    bool // some member has answered
	progress bool // the caller wants it too
}

// run tries each connected member in turn, and pauses between rounds. It returns
// nil only if deliver returned false.
func (f *follower) run(ctx context.Context, deliver func(*v1.WatchResponse) bool) error {
	var tried []*link
	for !expired(ctx) {
		l, err := f.members.pick(ctx, anyMember, tried)
		switch {
		case outage(err) && f.heard:
			f.pause.take(ctx)
			continue
		case err != nil:
			return new(call).giveUp(ctx, err)
		case l == nil:
			f.pause.take(ctx)
			tried = nil
			continue
		}

		began := time.Now()
		switch err := f.stream(ctx, l, deliver); {
		case errors.Is(err, errEnough):
			return nil
		case errors.Is(err, errSilent):
			f.silence = min(2*f.silence, lastSilence)
			go f.members.replaceIfHung(l, l.answers.Load(), firstPatience)
		case !errors.Is(err, io.EOF) && !errors.Is(err, errOtherCluster):
			if e := f.refusal(err); e != nil {
				return e
			}
		}
		tried = f.members.afterStream(ctx, l, began, tried)
	}
	return new(call).giveUp(ctx, nil)
}

// stream follows one member until that fails.
func (f *follower) stream(ctx context.Context, l *link, deliver func(*v1.WatchResponse) bool) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(f.silence, func() { cancel(errSilent) })
	defer watchdog.Stop()

	stream, err := v1.NewSchedulerServiceClient(l).Watch(ctx, proto.CloneOf(f.request))
	if err == nil {
		header, _ := stream.Header() // Recv reports a failure
		err = f.checkCluster(header)
	}
	// Parts are held back, because the next stream would send them again.
	whole := &v1.WatchResponse{}
	for err == nil {
		var part *v1.WatchResponse
		if part, err = stream.Recv(); err != nil {
			if slices.Contains(stream.Trailer().Get(resyncTrailer), "true") {
				f.request.AfterRevision = 0
			}
			break
		}
		watchdog.Stop() // a slow caller is not a silent member
		l.answers.Add(1)
		f.heard = true

		if part.GetResync() {
			whole = &v1.WatchResponse{Resync: true}
		}
		whole.Events = append(whole.Events, part.GetEvents()...)
		// Revision 0 means that more follows, unless the cluster is still empty.
		if whole.Revision = part.GetRevision(); whole.Revision != 0 || len(whole.Events) == 0 {
			if !f.advance(whole, deliver) {
				return errEnough
			}
			whole = &v1.WatchResponse{}
		}
		watchdog.Reset(f.silence + f.grace)
	}
	if errors.Is(context.Cause(ctx), errSilent) {
		return errSilent
	}
	return err
}

// checkCluster starts the watch over if a stream is from another cluster than the
// last, in which the same revision stands for another state.
func (f *follower) checkCluster(header metadata.MD) error {
	named := header.Get(clusterHeader)
	if len(named) == 0 || named[0] == "" {
		return nil
	}
	last := f.cluster
	f.cluster = named[0]
	if last == "" || last == f.cluster || f.request.GetAfterRevision() == 0 {
		return nil
	}
	f.request.AfterRevision = 0
	return errOtherCluster
}

// advance moves the watch past whole revisions, and reports whether to go on.
func (f *follower) advance(whole *v1.WatchResponse, deliver func(*v1.WatchResponse) bool) bool {
	if !whole.GetResync() && len(whole.GetEvents()) == 0 {
		// Mere progress. It keeps a quiet watch within what members remember, and
		// shows that silence is not down to the network.
		f.request.AfterRevision = max(f.request.GetAfterRevision(), whole.GetRevision())
		f.silence = firstSilence
		return !f.progress || deliver(&v1.WatchResponse{Revision: f.request.GetAfterRevision()})
	}
	f.request.AfterRevision, f.pause = whole.GetRevision(), 0
	return deliver(whole)
}

// refusal returns why a stream ended, or nil if another stream may do better.
func (f *follower) refusal(err error) *Error {
	e, fromSchedd := decode(err)
	switch {
	case fromSchedd:
		if judgeReason(e.Reason) == deferred {
			return nil
		}
	case interrupted(e.Code):
		return nil
	case judgeForeign(e, f.request, f.heard) == faulted && e.Code == codes.Internal:
		return nil // a proxy has reset the stream
	}
	return e
}
