package engine

import (
	"errors"
	"math"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
)

// Caps on one batch, which keep log entries small and the state's lock short.
// A request is never split, so the last one may overshoot them.
const (
	// maxBatchWork counts about one for each object changed or read.
	maxBatchWork  = 5_000
	maxBatchBytes = 512 << 10
	// maxQueueWork is the queue's own share, so that neither a backlog nor
	// callers can starve the other. It lets any one request's pods settle.
	maxQueueWork = MaxObjects
	// maxGroupWork is what one request may set off in groups at once, and
	// maxChunk how much of that one group gets. The rest follows in later
	// batches, a chunk in each.
	maxGroupWork = MaxObjects
	maxChunk     = 2_000
	// bytesPerWork weighs large objects: every change to one stores it whole.
	bytesPerWork = 2 << 10
	// visitsPerWork weighs what judges much and changes little, by State.Toil.
	visitsPerWork = 1_000
)

// costOf is the work of changing one object of a size.
func costOf(bytes int) int { return 1 + bytes/bytesPerWork }

const anyPriority = math.MinInt32

// ErrBacklog says that an op was not run, because more waiting pods go before its
// own than one batch can place. Run it in the next batch.
var ErrBacklog = errors.New("waiting pods go first")

// A Batch decides ops in order, each on the state that the one before left.
type Batch struct {
	tx    *placement.Tx
	state *placement.State
	// explainer words the state for the caller of the op being run.
	explainer explain.Explainer
	term      *LeaderState
	now       time.Time
	mode      mode
	// work and bytes are what callers have used; the others, the queue and enforce.
	work, bytes, queueWork, patrolWork int
	// allowance is that of the op being run.
	allowance allowance
	// entitled is the waiting pod whose postponed search is due in this batch.
	entitled   *placement.Pod
	quickTries int
	// sealed is how many of the transaction's changes are in revisions.
	sealed int
	reaction
}

// A mode says what a batch is for.
type mode int

const (
	deciding mode = iota
	// pretending makes no facts, and never postpones a search.
	pretending
	// loading stores what it is given and lets nothing react.
	loading
)

// Begin starts a batch. The state must not be touched otherwise until Finish.
func (t *LeaderState) Begin(s *placement.State, now time.Time) *Batch {
	b := newBatch(s, t, deciding)
	b.now = now
	b.catchUp()
	return b
}

func newBatch(s *placement.State, t *LeaderState, mode mode) *Batch {
	return &Batch{tx: s.Begin(), state: s, explainer: explain.Explainer{State: s}, term: t, mode: mode}
}

// catchUp lets what earlier batches or an earlier leader left waiting go before
// newcomers.
func (b *Batch) catchUp() {
	b.term.forgiveStall(b.state, b.now)
	b.resumeSearch()
	b.startReaction()
	b.budget, b.postponed = maxChunk, false
	b.advance(anyPriority)
	b.seal()
}

// Full reports whether the batch should take no more ops.
func (b *Batch) Full() bool { return b.work >= maxBatchWork || b.bytes >= maxBatchBytes }

// Finish does what is due with no caller, rolls the state back, and returns the
// entry that redoes the batch, or nil if it changed nothing. If that entry is not
// committed, the LeaderState must not be used again.
func (b *Batch) Finish() *storagev1.Entry {
	b.windUp()
	return b.tx.Rollback()
}

func (b *Batch) windUp() {
	// Expiry comes last, so that a renewal that has arrived is in time.
	b.expire()
	b.advance(anyPriority)
	b.seal()

	b.continueGroups()
	b.advance(anyPriority)
	b.seal()
	b.term.searches.waiting = b.state.Queue.AnyPostponed()
}

// seal ends a revision, and tells the term what is in it.
func (b *Batch) seal() {
	if b.mode != pretending {
		b.tx.Seal()
	} else if len(b.tx.Changes()) > b.sealed {
		b.tx.Pretend()
	}
	b.term.observe(b.state, b.tx.Changes()[b.sealed:], b.now)
	b.term.expelling = b.expelling
	b.sealed = len(b.tx.Changes())
	b.startReaction()
}

func (b *Batch) startReaction() {
	b.reaction = reaction{noticed: b.sealed, patrolled: b.sealed, budget: maxGroupWork, expelling: b.term.expelling, postponed: true}
}

// Run decides one op. An op that fails changes nothing. The response holds only
// if the batch's entry, or with none a barrier, commits in this term.
func (b *Batch) Run(o *Op) (proto.Message, error) {
	toil := b.state.Work.Visits()
	if o.read != nil {
		response, err := read(b.state, b.term, o)
		b.work += 1 + o.cost + (b.state.Work.Visits()-toil)/visitsPerWork
		return response, err
	}
	b.explainer.Audience = o.audience
	defer func() { b.explainer.Audience = nil }()
	if remembered := b.state.Requests.Get(o.requestID); remembered != nil {
		b.work += 1 + len(o.pods)
		return b.replay(o, remembered)
	}
	if err := b.checkLevel(o); err != nil {
		return nil, err
	}
	if b.behindBacklog(o.pods) {
		return nil, ErrBacklog
	}

	mark, bytes, queueWork := b.tx.Mark(), b.tx.SealedBytes(), b.queueWork
	pending := b.state.Pods.PendingCount()
	b.allowance = allowanceOf(b.state)
	response, err := o.write(b)
	if err == nil {
		b.advance(anyPriority)
		err = b.checkWaiting(o, pending)
	}
	b.allowance = allowance{}
	if err == nil {
		b.reportOutcome(response, o.dryRun)
		err = checkChangedBytes(b.tx.Changes()[b.sealed:])
	}
	if err == nil {
		err = b.remember(o, response)
	}
	b.work += 1 + max(len(b.tx.Changes())-b.sealed, len(o.pods), (b.state.Work.Visits()-toil)/visitsPerWork)
	if err != nil || o.dryRun {
		b.tx.RollbackTo(mark)
		b.queueWork = queueWork
		b.forgetProgress()
		b.startReaction()
	}
	if err != nil {
		return nil, err
	}
	b.seal()
	b.bytes += b.tx.SealedBytes() - bytes
	setRevision(response, b.state.Revision())
	return response, nil
}

// setRevision fills the field that every write's response has.
func setRevision(response proto.Message, revision uint64) {
	m := response.ProtoReflect()
	m.Set(m.Descriptor().Fields().ByName("revision"), protoreflect.ValueOfUint64(revision))
}
