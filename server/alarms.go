package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/raftfsm"
)

const (
	alarmInterval = time.Second

	// A certificate is about to expire in the last fifth of its life, or 30 days
	// before its end if that is later.
	expiryFraction = 5
	expiryNotice   = 30 * 24 * time.Hour
)

var errLogRemoved = errors.New("has been removed; save a backup, and replace the member")

// alarms returns what about this member needs an operator's attention. It waits
// for neither the state nor the other members.
func (s *Server) alarms() (alarms []*v1.Alarm) {
	raise := func(kind v1.Alarm_Kind, format string, args ...any) {
		alarms = append(alarms, &v1.Alarm{Kind: kind, Member: s.cfg.Name, Message: "member " + s.cfg.Name + " " + fmt.Sprintf(format, args...)})
	}
	// A snapshot and a rebuilt state file each take about as much as the state file.
	needed := s.cfg.spareBytes + 2*s.fileBytes(stateFile)
	if free, _, err := diskSpace(s.cfg.DataDir); err == nil && free < needed {
		raise(v1.Alarm_KIND_DISK_LOW, "has %d MiB free for %s and should have %d; free some space", free>>20, s.cfg.DataDir, needed>>20)
	}
	if err := s.diskFault(); errors.Is(err, errLogRemoved) {
		raise(v1.Alarm_KIND_DISK_FAILING, "will lose its data when it stops: %v", err)
	} else if err != nil {
		raise(v1.Alarm_KIND_DISK_FAILING, "cannot write its files (%v); free some space, or replace the disk", err)
	}
	kept := filepath.Join(s.cfg.DataDir, stateFile+raftfsm.DivergedSuffix)
	switch fault := s.data.fsm.Fault(); {
	case fault != nil && fault.Kind == raftfsm.Damaged:
		raise(v1.Alarm_KIND_STATE_DAMAGED, "serves nothing until it has rebuilt its state (%v); check its disk and memory", fault.Cause)
	case fault != nil:
		raise(v1.Alarm_KIND_DIVERGED, "serves nothing until the others have confirmed or replaced its state (%v)", fault.Cause)
	case exists(kept):
		// A rebuild is often over before anyone looks, and callers may have had wrong answers.
		raise(v1.Alarm_KIND_DIVERGED, "differed from the others and was rebuilt from them; compare the pods with what really runs, "+
			"and then move or delete its old state, %s", kept)
	}
	if difference := s.repairer.disagreement.Load(); difference != nil {
		raise(v1.Alarm_KIND_MEMBERS_DIFFER, `%s, and no majority says which is right; see "When members differ" in docs/operations.md`, *difference)
	}
	if s.data.log.Incomplete() {
		raise(v1.Alarm_KIND_LOG_INCOMPLETE, "may have lost entries to a damaged log, and helps elect no leader until it has caught up "+
			"or has heard from every other voter; start those that are down, and check its disk")
	}
	if err := s.sequencer.failures.err(); err != nil {
		raise(v1.Alarm_KIND_DECISIONS_FAILING, "leaves leading to the others if it can, since %v; this is a bug, and its log has the details", err)
	}
	if s.sequencer.stalledFor() > stallLimit {
		raise(v1.Alarm_KIND_COMMITS_STALLED, "leads, and has waited over %v for an entry to commit; check every member's disk and network", stallLimit)
	}
	if sec := s.cfg.security; sec != nil {
		if err := sec.expired(); err != nil {
			raise(v1.Alarm_KIND_CERTIFICATE_EXPIRING, "is cut off: %v", err)
		} else if from, until := sec.Validity(); time.Until(until) < min(until.Sub(from)/expiryFraction, expiryNotice) {
			raise(v1.Alarm_KIND_CERTIFICATE_EXPIRING, "has a certificate that is valid until %s; issue a new one", until.Format(time.RFC3339))
		}
		if why := sec.unusable.Load(); why != nil {
			raise(v1.Alarm_KIND_CERTIFICATE_UNUSABLE, "goes on with its earlier TLS files, and would not start again: %s", *why)
		}
	}
	return alarms
}

func (s *Server) diskFault() error {
	// Writes to an open file succeed all the same, and are gone at the next start.
	for _, name := range []string{logFile, journalFile} {
		if !exists(filepath.Join(s.cfg.DataDir, name)) {
			return fmt.Errorf("%s %w", name, errLogRemoved)
		}
	}
	return cmp.Or(s.transport.log.err(), s.transport.eligibility.stuck(), s.data.fsm.FlushErr())
}

// fileBytes returns the size of a file of the data directory, or 0 while it is being replaced.
func (s *Server) fileBytes(name string) int64 {
	info, err := os.Stat(filepath.Join(s.cfg.DataDir, name))
	if err != nil {
		return 0
	}
	return info.Size()
}

// allAlarms adds the cluster's alarms to the member's.
func (s *Server) allAlarms() []*v1.Alarm {
	return append(engine.Alarms(s.data.fsm.Control()), s.alarms()...)
}

func ofKind(kind v1.Alarm_Kind) func(*v1.Alarm) bool {
	return func(a *v1.Alarm) bool { return a.Kind == kind }
}

// alarmName spells a kind for logs and metrics, as in disk_low.
func alarmName(kind v1.Alarm_Kind) string {
	return strings.ToLower(strings.TrimPrefix(kind.String(), "KIND_"))
}

// logAlarms logs each alarm when it begins and when it ends.
func (s *Server) logAlarms(ctx context.Context) {
	var before []*v1.Alarm
	for wait.Sleep(ctx, alarmInterval) {
		now := s.allAlarms()
		for _, a := range now {
			if !slices.ContainsFunc(before, ofKind(a.Kind)) {
				s.cfg.Logger.Warn("alarm raised", "kind", alarmName(a.Kind), "detail", a.Message)
			}
		}
		for _, a := range before {
			if !slices.ContainsFunc(now, ofKind(a.Kind)) {
				s.cfg.Logger.Info("alarm cleared", "kind", alarmName(a.Kind))
			}
		}
		before = now
	}
}
