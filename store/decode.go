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
	// Nearly all records are pods, and collecting them as garbage would take a core.
	// There is room for those in the channel, and in one batch on either side of it.
	pods, next := make([]storedPod, (batchesAhead+2)*batchRecords), 0
	var plain plainPods
	err := boltfile.Guard(func() error {
		return eachValue(tx, header, func(k key, value []byte) error {
			next = (next + 1) % len(pods)
			record, err := decodeRecord(k, value, &pods[next], &plain)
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

func decodeRecord(k key, value []byte, pod *storedPod, plain *plainPods) (*storagev1.Record, error) {
	wire, err := boltfile.Contents(value)
	if err != nil {
		return nil, err
	}
	record := pod.emptied()
	if k.kind != storagev1.Kind_KIND_POD || !plain.decode(wire, record) {
		record = &storagev1.Record{}
		if err := proto.Unmarshal(wire, record); err != nil {
			return nil, err
		}
	}
	if keyOf(record) != k {
		return nil, fmt.Errorf("%w: stored under another key", ErrDamaged)
	}
	return record, nil
}
