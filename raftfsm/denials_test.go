package raftfsm

import (
	"os"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/schedd-project/schedd/internal/denylist"
	"github.com/schedd-project/schedd/internal/disk"
	"github.com/schedd-project/schedd/internal/placement"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
)

// A hookedDisk asks a function whether each commit may go ahead.
type hookedDisk struct {
	disk.OS
	before atomic.Pointer[func() error]
}

func (d *hookedDisk) Commit(path string, commit func() error) error {
	if before := d.before.Load(); before != nil {
		if err := (*before)(); err != nil {
			return err
		}
	}
	return d.OS.Commit(path, commit)
}

func (m *member) commitDenials(index uint64, list denylist.List) {
	m.t.Helper()
	var e *storagev1.Entry
	must(m.t, m.With(func(state *placement.State) {
		tx := state.Begin()
		tx.PutDenials(list)
		tx.Seal()
		e = tx.Rollback()
	}))
	must(m.t, m.applyData(index, m.encode(e, term)))
}

func TestAChangeOfTheDenyListIsInTheFileOnceItIsApplied(t *testing.T) {
	m := newMember(t)
	for i, list := range []denylist.List{{{CertificateId: "x"}}, {{CertificateId: "y"}}, nil} {
		index := uint64(10 + i)
		m.commitDenials(index, list)
		if got := m.Acknowledged(); got != m.Position() {
			t.Errorf("it acknowledges %+v, and is at %+v", got, m.Position())
		}
		crashed := newMember(t)
		crashed.close()
		file, err := os.ReadFile(m.path)
		must(t, err)
		must(t, os.WriteFile(crashed.path, file, 0o600))
		must(t, crashed.open(index))
		if !crashed.Denials().Same(list) {
			t.Errorf("after a crash the list is %v, want %v", crashed.Denials(), list)
		}
	}
}

func TestADenialThatCannotBeWrittenHoldsButIsNotAcknowledged(t *testing.T) {
	m, d := newMember(t), &hookedDisk{}
	m.close()
	m.disk = d
	must(t, m.open(1))
	m.commitAll(1)
	before := m.Position()
	d.before.Store(new(func() error {
		// This would never return if the flush held the state lock.
		if err := m.With(func(*placement.State) {}); err != nil {
			return err
		}
		return syscall.ENOSPC
	}))
	m.commitDenials(11, denylist.List{{CertificateId: "x"}})
	m.commitDenials(12, denylist.List{{CertificateId: "x"}, {CertificateId: "y"}})
	if got := m.Acknowledged(); got != before || !m.Denies("y") || m.FlushErr() == nil {
		t.Errorf("it acknowledges %+v, want %+v; it denies %v, and the flush gave %v", got, before, m.Denials(), m.FlushErr())
	}

	d.before.Store(nil)
	must(t, m.store.Flush())
	if got := m.Acknowledged(); got.Index != 12 {
		t.Errorf("with room again, it acknowledges %+v", got)
	}
}
