package raftfsm

import (
	"fmt"
	"io"
	"sort"
	"sync/atomic"

	"github.com/hashicorp/raft"

	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
)

// A part says which log entry has some bytes of a backup.
type part struct {
	index      uint64
	start, end int64
}

func sizeOf(parts []part) int64 {
	if len(parts) == 0 {
		return 0
	}
	return parts[len(parts)-1].end
}

// backupParts is the backup that the log has carried so far. It depends on the
// log alone, so all members have the same.
type backupParts struct {
	term uint64
	list []part
	// some is whether list has anything, for other goroutines than Apply's.
	some atomic.Bool
}

// gather is given every entry, and returns the parts if the entry restores them.
func (p *backupParts) gather(l *raft.Log, e *storagev1.Entry) (whole []part) {
	if l.Term != p.term {
		// The leader that was sending it is gone.
		p.drop()
		p.term = l.Term
	}
	switch next := e.GetBackupPart(); {
	case e.Term != l.Term:
	case e.GetRestore() != nil:
		whole = p.list
		p.drop()
	case next != nil:
		start := int64(next.Offset)
		if start != sizeOf(p.list) {
			p.drop()
		}
		if start == sizeOf(p.list) && len(next.Data) > 0 {
			p.list = append(p.list, part{l.Index, start, start + int64(len(next.Data))})
			p.some.Store(true)
		}
	}
	return whole
}

func (p *backupParts) drop() {
	p.list = nil
	p.some.Store(false)
}

// A loggedBackup is a backup.File that is read from the log, a part at a time.
type loggedBackup struct {
	log   raft.LogStore
	parts []part

	// data is that of the part that was read last.
	data []byte
	last part
}

func (b *loggedBackup) Size() int64 { return sizeOf(b.parts) }

func (b *loggedBackup) ReadAt(to []byte, offset int64) (n int, err error) {
	for n < len(to) {
		at := offset + int64(n)
		if at >= b.Size() {
			return n, io.EOF
		}
		if err := b.read(b.parts[sort.Search(len(b.parts), func(i int) bool { return b.parts[i].end > at })]); err != nil {
			return n, err
		}
		n += copy(to[n:], b.data[at-b.last.start:])
	}
	return n, nil
}

func (b *loggedBackup) read(p part) error {
	if p == b.last {
		return nil
	}
	var l raft.Log
	if err := b.log.GetLog(p.index, &l); err != nil {
		return fmt.Errorf("read log entry %d: %w", p.index, err)
	}
	entry, err := decode(l.Data)
	if err == nil {
		b.data, b.last = entry.GetBackupPart().GetData(), p
	}
	return err
}
