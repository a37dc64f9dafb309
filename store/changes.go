package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"

	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/failpoint"
	"github.com/schedd-project/schedd/internal/nodesize"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	"github.com/schedd-project/schedd/store/boltfile"
)

// About what a change takes in memory beyond its texts.
const bytesPerPut, bytesPerReplica, bytesPerRemoval = 256, 96, 48

// A change is a record's next version as its entry has it, or with no fact its removal. It is
// encoded only when it is flushed. So nobody waits for that, and a version that has been
// replaced by then is never encoded at all.
type change struct {
	id   uint64 // is beyond that of the fact's record, if it is one of the fact's replicas
	fact *storagev1.Fact
	spec []byte // of a pod or task
}

// changes lead from one position to another.
type changes struct {
	from, to Position
	// byKind has them in the order in which they came. New records come by id, so they need no sorting.
	byKind map[storagev1.Kind][]change
	// bytes is about what they take in memory until they are written, and bytesAtTick what that
	// was when the flusher last looked.
	bytes, bytesAtTick int
	// heldAt is the position before the first entry that came by StageHeld, or nil.
	heldAt *Position
}

func newChanges(from Position) *changes {
	return &changes{from: from, to: from, byKind: map[storagev1.Kind][]change{}}
}

// isNew reports whether a record cannot be in the file yet. Ids only grow.
func (c *changes) isNew(id uint64) bool { return id > c.from.LastID }

func (c *changes) addFact(fact *storagev1.Fact, specs [][]byte) {
	k, r := keyOfFact(fact), fact.GetPut()
	next := change{id: k.id, fact: fact}
	switch pod := podOf(r); {
	case r == nil:
		next.fact = nil
		c.bytes += bytesPerRemoval
	case pod != nil:
		next.spec = specs[pod.SpecIndex]
		texts := len(next.spec) + proto.Size(pod.Own) + len(r.GetTask().GetMessage())
		c.bytes += bytesPerPut + texts + len(fact.ReplicaNames)*(bytesPerReplica+texts)
	case r.GetNode() != nil:
		c.bytes += bytesPerPut + nodesize.Of(r.GetNode())
	default:
		c.bytes += bytesPerPut + proto.Size(r)
	}
	list := c.byKind[k.kind]
	for range 1 + len(fact.ReplicaNames) {
		list = append(list, next)
		next.id++
	}
	c.byKind[k.kind] = list
}

// net yields the last change to each record of a kind, by id. It leaves out a record that came and went.
func (c *changes) net(kind storagev1.Kind) iter.Seq[change] {
	return func(yield func(change) bool) {
		list := c.byKind[kind]
		// A stable sort of the changes themselves would move each many times.
		order := make([]int32, len(list))
		for i := range order {
			order[i] = int32(i)
		}
		slices.SortFunc(order, func(i, j int32) int { return cmp.Or(cmp.Compare(list[i].id, list[j].id), cmp.Compare(i, j)) })
		for n, i := range order {
			next := list[i]
			replaced := n+1 < len(order) && list[order[n+1]].id == next.id
			if !replaced && (next.fact != nil || !c.isNew(next.id)) && !yield(next) {
				return
			}
		}
	}
}

// addEntry adds the log entry at index, which has passed CheckFacts.
func (c *changes) addEntry(index uint64, e *storagev1.Entry) {
	for _, t := range e.GetTransactions() {
		for _, fact := range t.Facts {
			c.addFact(fact, e.Specs)
		}
	}
	c.to.Index, c.to.Level = index, max(c.to.Level, e.GetFeatureLevel())
	if e.GetRecover() != nil {
		c.to.ClusterID = "" // the recovered member has an id of its own
	} else if c.to.Revision == 0 {
		c.to.ClusterID = cmp.Or(c.to.ClusterID, e.GetClusterId())
	}
	if n := len(e.GetTransactions()); n > 0 {
		last := e.Transactions[n-1]
		c.to.Revision, c.to.LastID = last.Revision, last.LastId
	}
}

// write goes in key order, which bbolt takes many times faster than any other.
func (c *changes) write(tx *bbolt.Tx) error {
	header, err := readHeader(tx)
	if err != nil {
		return err
	}
	digest := header.Digest
	buckets, err := recordBuckets(tx)
	if err != nil {
		return err
	}
	for _, kind := range kinds {
		if digest, err = c.writeKind(buckets[kind], kind, digest); err != nil {
			return err
		}
	}
	failpoint.Crash("amid a flush")
	return writeHeader(tx, c.to, digest)
}

// writeKind returns what becomes of the file's digest.
func (c *changes) writeKind(bucket *bbolt.Bucket, kind storagev1.Kind, digest uint64) (uint64, error) {
	var pods storedPod
	cursor := bucket.Cursor() // is kept, since each call of a Bucket makes a new one
	for next := range c.net(kind) {
		name := key{kind, next.id}.bytes()
		value, err := next.seal(&pods)
		if err != nil {
			return 0, fmt.Errorf("record %d: %w", next.id, err)
		}
		if !c.isNew(next.id) {
			if found, old := cursor.Seek(name); bytes.Equal(found, name) {
				if digest -= uint64(boltfile.Checksum(old)); value == nil {
					err = cursor.Delete()
				}
			}
		}
		if value != nil {
			digest += uint64(boltfile.Checksum(value))
			err = bucket.Put(name, value)
		}
		if err != nil {
			return 0, err
		}
	}
	return digest, nil
}

