package engine

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/reconcile"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/retry"
	"github.com/schedd-project/schedd/internal/engine/write"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A LeaderState is what a leader remembers between batches: when leases run out, and
// which groups have work left. None of it is replicated, and all of it can be started
// afresh from the state.
type LeaderState struct {
	memory     *reconcile.Memory
	maxWaiting int
}

// NewLeaderState starts leading a state. Every lease gets its full time, and everything
// that may have been left half done is looked at again.
func NewLeaderState(s *placement.State, now time.Time) *LeaderState {
	l := leaderWithoutTimers(s, now)
	l.memory.StartTimers(s, now)
	return l
}

func leaderWithoutTimers(s *placement.State, now time.Time) *LeaderState {
	return &LeaderState{reconcile.NewMemory(s, now), meter.MaxWaiting}
}

// NextTick returns when a batch must run, even with no ops, for leases to run out and
// postponed searches to run on time. It returns false if none need ever.
func (l *LeaderState) NextTick() (time.Time, bool) { return l.memory.NextTick() }

// HasWork reports whether a batch is worth running at once, even with no ops.
func (l *LeaderState) HasWork(s *placement.State) bool { return l.memory.HasWork(s) }

// A Batch decides ops in order, each on the state that the one before left.
type Batch struct {
	leader *LeaderState
	loop   reconcile.Loop
	// writer is that of the op being run. It is kept here to save an allocation for each.
	writer write.Writer
}

// Begin starts a batch. The state must not be touched otherwise until Finish.
func (l *LeaderState) Begin(s *placement.State, now time.Time) *Batch { return l.begin(s, now, false) }

// BeginBrief is Begin for callers who have waited long enough. It leaves the work that earlier
// batches have left to the next.
func (l *LeaderState) BeginBrief(s *placement.State, now time.Time) *Batch {
	return l.begin(s, now, true)
}

func (l *LeaderState) begin(s *placement.State, now time.Time, brief bool) *Batch {
	b := &Batch{leader: l}
	b.loop.Start(s, l.memory, now, reconcile.Live)
	b.loop.Brief = brief
	b.loop.CatchUp()
	return b
}

// Full reports whether the batch should take no more ops.
func (b *Batch) Full() bool { return b.loop.Meter.Full() }

// Finish does what is due with no caller, and returns the entry of the batch, or nil if it
// changed nothing. The state has that as a proposal; see Tx.Propose. If the entry is not
// committed, the LeaderState must not be used again.
func (b *Batch) Finish() *storagev1.Entry {
	b.loop.Finish()
	return b.loop.Tx.Propose()
}

// RunFor is Run, and names the caller in the revision that the op makes.
func (b *Batch) RunFor(caller string, o *Op) (proto.Message, error) {
	b.loop.Tx.Caller = caller
	response, err := b.Run(o)
	b.loop.Tx.Caller = ""
	return response, err
}

// Run decides one op. An op that fails changes nothing, and after ErrBacklog or an
// *Unfinished it is to be run in a later batch. The response is true only
// if the batch's entry, or with none a barrier, commits in this term.
func (b *Batch) Run(o *Op) (proto.Message, error) {
	tx, s, m := b.loop.Tx, b.loop.Tx.State, &b.loop.Meter
	start := meter.Read(s.Work)
	if o.reads() {
		response, err := o.read(s, b.leader.memory)
		m.Calls.Spend(1 + o.query.Cost + start.Work())
		return response, err
	}
	if first := s.Requests.Get(o.write.ID); first != nil {
		response, err := o.write.Replay(explain.Explainer{State: s, Audience: o.audience, Allowance: new(meter.Advice)}, first)
		m.Calls.Spend(1 + max(len(o.write.Pods), start.Work()))
		return response, err
	}
	if err := request.CheckLevel(s, o.request); err != nil {
		return nil, err
	}
	mark, bytes, queueShare := tx.Mark(), tx.SealedBytes(), m.Queue
	var response proto.Message
	var err error
	m.Request = o.turns.Effort(s.Work)
	stopped := o.takeTurn(s.Work, func() { response, err = b.write(o) })
	m.Request, err = meter.Allowance{}, cmp.Or(stopped, err)
	changes := len(b.loop.Unsealed())
	if err != nil || o.dryRun {
		b.loop.Undo(mark)
		m.Queue = queueShare
	}
	if err == nil {
		changes = max(changes, len(o.write.Pods))
	}
	if m.Calls.Spend(1 + max(changes, start.Work())); err != nil {
		return nil, err
	}
	b.loop.Seal()
	m.Bytes.Spend(tx.SealedBytes() - bytes)
	retry.SetRevision(response, s.Revision())
	return response, nil
}

// write makes an op's changes and all that follow from them. It undoes nothing.
func (b *Batch) write(o *Op) (proto.Message, error) {
	s := b.loop.Tx.State
	pending := s.Pods.PendingCount()
	b.writer = write.NewWriter(&b.loop, o.audience)
	b.loop.Queue.StartRequest(len(o.write.Pods))
	response, err := o.write.Run(&b.writer)
	if err != nil {
		return nil, err
	}
	b.loop.Run(reconcile.AnyPriority)
	if err := b.loop.Queue.CheckTurn(); err != nil {
		return nil, err
	}
	if o.write.AddsPods {
		if err := b.loop.CheckWaiting(pending, b.leader.maxWaiting); err != nil {
			return nil, err
		}
	}
	b.writer.ReportEffects(response, o.dryRun)
	if err := meter.CheckChanges(b.loop.Unsealed()); err != nil {
		return nil, err
	}
	return response, o.write.Remember(b.loop.Tx, response)
}

// Alarms returns what in the state needs an operator's attention.
func Alarms(control *storagev1.Control) []*v1.Alarm {
	if !control.GetBraked() {
		return nil
	}
	return []*v1.Alarm{{
		Kind: v1.Alarm_KIND_NODES_SILENT,
		Message: "most nodes went silent at once, so no pod is being moved; " +
			"this ends when half are back, or run `schedctl cluster resume` if they are really gone",
	}}
}
