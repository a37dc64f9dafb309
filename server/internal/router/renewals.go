package router

import (
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/engine"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/admission"
	"github.com/schedd-project/schedd/server/internal/consensus"
	"github.com/schedd-project/schedd/server/internal/outcome"
	"github.com/schedd-project/schedd/server/internal/peers"
	"github.com/schedd-project/schedd/server/internal/sequencer"
)

// A call costs the leader far more than the renewal in it. So a follower sends the renewals that
// come close together in one. It leaves after they have all arrived, and the leader admits and
// decides each as its caller's own. An answer therefore shows what it would have shown alone.
const (
	// gatherInterval is the longest that a renewal waits for others. It never waits for the answer
	// to an earlier call, or its lease could run out in the batch that gives that answer.
	gatherInterval = 100 * time.Millisecond
	maxGathered    = 1000
	// maxGatheredBytes is for one renewal. A larger one is worth a call.
	maxGatheredBytes = 1 << 10
)

// leastRenewalPatience outlasts the waits for company, here and in the leader's queue.
const leastRenewalPatience = 500 * time.Millisecond

type (
	renewal       = v1.ForwardRenewalsRequest_Renewal
	renewalAnswer = v1.ForwardRenewalsResponse_Answer
)

// A gathering is the renewals of one call to the leader.
type gathering struct {
	leader  *consensus.Leader
	leaves  time.Time
	request v1.ForwardRenewalsRequest

	// The rest is set before done is closed.
	done     chan struct{}
	response v1.ForwardRenewalsResponse
	err      error
}

// A gatherer has the gathering that still takes renewals.
type gatherer struct {
	mu   sync.Mutex
	open *gathering
	// left is when the last renewal went to the leader.
	left time.Time
}

// join returns a renewal's gathering and its place there. The first in a while gets none.
func (g *gatherer) join(leader *consensus.Leader, r *renewal) (_ *gathering, place int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.open == nil && time.Since(g.left) >= gatherInterval {
		g.left = time.Now()
		return nil, 0
	}
	if g.open == nil || g.open.leader != leader || len(g.open.request.Renewals) == maxGathered {
		g.open = &gathering{leader: leader, leaves: g.left.Add(gatherInterval), done: make(chan struct{})}
	}
	g.open.request.Renewals = append(g.open.request.Renewals, r)
	return g.open, len(g.open.request.Renewals) - 1
}

// close returns when a gathering is due to leave. Nothing joins it afterwards.
func (g *gatherer) close(due *gathering) {
	time.Sleep(time.Until(due.leaves))
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.left = time.Now(); g.open == due {
		g.open = nil
	}
}

// forwardRenewal gives up while the caller still has time for another member. Raft's connections
// are the leader's own, so they can be well while this member's is silent, and then no election
// comes to renew the leases.
func (r *Router) forwardRenewal(ctx context.Context, leader *consensus.Leader, method string, request proto.Message, bytes int) (response proto.Message, err error) {
	limit := consensus.RPCTimeout
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, max(time.Until(deadline)/2, leastRenewalPatience))
	}
	attempt, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if bytes <= maxGatheredBytes {
		response, err = r.forwardWithOthers(attempt, leader, request)
	}
	if response == nil && err == nil {
		response = newResponse(method)
		err = r.Pool.Forward(attempt, leader, method, false, request, response)
	}
	// The leader has the same deadline, and may be the first to say that it has passed.
	if deadline, _ := attempt.Deadline(); err != nil && !time.Now().Before(deadline) {
		return nil, apierror.New(v1.ErrorReason_ERROR_REASON_NO_LEADER,
			"member %s got no answer in time from the leader, %s; renew through another member", r.Member, leader.Name)
	}
	return response, err
}

// forwardWithOthers returns neither a response nor an error if the renewal must be forwarded by
// itself: it has no company, or it failed and is owed its own error, or the leader is too old.
func (r *Router) forwardWithOthers(ctx context.Context, leader *consensus.Leader, request proto.Message) (response proto.Message, _ error) {
	g, place := r.gatherer.join(leader, renewalOf(admission.CallOf(ctx), request))
	if g == nil {
		return response, nil
	}
	if place == 0 {
		go r.send(g)
	}
	select {
	case <-g.done:
	case <-ctx.Done():
		return nil, outcome.CallerGone(ctx, false)
	}
	if errors.Is(g.err, outcome.ErrNotDone) || overloaded(g.err) {
		return nil, g.err
	}
	if g.err == nil && place < len(g.response.Answers) {
		switch answer := g.response.Answers[place].GetResponse().(type) {
		case *v1.ForwardRenewalsResponse_Answer_Heartbeat:
			response = answer.Heartbeat
		case *v1.ForwardRenewalsResponse_Answer_Renew:
			response = answer.Renew
		}
	}
	if response != nil {
		peers.NameLeader(ctx, leader)
	}
	return response, nil
}