// CheckFacts fails if an entry has a fact that no state could take.
func CheckFacts(e *storagev1.Entry) error {
	for _, t := range e.GetTransactions() {
		for _, fact := range t.Facts {
			var err error
			switch k, pod, replicas := keyOfFact(fact), podOf(fact.GetPut()), len(fact.ReplicaNames); {
			case !slices.Contains(kinds, k.kind):
				err = errUnknownKind
			case pod != nil && int(pod.SpecIndex) >= len(e.Specs):
				err = fmt.Errorf("pod %q refers to spec %d of %d", pod.Name, pod.SpecIndex, len(e.Specs))
			case replicas != len(fact.ReplicaNodes) || replicas > 0 && fact.GetPut().GetPod() == nil:
				err = fmt.Errorf("record %d has replicas without a pod or nodes", k.id)
			case k.id > t.LastId || uint64(replicas) > t.LastId-k.id:
				err = fmt.Errorf("record %d is beyond the last id, %d", k.id+uint64(replicas), t.LastId)
			}
			if err != nil {
				return fmt.Errorf("revision %d: %w", t.Revision, err)
			}
		}
	}
	return nil
}

var errUnknownKind = errors.New("a fact or record of an unknown kind")

func keyOfFact(fact *storagev1.Fact) key {
	if removal := fact.GetRemove(); removal != nil {
		return key{removal.Kind, removal.Id}
	}
	return keyOf(fact.GetPut())
}

// podOf returns nil for a record that is neither a pod nor a task.
func podOf(r *storagev1.Record) *storagev1.Pod { return cmp.Or(r.GetPod(), r.GetTask().GetPod()) }

// seal returns the value to store, or nil for a removal. No committed record fails here: its entry
// was encoded with it, and requests are far smaller than maxValueBytes.
func (c change) seal(pods *storedPod) ([]byte, error) {
	if c.fact == nil {
		return nil, nil
	}
	record := c.fact.GetPut()
	if podOf(record) != nil {
		record = pods.withSpec(record, c.spec)
	}
	if n := c.id - record.Id; n > 0 {
		record.Id, pods.pod.Name, pods.pod.Node = c.id, c.fact.ReplicaNames[n-1], c.fact.ReplicaNodes[n-1]
	}
	value, err := boltfile.Seal(record)
	return value, cmp.Or(err, checkSize(len(value)))
}

// A storedPod is room for one pod's record after another.
type storedPod struct {
	record storagev1.Record
	object storagev1.Record_Pod
	pod    storagev1.Pod
}

// emptied returns the record of an empty pod, valid until the next call.
func (s *storedPod) emptied() *storagev1.Record {
	*s = storedPod{}
	s.object.Pod, s.record.Object = &s.pod, &s.object
	return &s.record
}

// withSpec returns a pod's or task's record as it is stored, valid until the next call. The
// entry's own is shared with the in-memory state, and a deep copy would cost more
// than the encoding.
func (s *storedPod) withSpec(r *storagev1.Record, spec []byte) *storagev1.Record {
	p := podOf(r)
	s.pod = storagev1.Pod{
		Namespace: p.Namespace, Name: p.Name, Spec: spec, Node: p.Node, Pin: p.Pin, Adopted: p.Adopted,
		Group: p.Group, Domain: p.Domain, Basis: p.Basis, Replaces: p.Replaces, Set: p.Set, Eviction: p.Eviction,
		Own: p.Own, Overstayed: p.Overstayed, Generation: p.Generation, Created: p.Created, Placed: p.Placed, Restarted: p.Restarted, Move: p.Move,
		Failures: p.Failures, Cohort: p.Cohort, Substitute: p.Substitute,
	}
	s.object.Pod = &s.pod
	s.record.Id, s.record.Revision, s.record.ApplySet, s.record.Object = r.Id, r.Revision, r.ApplySet, &s.object
	if t := r.GetTask(); t != nil {
		s.record.Object = &storagev1.Record_Task{Task: &storagev1.Task{
			Pod: &s.pod, PodId: t.PodId, State: t.State, Message: t.Message, Ports: t.Ports, Address: t.Address,
			Restarts: t.Restarts, ExitCode: t.ExitCode, Sequence: t.Sequence, Heir: t.Heir, Coheirs: t.Coheirs,
			Started: t.Started, Waiting: t.Waiting, Available: t.Available, Settled: t.Settled,
			Outgoing: t.Outgoing, Stop: t.Stop, Overlap: t.Overlap, Overdue: t.Overdue, NodeLost: t.NodeLost, Holder: t.Holder, Failing: t.Failing,
			CreateTime: t.CreateTime, StartTime: t.StartTime, ReadyTime: t.ReadyTime, StopTime: t.StopTime,
		}}
	}
	return &s.record
}
