package store

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	"github.com/schedd-project/schedd/store/boltfile"
)

func TestSnapshotRoundTrip(t *testing.T) {
	source, target := newModel(t), newModel(t)
	source.add(storagev1.Kind_KIND_POD, strings.Repeat("x", restoreBytes)) // needs a second transaction
	source.fill(50)
	target.fill(70)
	must(t, target.store.Flush())
	target.fill(5) // staged, and to be dropped
	snapshot := source.snapshot()

	if at, err := SnapshotPosition(bytes.NewReader(snapshot)); at != source.at || err != nil {
		t.Errorf("the snapshot is at %+v (%v), want %+v", at, err, source.at)
	}
	var got records
	at, err := target.store.Restore(bytes.NewReader(snapshot), got.load)
	must(t, err)
	source.check(at, got)

	target.at, target.want = source.at, source.want
	target.remove(target.keys()[0])
	target.fill(2)
	target.reopen()
}

func TestSnapshotIgnoresWhatIsFlushedMeanwhile(t *testing.T) {
	m := newModel(t)
	m.fill(5000)
	before := m.snapshot()

	r, w := io.Pipe()
	go func() {
		_, err := m.store.WriteSnapshot(w)
		w.CloseWithError(err)
	}()
	in := bufio.NewReader(r)
	_, err := in.Peek(1)
	must(t, err)
	for _, k := range m.keys() {
		m.remove(k)
	}
	must(t, m.store.Flush())
	during, err := io.ReadAll(in)
	must(t, err)
	if !bytes.Equal(before, during) {
		t.Error("the snapshot changed under its reader")
	}
}

func TestFailedRestoreChangesNothing(t *testing.T) {
	source, m := newModel(t), newModel(t)
	source.add(storagev1.Kind_KIND_NODE, "n")
	source.add(storagev1.Kind_KIND_POD, "spec")
	good := source.snapshot()
	m.fill(3)
	must(t, m.store.Flush())
	m.fill(3)

	expect := func(want error, snapshot []byte, load Loader) {
		t.Helper()
		if _, err := m.store.Restore(bytes.NewReader(snapshot), load); !errors.Is(err, want) {
			t.Fatalf("restoring %q gave %v, want %v", snapshot, err, want)
		}
	}
	for i := range good {
		expect(ErrDamaged, good[:i], new(records).load)
		flipped := bytes.Clone(good)
		flipped[i] ^= 0x20
		expect(ErrDamaged, flipped, new(records).load)
	}
	refusal := errors.New("refused")
	expect(refusal, good, func(...*storagev1.Record) error { return refusal })

	header, err := boltfile.Seal(&storagev1.Header{Format: format + 1})
	must(t, err)
	expect(ErrNewerFormat, append([]byte(snapshotMagic+"\x00\x00\x00"+string(rune(len(header)))), header...), nil)

	if _, err := os.Stat(m.path + ".tmp"); err == nil {
		t.Error("the temporary file was left behind")
	}
	m.reopen()
}

func TestSnapshotRefusesToCopyDamage(t *testing.T) {
	m := newModel(t)
	k := m.add(storagev1.Kind_KIND_POD, "spec")
	must(t, m.store.Flush())
	must(t, m.store.db.Update(func(tx *bbolt.Tx) error {
		pods := tx.Bucket([]byte(k.kind.String()))
		return pods.Put(k.bytes(), bytes.Replace(pods.Get(k.bytes()), []byte("spec"), []byte("spek"), 1))
	}))
	if _, err := m.store.WriteSnapshot(io.Discard); !errors.Is(err, ErrDamaged) {
		t.Fatalf("got %v, want ErrDamaged", err)
	}
}