// overloaded reports whether err is one that a call for each renewal would only make worse.
func overloaded(err error) bool {
	failure, _ := apierror.Decode(err)
	return failure.Reason == v1.ErrorReason_ERROR_REASON_OVERLOADED
}

// send makes the call when it is due. That is this member's own, and ends with the member rather
// than with any one caller.
func (r *Router) send(g *gathering) {
	defer close(g.done)
	r.gatherer.close(g)
	ctx, cancel := context.WithTimeout(r.Running, consensus.RPCTimeout)
	defer cancel()
	g.err = r.Pool.Forward(ctx, g.leader, v1.MemberService_ForwardRenewals_FullMethodName, false, &g.request, &g.response)
	if g.err != nil && ctx.Err() != nil {
		g.err = outcome.ErrNotDone
	}
}

func renewalOf(call *admission.Call, request proto.Message) *renewal {
	r := &renewal{Address: []byte(call.RemoteAddress())}
	if call.Caller != nil {
		r.Caller, r.CertificateId = call.Caller.URI().String(), call.Caller.Certificate.ID
	}
	switch request := request.(type) {
	case *v1.HeartbeatRequest:
		r.Request = &v1.ForwardRenewalsRequest_Renewal_Heartbeat{Heartbeat: request}
	case *v1.RenewRequest:
		r.Request = &v1.ForwardRenewalsRequest_Renewal_Renew{Renew: request}
	}
	return r
}

// ServeRenewals answers those that a follower has gathered. ctx must be that of an admission.Call.
func (r *Router) ServeRenewals(ctx context.Context, request *v1.ForwardRenewalsRequest) (*v1.ForwardRenewalsResponse, error) {
	renewals := request.GetRenewals()
	if len(renewals) > maxGathered {
		return nil, apierror.New(v1.ErrorReason_ERROR_REASON_TOO_LARGE, "the request has %d renewals, and the most is %d; split it", len(renewals), maxGathered)
	}
	response := &v1.ForwardRenewalsResponse{}
	err := r.AtLeader(ctx, func() (err error) {
		if response.Answers, err = r.decideRenewals(admission.CallOf(ctx), renewals); !r.Node.Leads() {
			return outcome.ErrNotDone // or the follower would try each here by itself
		}
		return err
	}, func(*consensus.Leader) error { return outcome.NoLeader(r.Member, "is not the leader") })
	return response, err
}

// decideRenewals leaves the answer empty to any that fails. It returns an error only for overload.
func (r *Router) decideRenewals(outer *admission.Call, renewals []*renewal) (_ []*renewalAnswer, overload error) {
	answers, queued := make([]*renewalAnswer, len(renewals)), map[int]sequencer.Pending{}
	for i, one := range renewals {
		answers[i] = &renewalAnswer{}
		if call, op, err := r.admitRenewal(outer, one); err == nil {
			queued[i] = r.Sequencer.Enqueue(call, op)
		}
	}
	for i, pending := range queued {
		response, err := pending.Await()
		if err != nil {
			if overloaded(err) {
				overload = err
			}
			continue
		}
		switch response := response.(type) {
		case *v1.HeartbeatResponse:
			answers[i].Response = &v1.ForwardRenewalsResponse_Answer_Heartbeat{Heartbeat: response}
		case *v1.RenewResponse:
			answers[i].Response = &v1.ForwardRenewalsResponse_Answer_Renew{Renew: response}
		}
	}
	return answers, overload
}

func (r *Router) admitRenewal(outer *admission.Call, one *renewal) (*admission.Call, *engine.Op, error) {
	method, request := v1.SchedulerService_Heartbeat_FullMethodName, proto.Message(one.GetHeartbeat())
	if renew := one.GetRenew(); renew != nil {
		method, request = v1.SchedulerService_Renew_FullMethodName, renew
	}
	var caller []string
	if one.GetCaller() != "" {
		caller = []string{one.GetCaller(), one.GetCertificateId()}
	}
	call, err := outer.Within(method, caller, string(one.GetAddress()), request)
	if err != nil {
		return nil, nil, err
	}
	op, err := r.prepare(request, call.Caller.Readable())
	return call, op, err
}
