package store

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.etcd.io/bbolt"

	"github.com/schedd-project/schedd/internal/failpoint"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	"github.com/schedd-project/schedd/store/boltfile"
)

// bytesPerChange is about what a change takes in memory beyond its value.
const bytesPerChange = 64

// A write is a record's new value, sealed, or nil if the record is removed.
type write struct {
	key   key
	value []byte
}

// changes lead from one position to another, with the last write to each record.
type changes struct {
	from, to Position
	values   map[key][]byte
	bytes    int
}

func newChanges(from Position) *changes {
	return &changes{from: from, to: from, values: map[key][]byte{}}
}

// isNew reports whether a record cannot be in the file yet. Ids only grow.
func (c *changes) isNew(k key) bool { return k.id > c.from.LastID }

func (c *changes) add(w write) {
	if old, ok := c.values[w.key]; ok {
		c.bytes -= len(old) + bytesPerChange
	}
	if w.value == nil && c.isNew(w.key) {
		delete(c.values, w.key)
		return
	}
	c.values[w.key] = w.value
	c.bytes += len(w.value) + bytesPerChange
}

// addEntry adds the writes of the log entry at index.
func (c *changes) addEntry(index uint64, e *storagev1.Entry, writes []write) {
	for _, w := range writes {
		c.add(w)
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
	for _, k := range slices.SortedFunc(maps.Keys(c.values), key.compare) {
		bucket, name, value := buckets[k.kind], k.bytes(), c.values[k]
		digest += uint64(boltfile.Checksum(value))
		if !c.isNew(k) {
			digest -= uint64(boltfile.Checksum(bucket.Get(name)))
		}
		if value == nil {
			err = bucket.Delete(name)
		} else {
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
	_, err := encodeFacts(e)
	return err
}

func encodeFacts(e *storagev1.Entry) ([]write, error) {
	count := 0
	for _, t := range e.GetTransactions() {
		count += len(t.Facts)
	}
	writes := make([]write, 0, count)
	var pods storedPod
	for _, t := range e.GetTransactions() {
		for _, fact := range t.Facts {
			w, err := encodeFact(fact, e.Specs, &pods)
			if err == nil && w.key.id > t.LastId {
				err = fmt.Errorf("record %d is beyond the last id, %d", w.key.id, t.LastId)
			}
			if err != nil {
				return nil, fmt.Errorf("revision %d: %w", t.Revision, err)
			}
			writes = append(writes, w)
		}
	}
	return writes, nil
}

var errUnknownKind = errors.New("a fact or record of an unknown kind")

func encodeFact(fact *storagev1.Fact, specs [][]byte, pods *storedPod) (write, error) {
	if removal := fact.GetRemove(); removal != nil && slices.Contains(kinds, removal.Kind) {
		return write{key: key{removal.Kind, removal.Id}}, nil
	}
	record := fact.GetPut()
	k := keyOf(record)
	if k.kind == storagev1.Kind_KIND_UNSPECIFIED {
		return write{}, errUnknownKind
	}
	if pod := cmp.Or(record.GetPod(), record.GetTask().GetPod()); pod != nil {
		if int(pod.SpecIndex) >= len(specs) {
			return write{}, fmt.Errorf("pod %q refers to spec %d of %d", pod.Name, pod.SpecIndex, len(specs))
		}
		record = pods.withSpec(record, specs[pod.SpecIndex])
	}
	value, err := boltfile.Seal(record)
	return write{k, value}, cmp.Or(err, checkSize(len(value)))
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
	p := cmp.Or(r.GetPod(), r.GetTask().GetPod())
	s.pod = storagev1.Pod{
		Namespace: p.Namespace, Name: p.Name, Spec: spec, Node: p.Node, Pin: p.Pin, Adopted: p.Adopted,
		Group: p.Group, Domain: p.Domain, Basis: p.Basis, Replaces: p.Replaces, Set: p.Set, Eviction: p.Eviction,
		Own: p.Own, Overstayed: p.Overstayed, Generation: p.Generation, Created: p.Created, Placed: p.Placed, Restarted: p.Restarted, Move: p.Move,
		Failures: p.Failures, Cohort: p.Cohort, Substitute: p.Substitute,
	}
	s.object.Pod = &s.pod
	s.record.Id, s.record.Revision, s.record.Object = r.Id, r.Revision, &s.object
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
