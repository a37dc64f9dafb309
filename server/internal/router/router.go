// Package router gets a call answered by whoever leads.
//
// A call runs here if this member leads or if it is a stale read, and is otherwise forwarded,
// one hop at most. The router waits out an election, and tries again only after an attempt
// that certainly had no effect, so it never runs a request twice. Renewals are the exception:
// they are harmless to repeat, and a follower forwards many in one call (renewals.go).
package router

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/schedd-project/schedd/internal/collector"
	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/podwire"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/admission"
	"github.com/schedd-project/schedd/server/internal/consensus"
	"github.com/schedd-project/schedd/server/internal/datadir"
	"github.com/schedd-project/schedd/server/internal/outcome"
	"github.com/schedd-project/schedd/server/internal/peers"
	"github.com/schedd-project/schedd/server/internal/sequencer"
)

// answerMargin is the time allowed for an answer to reach the caller.
const answerMargin = 200 * time.Millisecond

// Options are what a Router works with.
type Options struct {
	Member    string
	Dir       *datadir.Dir
	Node      *consensus.Node
	Sequencer *sequencer.Sequencer
	Pool      *peers.Pool
	// Running ends when the member stops taking calls.
	Running context.Context
	Log     *slog.Logger
}

// A Router routes the calls of one member.
type Router struct {
	Options
	preparer engine.Preparer
	copies   *semaphore.Weighted // see answerHere
	gatherer gatherer
}

// New returns a Router that is ready for calls.
func New(o Options) *Router { return &Router{Options: o, copies: semaphore.NewWeighted(1)} }

// Specs returns the cache with which a transport should decode requests and encode responses.
func (r *Router) Specs() *podwire.Cache { return r.preparer.Specs() }

// Serve answers any unary call that the engine decides. ctx must be that of an admission.Call.
func Serve[R proto.Message](ctx context.Context, r *Router, request proto.Message) (R, error) {
	call := admission.CallOf(ctx)
	response, err := r.route(ctx, call.Method, request, call.Caller.Readable())
	typed, _ := response.(R) // after an error there may be none
	return typed, err
}

// Administer answers a unary call that changes the cluster itself, by running change on
// whoever leads. ctx must be that of an admission.Call.
func Administer[R proto.Message](ctx context.Context, r *Router, request proto.Message, change func(consensus.Admin) (R, error)) (response R, err error) {
	err = r.AtLeader(ctx, func() error {
		return r.AsLeader(ctx, func(admin consensus.Admin) (err error) {
			response, err = change(admin)
			return err
		})
	}, func(leader *consensus.Leader) error {
		method := admission.CallOf(ctx).Method
		response = newResponse(method).(R)
		return r.Pool.Forward(ctx, leader, method, true, request, response)
	})
	return response, err
}

// AsLeader is Node.AsLeader for a caller, whose certificate may have been denied since the call was admitted.
func (r *Router) AsLeader(ctx context.Context, change func(consensus.Admin) error) error {
	return r.Node.AsLeader(ctx, func(admin consensus.Admin) error {
		if id := admission.CallerOf(ctx).Certificate; r.Dir.FSM.Denies(id) {
			return outcome.NewlyDenied(r.Member, id)
		}
		return change(admin)
	})
}

// CommittedRevision returns the cluster's revision, by the cheapest linearizable read.
func (r *Router) CommittedRevision(ctx context.Context) (uint64, error) {
	response, err := r.route(ctx, v1.SchedulerService_ListNamespaces_FullMethodName, &v1.ListNamespacesRequest{PageSize: 1}, nil)
	list, _ := response.(*v1.ListNamespacesResponse)
	return list.GetRevision(), err
}

// Pod returns a pod, by a linearizable read that is this member's own and not its caller's.
func (r *Router) Pod(ctx context.Context, namespace, name string) (*v1.Pod, error) {
	response, err := r.route(ctx, v1.SchedulerService_GetPod_FullMethodName, &v1.GetPodRequest{Namespace: namespace, Name: name}, nil)
	found, _ := response.(*v1.GetPodResponse)
	return found.GetPod(), err
}

// route gets a request answered by whoever leads. The answer names only the pods of the
// namespaces in audience, unless that is nil.
func (r *Router) route(ctx context.Context, method string, request proto.Message, audience []string) (response proto.Message, err error) {
	op, err := r.prepare(request, audience)
	if err != nil {
		return nil, err
	}
	if op.Stale() {
		return r.answerHere(ctx, op, func() (proto.Message, error) { return r.readLocally(ctx, op) })
	}
	err = r.AtLeader(ctx, func() (err error) {
		response, err = r.answerHere(ctx, op, func() (proto.Message, error) { return r.Sequencer.Submit(ctx, op) })
		if err == nil && op.Writes() {
			r.logDrain(ctx, response)
		}
		return err
	}, func(leader *consensus.Leader) (err error) {
		if op.Renewal() {
			response, err = r.forwardRenewal(ctx, leader, method, request, op.Bytes())
			return err
		}
		response = newResponse(method)
		return r.Pool.Forward(ctx, leader, method, op.Writes(), request, response)
	})
	return response, err
}

