// Package engine turns a request and a state into facts and a response.
//
// Prepare validates and compiles a request without a state, so callers can do
// that in parallel. A Batch then runs prepared requests in order inside one
// transaction, lets the groups and the pending queue react, and rolls back,
// leaving the facts for Raft to carry. A LeaderState holds what one leader remembers
// between batches. Like package placement, the engine does no I/O, reads no clock
// and starts no goroutine, and the caller holds the state's lock.
package engine

import (
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/podwire"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Limits on one request. It must fit one log entry, and others wait while it runs.
const (
	MaxObjects      = 10_000
	MaxRequestBytes = 8 << 20

	maxRequestIDBytes = 128
)

const defaultNamespace = "default"

// An Op is a valid, compiled request. It never changes, so it can be run again
// if its batch is lost.
type Op struct {
	// One of read and write is set.
	read  func(explain.Explainer, *LeaderState) (proto.Message, error)
	write func(*Batch) (proto.Message, error)
	// study, if set, turns what read captured into the response; see Complete.
	study func(*sandbox) (proto.Message, error)
	// pods are those that the op places, in the order of its response.
	pods []*candidate
	// groups and moves are the request's, which its response echoes.
	groups []givenGroup
	moves  []*v1.Move
	// cost is roughly the number of objects that a read visits.
	cost int

	request  proto.Message
	audience explain.Audience

	stale, dryRun bool
	renewal       bool
	asks          bool // for more pods
	bytes         int
	requestID     string
	fingerprint   uint64
	// response makes an empty response, to decode a remembered one into.
	response func() proto.Message
}

// Writes reports whether running the op a second time could do harm.
func (o *Op) Writes() bool { return o.write != nil && !o.dryRun && !o.renewal }

// Renewal reports whether the op is a Renew or a Heartbeat, whose answer can wait.
func (o *Op) Renewal() bool { return o.renewal }

// Bytes returns the encoded size of the request.
func (o *Op) Bytes() int { return o.bytes }

// Stale reports whether the caller accepts an answer from any member's state.
func (o *Op) Stale() bool { return o.stale }

// For returns the op of a caller who may read only the pods of some namespaces. Its
// answer names no other pod, nor the rules of one.
func (o *Op) For(audience explain.Audience) *Op {
	addressed := *o
	addressed.audience = audience
	return &addressed
}

// A preparation gathers the faults of one request and compiles its parts.
type preparation struct {
	validate.Report
	cache *specCache
	// specs has each distinct spec; nil if it is invalid.
	specs map[specKey]*checkedSpec
	// specOf has the same by message.
	specOf map[*v1.PodSpec]*checkedSpec
}

// A Preparer turns requests into ops, and remembers the pod specs that it has
// compiled lately. The zero value is ready, and it is safe for concurrent use.
type Preparer struct{ specs specCache }

// Prepare is Preparer.Prepare for a single request.
func Prepare(request proto.Message) (*Op, error) { return new(Preparer).Prepare(request) }

// Prepare validates and compiles any unary request but Status. It does
// not change the request, but keeps parts of it. Errors are *apierror.Error.
func (pr *Preparer) Prepare(request proto.Message) (*Op, error) {
	bytes := proto.Size(podwire.Pack(request))
	if err := checkSize(request, bytes); err != nil {
		return nil, err
	}
	p := preparation{cache: &pr.specs}
	op := p.prepare(request)
	if op == nil {
		return nil, apierror.New(v1.ErrorReason_ERROR_REASON_NOT_SUPPORTED,
			"%s is no request of the scheduler", request.ProtoReflect().Descriptor().Name())
	}
	op.request, op.bytes = request, bytes
	if r, ok := request.(interface{ GetStale() bool }); ok {
		op.stale = r.GetStale()
	}
	if r, ok := request.(interface{ GetDryRun() bool }); ok {
		op.dryRun = r.GetDryRun()
	}
	if r, ok := request.(interface{ GetRequestId() string }); ok && !op.dryRun {
		if op.requestID = r.GetRequestId(); len(op.requestID) > maxRequestIDBytes {
			p.Field("requestId").Fail("has %d bytes; the most is %d", len(op.requestID), maxRequestIDBytes)
		}
	}
	op.fingerprint = p.fingerprint(request)
	if err := p.Err(); err != nil {
		return nil, err
	}
	return op, nil
}

func (p *preparation) prepare(request proto.Message) *Op {
	switch r := request.(type) {
	case *v1.PlaceRequest:
		return p.place(r)
	case *v1.ReleaseRequest:
		return p.release(r)
	case *v1.ApplyRequest:
		return p.apply(r)
	case *v1.DeleteRequest:
		return p.delete(r)
	case *v1.UpdateNodesRequest:
		return p.updateNodes(r)
	case *v1.UpdatePodsRequest:
		return p.updatePods(r)
	case *v1.ScaleRequest:
		return p.scale(r)
	case *v1.MovePodsRequest:
		return p.movePods(r)
	case *v1.DrainRequest:
		return p.drain(r)
	case *v1.AuditRequest:
		return p.audit(r)
	case *v1.RebalanceRequest:
		return p.rebalance(r)
	case *v1.SimulateRequest:
		return p.simulate(r)
	case *v1.RenewRequest:
		return p.renew(r)
	case *v1.HeartbeatRequest:
		return p.heartbeat(r)
	case *v1.PauseRequest:
		return writing((*Batch).pause)
	case *v1.ResumeRequest:
		return writing((*Batch).resume)
	case *v1.GetGroupRequest:
		return p.getGroup(r)
	case *v1.ListGroupsRequest:
		return p.listGroups(r)
	case *v1.ExplainRequest:
		return p.explain(r)
	case *v1.GetPodRequest:
		return p.getPod(r)
	case *v1.GetNodeRequest:
		return p.getNode(r)
	case *v1.GetProfileRequest:
		return p.getProfile(r)
	case *v1.GetNamespaceRequest:
		return p.getNamespace(r)
	case *v1.ListPodsRequest:
		return p.listPods(r)
	case *v1.ListNodesRequest:
		return p.listNodes(r)
	case *v1.ListProfilesRequest:
		return p.listProfiles(r)
	case *v1.ListNamespacesRequest:
		return p.listNamespaces(r)
	default:
		return nil
	}
}

func checkSize(request proto.Message, size int) error {
	m, objects := request.ProtoReflect(), 0
	for i, fields := 0, m.Descriptor().Fields(); i < fields.Len(); i++ {
		if field := fields.Get(i); field.IsList() {
			objects += m.Get(field).List().Len()
		}
	}
	if objects > MaxObjects {
		return apierror.New(v1.ErrorReason_ERROR_REASON_TOO_LARGE,
			"the request has %d objects and the most is %d; split it", objects, MaxObjects)
	}
	if size > MaxRequestBytes {
		return apierror.New(v1.ErrorReason_ERROR_REASON_TOO_LARGE,
			"the request has %d bytes and the most is %d; split it", size, MaxRequestBytes)
	}
	return nil
}

// reading and writing make an Op of a function with a typed response.
func reading[R proto.Message](cost int, read func(*placement.State) (R, error)) *Op {
	return readingInTerm(cost, func(e explain.Explainer, _ *LeaderState) (R, error) { return read(e.State) })
}

// readingInTerm is for reads that word reasons, or say how far the leader has got. The
// term is nil in a stale read.
func readingInTerm[R proto.Message](cost int, read func(explain.Explainer, *LeaderState) (R, error)) *Op {
	return &Op{cost: cost, read: func(e explain.Explainer, t *LeaderState) (proto.Message, error) { return read(e, t) }}
}

func writing[R proto.Message](write func(*Batch) (R, error)) *Op {
	return &Op{
		write: func(b *Batch) (proto.Message, error) { return write(b) },
		response: func() proto.Message {
			var none R
			return none.ProtoReflect().New().Interface()
		},
	}
}

// Read answers an op that does not write, from the state as it is.
func Read(s *placement.State, o *Op) (proto.Message, error) { return read(s, nil, o) }

func read(s *placement.State, t *LeaderState, o *Op) (proto.Message, error) {
	if o.read == nil {
		return nil, apierror.New(v1.ErrorReason_ERROR_REASON_INTERNAL, "only the leader can run this request")
	}
	response, err := o.read(explain.Explainer{State: s, Audience: o.audience}, t)
	if err != nil {
		return nil, err
	}
	return response, nil
}
