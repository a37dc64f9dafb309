package datadir

import (
	"errors"
	"fmt"
	"os"

	"github.com/schedd-project/schedd/raftfsm"
)

// ErrLogRemoved says that a file of the log is no longer in the directory.
var ErrLogRemoved = errors.New("has been removed; save a backup, and replace the member")

// suspectKey is set in the log while the state waits to be compared with the other
// members', so that a restart does not end that.
var suspectKey = []byte("schedd.suspect")

var errSuspectBefore = errors.New("it differed from the other members, or may have, when it last ran")

// StateFault returns why the state cannot be trusted, or nil.
func (d *Dir) StateFault() error {
	if fault := d.FSM.Fault(); fault != nil {
		return fault
	}
	return nil
}

func (d *Dir) markedSuspect() bool {
	marked, _ := d.Log.GetUint64(suspectKey) // it was never set
	return marked != 0
}

// ResumeSuspicion distrusts a state that was suspect when the member last ran. It must be
// called before the member serves or leads.
func (d *Dir) ResumeSuspicion() {
	if d.markedSuspect() {
		d.FSM.Distrust(raftfsm.Suspect, errSuspectBefore)
	}
}

// RecordSuspicion stores whether the state is suspect. After a failure the next call tries again.
func (d *Dir) RecordSuspicion() {
	switch fault, marked := d.FSM.Fault(), d.markedSuspect(); {
	case !marked && fault != nil && fault.Kind != raftfsm.Damaged:
		_ = d.Log.SetUint64(suspectKey, 1)
	case marked && fault == nil:
		_ = d.Log.SetUint64(suspectKey, 0)
	}
}

// CheckLogExists returns ErrLogRemoved if it does not. Writes to an open file succeed
// all the same, and are gone at the next start.
func (d *Dir) CheckLogExists() error {
	for _, name := range []string{LogFile, journalFile} {
		if !d.Has(name) {
			return fmt.Errorf("%s %w", name, ErrLogRemoved)
		}
	}
	return nil
}

// Has reports whether the directory has a file.
func (d *Dir) Has(name string) bool { return exists(d.Path(name)) }

// FileBytes returns the size of a file, or 0 while it is being replaced.
func (d *Dir) FileBytes(name string) int64 {
	info, err := os.Stat(d.Path(name))
	if err != nil {
		return 0
	}
	return info.Size()
}

// Space returns the bytes of the file system that are free to use, and all of them.
func (d *Dir) Space() (free, total int64, err error) { return diskSpace(d.options.Path) }

// CheckSpace returns an error, worded to follow the member's name, if the disk is nearly full.
func (d *Dir) CheckSpace() error {
	// A snapshot and a rebuilt state file each take about as much as the state file.
	needed := d.options.SpareBytes + 2*d.FileBytes(StateFile)
	if free, _, err := d.Space(); err == nil && free < needed {
		return fmt.Errorf("has %d MiB free for %s and should have %d; free some space", free>>20, d.options.Path, needed>>20)
	}
	return nil
}