func (r *Router) prepare(request proto.Message, audience []string) (*engine.Op, error) {
	op, err := r.preparer.Prepare(request)
	if err == nil && audience != nil {
		op = op.For(audience)
	}
	return op, err
}

// newResponse returns an empty answer to a method, such as /schedd.v1.SchedulerService/Place.
// The generated code has registered every method and message of the API.
func newResponse(method string) proto.Message {
	descriptor, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(strings.ReplaceAll(method[1:], "/", ".")))
	output, _ := protoregistry.GlobalTypes.FindMessageByName(descriptor.(protoreflect.MethodDescriptor).Output().FullName())
	return output.New().Interface()
}

// AtLeader calls here if this member leads, and else forward. It tries again only
// after outcome.ErrNotDone, which certainly had no effect, so it never runs a request twice.
func (r *Router) AtLeader(ctx context.Context, here func() error, forward func(*consensus.Leader) error) error {
	var giveUp <-chan time.Time
	for r.Running.Err() == nil {
		leader := r.Node.Leader()
		err := r.refuseIfUnfit(leader)
		switch {
		case err != nil:
		case leader.Name == r.Member:
			err = here()
		case leader.Name == "" || admission.CallOf(ctx).Forwarded():
			err = outcome.ErrNotDone
		default:
			err = forward(leader)
		}
		if !errors.Is(err, outcome.ErrNotDone) {
			return err
		}
		if admission.CallOf(ctx).Forwarded() {
			// One hop only. The member that forwarded it will look again.
			return outcome.NoLeader(r.Member, "is not the leader")
		}

		if giveUp == nil {
			giveUp = time.After(patience(ctx, leader, r.Node.ElectionPatience(), r.Node.ElectionTimeout))
		}
		select {
		case <-leader.Changed:
		case <-time.After(2 * outcome.RetryPause):
		case <-r.Running.Done():
		case <-giveUp:
			return outcome.NoLeader(r.Member, "reaches no leader: an election is under way, or most members are down or cut off")
		case <-ctx.Done():
			return outcome.NoLeader(r.Member, "reached no leader before the call ended")
		}
	}
	return outcome.NoLeader(r.Member, "is stopping")
}

// refuseIfUnfit sends callers elsewhere if the state cannot be trusted, or if the member
// takes itself for the leader only because it is too stuck to hear of the next.
func (r *Router) refuseIfUnfit(leader *consensus.Leader) error {
	cause := r.Dir.StateFault()
	if cause == nil && leader.Name == r.Member {
		cause = r.Node.Stuck()
	}
	if cause == nil {
		return nil
	}
	return outcome.Unfit(r.Member, cause)
}

// answerHere runs an op on this member's state. Those that work on a copy of it
// take turns, which bounds their memory and leaves the other cores to placing.
func (r *Router) answerHere(ctx context.Context, op *engine.Op, run func() (proto.Message, error)) (proto.Message, error) {
	if !op.CopiesState() {
		return run()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.Running, cancel)()

	var response proto.Message
	err := r.copies.Acquire(ctx, 1)
	if err == nil {
		defer r.copies.Release(1)
		if response, err = run(); err == nil {
			collector.WithCopy(func() { response, err = op.Complete(ctx, response) })
		}
	}
	switch {
	case err == nil || ctx.Err() == nil:
		return response, err
	case r.Running.Err() != nil:
		return nil, outcome.NoLeader(r.Member, "is stopping")
	default:
		return nil, outcome.CallerGone(ctx, op.Writes())
	}
}

// patience returns how long a request that found no working leader waits for one. limit is
// the time that an election may take, and timeout that for one round of it.
func patience(ctx context.Context, leader *consensus.Leader, limit, timeout time.Duration) time.Duration {
	if leader.Name == "" {
		// After that long it is no mere election, and the caller should look elsewhere.
		limit = max(limit-time.Since(leader.Since), timeout)
	}
	if deadline, ok := ctx.Deadline(); ok {
		// A caller whose deadline passes cannot tell that nothing was done.
		limit = min(limit, time.Until(deadline)-answerMargin)
	}
	return limit
}

// readLocally gives the state's lock up between the op's turns.
func (r *Router) readLocally(ctx context.Context, op *engine.Op) (proto.Message, error) {
	return engine.InTurns(ctx, op, func(op *engine.Op) (response proto.Message, err error) {
		if fault := r.Sequencer.ReadState(ctx, op, func(state *placement.State) { response, err = engine.Read(state, op) }); fault != nil {
			return nil, outcome.Unreadable(r.Member, fault)
		}
		return response, err
	})
}
