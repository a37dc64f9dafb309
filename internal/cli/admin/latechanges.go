package admin

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/manifest/document"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// lateChangesWait is how long the watched member gets to catch up with a restore.
const lateChangesWait = 30 * time.Second

// lateChanges are those that come between the save and the restore, and so are in
// neither. Nothing can stop writers, and a restore that waited for none to come might
// never run. So a watch records them, until the restore makes it resync.
type lateChanges struct {
	stop   context.CancelFunc
	ended  chan struct{}
	places []string      // as in undoFile
	wait   time.Duration // the longest that the watch may take to start, and to catch up

	// Only the watch's goroutine may touch the rest until ended is closed.
	file    *os.File // nil until the first change
	stem    string
	count   int
	through uint64 // the revision of the resync
	err     error
}

// followLateChanges returns once the watch has started, since a restore forgets the recent changes.
func followLateChanges(ctx context.Context, conn *session.Session, undo undoFile) *lateChanges {
	ctx, stop := context.WithCancel(ctx)
	l := &lateChanges{stop: stop, ended: make(chan struct{}), places: undo.places, wait: min(conn.Timeout, lateChangesWait)}
	started := make(chan struct{})
	go func() {
		defer close(l.ended)
		// Follow would hold the whole state of the resync in memory.
		stream, err := conn.Client().Watch(ctx, &v1.WatchRequest{AfterRevision: uint64(undo.Revision)})
		for first := true; err == nil; first = false {
			var r *v1.WatchResponse
			if r, err = stream.Recv(); first {
				close(started)
			}
			// A watch of a new cluster begins with a resync, of whatever has come since.
			if r.GetResync() && (!first || undo.Revision > 0) {
				if l.through = r.Revision; len(r.Events) > 0 {
					l.through = r.Events[0].Revision
				}
				return
			}
			if len(r.GetEvents()) > 0 {
				err = l.write(r)
			}
		}
		l.err = err
	}()
	select {
	case <-started:
	case <-l.ended:
	case <-time.After(l.wait):
	}
	return l
}

func (l *lateChanges) write(r *v1.WatchResponse) (err error) {
	l.count += len(r.Events)
	if l.file == nil {
		if l.file, l.stem, err = createBesideAny(l.places); err != nil {
			return err
		}
	}
	lines := output.New(l.file, nil)
	return cmp.Or(lines.PrintJSONLine(r), lines.Flush())
}

// keep ends the watch, and returns the file that has the changes, if any. restoredAt is 0
// if it is not known whether the restore happened. l is nil with --no-save.
func (l *lateChanges) keep(out *output.Printer, restoredAt uint64) (path string) {
	if l == nil {
		return ""
	}
	if restoredAt > 0 {
		select {
		case <-l.ended:
		case <-time.After(l.wait):
		}
	}
	l.stop()
	<-l.ended
	if l.file != nil {
		var err error
		if path, err = nameNumbered(l.file, l.stem+".late-"); err != nil {
			path, l.through, l.err = "", 0, err
		} else {
			out.Notef("warning: %s came after the save and before the restore; see %s", output.Count(l.count, "change"), path)
		}
	}
	if l.through < restoredAt {
		out.Notef("warning: changes between the save and the restore may have gone unrecorded: %v",
			document.WithoutPath(cmp.Or(l.err, errors.New("the watch fell behind"))))
	}
	return path
}

// discard ends the watch, and removes a file that was not kept.
func (l *lateChanges) discard() {
	l.stop()
	<-l.ended
	if l.file != nil {
		discard(l.file)
	}
}
