package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/failpoint"
	"github.com/schedd-project/schedd/internal/nodesize"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	"github.com/schedd-project/schedd/store/boltfile"
)

// About what a change takes in memory beyond its texts.
const bytesPerPut, bytesPerRemoval = 256, 96

// A change is a record's next version as its entry has it, or with no record its removal. It is
// encoded only when it is flushed. So nobody waits for that, and a version that has been
// replaced by then is never encoded at all.
type change struct {
	record *storagev1.Record
	spec   []byte // of a pod or task
	bytes  int
}

// changes lead from one position to another, with the last change to each record.
type changes struct {
	from, to Position
	values   map[key]change
	// bytes is about their size in memory, and bytesAtTick what that was when the flusher last looked.
	bytes, bytesAtTick int
	// heldAt is the position before the first entry that came by StageHeld, or nil.
	heldAt *Position
}

func newChanges(from Position) *changes {
	return &changes{from: from, to: from, values: map[key]change{}}
}

// isNew reports whether a record cannot be in the file yet. Ids only grow.
func (c *changes) isNew(k key) bool { return k.id > c.from.LastID }

func (c *changes) add(k key, next change) {
	c.bytes -= c.values[k].bytes
	if next.record == nil && c.isNew(k) {
		delete(c.values, k)
		return
	}
	c.values[k], c.bytes = next, c.bytes+next.bytes
}

// addEntry adds the log entry at index, which has passed CheckFacts.
func (c *changes) addEntry(index uint64, e *storagev1.Entry) {
	for _, t := range e.GetTransactions() {
		for _, fact := range t.Facts {
			c.add(keyOfFact(fact), changeOf(fact.GetPut(), e.Specs))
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
	keys := slices.AppendSeq(make([]key, 0, len(c.values)), maps.Keys(c.values))
	slices.SortFunc(keys, key.compare)
	var (
		pods   storedPod
		cursor *bbolt.Cursor // is kept, since each call of a Bucket makes a new one
	)
	for _, k := range keys {
		bucket, name := buckets[k.kind], k.bytes()
		value, err := c.values[k].seal(&pods)
		if err != nil {
			return fmt.Errorf("record %d: %w", k.id, err)
		}
		if !c.isNew(k) {
			if cursor == nil || cursor.Bucket() != bucket {
				cursor = bucket.Cursor()
			}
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
			return err
		}
	}
	failpoint.Crash("amid a flush")
	return writeHeader(tx, c.to, digest)
}

// CheckFacts fails if an entry has a fact that no state could take.
func CheckFacts(e *storagev1.Entry) error {
	for _, t := range e.GetTransactions() {
		for _, fact := range t.Facts {
			var err error
			switch k, pod := keyOfFact(fact), podOf(fact.GetPut()); {
			case !slices.Contains(kinds, k.kind):
				err = errUnknownKind
			case pod != nil && int(pod.SpecIndex) >= len(e.Specs):
				err = fmt.Errorf("pod %q refers to spec %d of %d", pod.Name, pod.SpecIndex, len(e.Specs))
			case k.id > t.LastId:
				err = fmt.Errorf("record %d is beyond the last id, %d", k.id, t.LastId)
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

func changeOf(r *storagev1.Record, specs [][]byte) change {
	if r == nil {
		return change{bytes: bytesPerRemoval}
	}
	c := change{record: r, bytes: bytesPerPut}
	if pod := podOf(r); pod != nil {
		c.spec = specs[pod.SpecIndex]
		c.bytes += len(c.spec) + proto.Size(pod.Own) + len(r.GetTask().GetMessage())
	} else if node := r.GetNode(); node != nil {
		c.bytes += nodesize.Of(node)
	} else {
		c.bytes += proto.Size(r)
	}
	return c
}

// seal returns the value to store, or nil for a removal. No committed record fails here: its entry
// was encoded with it, and requests are far smaller than maxValueBytes.
func (c change) seal(pods *storedPod) ([]byte, error) {
	record := c.record
	if record == nil {
		return nil, nil
	} else if podOf(record) != nil {
		record = pods.withSpec(record, c.spec)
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
