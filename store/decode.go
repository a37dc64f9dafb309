package store

import (
	"cmp"
	"fmt"

	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	"github.com/schedd-project/schedd/store/boltfile"
)

const (
	// A batch is small enough to be in the processor's cache when it is loaded.
	batchRecords = 256
	batchesAhead = 8
)

// A batch is the next records in loading order, and why no more follow, if so.
type batch struct {
	records []*storagev1.Record
	err     error
}

// decodeAndLoad reads and decodes on another goroutine, so that a restart takes only as
// long as loading. That goroutine has tx to itself until the call ends.
func decodeAndLoad(tx *bbolt.Tx, header *storagev1.Header, load Loader) error {
	batches := make(chan batch, batchesAhead)
	go decodeBatches(tx, header, batches)
	// Even if load fails or panics, the goroutine must be done before tx is.
	defer func() {
		for open := true; open; {
			_, open = <-batches
		}
	}()
	for b := range batches {
		if err := cmp.Or(load(b.records...), b.err); err != nil {
			return err
		}
	}
	return nil
}

func decodeBatches(tx *bbolt.Tx, header *storagev1.Header, batches chan<- batch) {
	defer close(batches)
	var records []*storagev1.Record
	// There is room for the batches in the channel, and for one on either side of it.
	d := newDecoder(batchesAhead + 2)
	err := boltfile.Guard(func() error {
		return eachValue(tx, header, func(k key, value []byte) error {
			record, err := d.decode(value)
			if err == nil && keyOf(record) != k {
				err = fmt.Errorf("%w: stored under another key", ErrDamaged)
			}
			if err != nil {
				return fmt.Errorf("record %d: %w", k.id, err)
			}
			if records = append(records, record); len(records) == batchRecords {
				batches <- batch{records: records}
				records = make([]*storagev1.Record, 0, batchRecords)
			}
			return nil
		})
	})
	batches <- batch{records, err}
}

// A decoder uses the memory of a pod's record again after some batches. Nearly all records are
// pods, and collecting them as garbage would take a core.
type decoder struct {
	pods  []storedPod
	next  int
	plain plainPods
}

func newDecoder(batches int) *decoder { return &decoder{pods: make([]storedPod, batches*batchRecords)} }

// decode takes a sealed record, and keeps none of its bytes.
func (d *decoder) decode(value []byte) (*storagev1.Record, error) {
	wire, err := boltfile.Contents(value)
	if err != nil {
		return nil, err
	}
	d.next = (d.next + 1) % len(d.pods)
	if record := d.pods[d.next].emptied(); d.plain.decode(wire, record) {
		return record, nil
	}
	record := &storagev1.Record{}
	return record, proto.Unmarshal(wire, record)
}
