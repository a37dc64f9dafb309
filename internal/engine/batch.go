package engine

import (
	"errors"
	"math"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/schedd-project/schedd/internal/placement"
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
	// bytesPerWork weighs large specs, which an entry has to carry.
	bytesPerWork = 256
)

const anyPriority = math.MinInt32

// ErrBacklog says that an op was not run, because more waiting pods go before its
// own than one batch can place. Run it in the next batch.
var ErrBacklog = errors.New("waiting pods go first")

// A Batch decides ops in order, each on the state that the one before left.
type Batch struct {
	tx *placement.Tx
	// work and bytes are what callers have used, and queueWork what the queue has.
	work, bytes, queueWork int
}

// Begin starts a batch. The state must not be touched otherwise until Finish.
func Begin(s *placement.State) *Batch {
	b := &Batch{tx: s.Begin()}
	b.catchUp()
	return b
}

// HasWork reports whether a batch is worth running even with no ops.
func HasWork(s *placement.State) bool {
	_, waiting := s.Waiting()
	return waiting
}

// Full reports whether the batch should take no more ops.
func (b *Batch) Full() bool { return b.work >= maxBatchWork || b.bytes >= maxBatchBytes }

// Finish rolls the state back and returns the entry that redoes the batch, or
// nil if it changed nothing.
func (b *Batch) Finish() *storagev1.Entry {
	b.catchUp()
	return b.tx.Rollback()
}

// catchUp does what earlier batches, or an earlier leader, left undone.
func (b *Batch) catchUp() {
	b.settle(anyPriority)
	b.tx.Seal()
}

// Run decides one op. An op that fails changes nothing. The response holds only
// if the batch's entry, or with none a barrier, commits in this term.
func (b *Batch) Run(o *Op) (proto.Message, error) {
	if o.read != nil {
		b.work += 1 + o.cost
		return Read(b.tx.State, o)
	}
	if remembered := b.tx.Request(o.requestID); remembered != nil {
		b.work += 1 + len(o.pods)
		return b.replay(o, remembered)
	}
	if b.behindBacklog(o.pods) {
		return nil, ErrBacklog
	}

	mark, changes, bytes, queueWork := b.tx.Mark(), b.tx.Changes(), b.tx.SealedBytes(), b.queueWork
	response, err := o.write(b)
	if err == nil {
		b.settle(anyPriority)
		err = b.remember(o, response)
	}
	b.work += 1 + max(b.tx.Changes()-changes, len(o.pods))
	if err != nil || o.dryRun {
		b.tx.RollbackTo(mark)
		b.queueWork = queueWork
	}
	if err != nil {
		return nil, err
	}
	b.tx.Seal()
	b.bytes += b.tx.SealedBytes() - bytes
	setRevision(response, b.tx.Revision())
	return response, nil
}

// behindBacklog reports whether waiting pods that this batch has no room to
// place would have to go before any of these.
func (b *Batch) behindBacklog(pods []*candidate) bool {
	if b.queueWork < maxQueueWork {
		return false
	}
	for _, c := range pods {
		if !b.settle(c.Spec.Priority()) {
			return true
		}
	}
	return false
}

// settle places the waiting pods of at least a priority that now fit. It
// reports whether it got through them all within the batch's cap.
func (b *Batch) settle(minPriority int32) bool {
	var lastSpec *placement.Spec
	for b.queueWork < maxQueueWork {
		waiting, node := b.tx.NextToPlace(minPriority)
		if waiting == nil {
			return true
		}
		placed := *waiting
		placed.Node = node
		b.tx.PutPod(placed)
		b.queueWork++
		if placed.Spec != lastSpec {
			lastSpec = placed.Spec
			b.queueWork += lastSpec.Size() / bytesPerWork
		}
	}
	priority, waiting := b.tx.Waiting()
	return !waiting || priority < minPriority
}

// setRevision fills the field that every write's response has.
func setRevision(response proto.Message, revision uint64) {
	m := response.ProtoReflect()
	m.Set(m.Descriptor().Fields().ByName("revision"), protoreflect.ValueOfUint64(revision))
}
