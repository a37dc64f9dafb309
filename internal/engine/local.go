package engine

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/placement"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Local is a cluster in memory, with no Raft and no clock. It is not safe for
// concurrent use.
type Local struct {
	state *placement.State
	term  *Term // nil while there is work that nobody has looked at
}

// NewLocal returns an empty cluster.
func NewLocal() *Local { return &Local{state: placement.New()} }

// Load stores objects as they are given, lost nodes included. No pod is placed,
// moved or made until a request writes or plans.
func (l *Local) Load(ctx context.Context, requests ...*v1.ApplyRequest) error {
	l.term = nil
	for _, r := range requests {
		if err := ctx.Err(); err != nil {
			return err
		}
		op, err := Prepare(r)
		if err != nil {
			return err
		}
		b := &Batch{tx: l.state.Begin(), term: termWithoutLeases(placement.New(), time.Time{}), mode: loading}
		if _, err := b.Run(op); err != nil {
			b.tx.Rollback()
			return err
		}
		for _, n := range r.GetNodes() {
			if n.GetStatus().GetLost() {
				b.markLost(b.tx.Node(n.GetName()), true)
			}
		}
		b.seal()
		if err := l.commit(b.tx.Rollback()); err != nil {
			return err
		}
	}
	return nil
}

// Do answers a unary request of the SchedulerService, as a leader with no other
// caller would.
func (l *Local) Do(ctx context.Context, request proto.Message) (proto.Message, error) {
	op, err := Prepare(request)
	if err != nil {
		return nil, err
	}
	if op.read != nil {
		response, err := read(l.state, l.term, op)
		if err != nil {
			return nil, err
		}
		return op.Complete(ctx, response)
	}
	if l.term == nil {
		l.term = termWithoutLeases(l.state, time.Time{})
	}
	if err := l.finishWork(ctx); err != nil {
		return nil, err
	}
	b := l.begin()
	response, refusal := b.Run(op)
	if err := l.commit(b.Finish()); err != nil {
		return nil, err
	}
	if refusal != nil {
		return nil, refusal
	}
	return response, l.finishWork(ctx)
}

func (l *Local) begin() *Batch {
	// Nobody else is waiting, so no search need be postponed.
	l.term.searches = throttle{}
	return l.term.Begin(l.state, time.Time{})
}

func (l *Local) finishWork(ctx context.Context) error {
	for ctx.Err() == nil && (l.term.HasWork(l.state) || l.state.AnyPostponed()) {
		if err := l.commit(l.begin().Finish()); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (l *Local) commit(entry *storagev1.Entry) error {
	if entry == nil {
		return nil
	}
	_, err := l.state.Apply(entry)
	return err
}
