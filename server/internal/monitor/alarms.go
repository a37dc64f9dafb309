package monitor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/raftfsm"
	"github.com/schedd-project/schedd/server/internal/datadir"
	"github.com/schedd-project/schedd/server/internal/sequencer"
)

const (
	alarmInterval = time.Second

	// A certificate is about to expire in the last fifth of its life, or 30 days
	// before its end if that is later.
	expiryFraction = 5
	expiryNotice   = 30 * 24 * time.Hour
)

// alarms returns what about this member needs an operator's attention. It waits
// for neither the state nor the other members.
func (m *Monitor) alarms() (alarms []*v1.Alarm) {
	raise := func(kind v1.Alarm_Kind, format string, args ...any) {
		alarms = append(alarms, &v1.Alarm{Kind: kind, Member: m.Member, Message: "member " + m.Member + " " + fmt.Sprintf(format, args...)})
	}
	if err := m.Dir.CheckSpace(); err != nil {
		raise(v1.Alarm_KIND_DISK_LOW, "%v", err)
	}
	if err := m.Health.DiskFault(); errors.Is(err, datadir.ErrLogRemoved) {
		raise(v1.Alarm_KIND_DISK_FAILING, "will lose its data when it stops: %v", err)
	} else if err != nil {
		raise(v1.Alarm_KIND_DISK_FAILING, "cannot write its files (%v); free some space, or replace the disk", err)
	}
	kept := datadir.StateFile + raftfsm.DivergedSuffix
	switch fault := m.Dir.FSM.Fault(); {
	case fault != nil && fault.Kind == raftfsm.Damaged:
		raise(v1.Alarm_KIND_STATE_DAMAGED, "serves nothing until it has rebuilt its state (%v); check its disk and memory", fault.Cause)
	case fault != nil:
		raise(v1.Alarm_KIND_DIVERGED, "serves nothing until the others have confirmed or replaced its state (%v)", fault.Cause)
	case m.Dir.Has(kept):
		// A rebuild is often over before anyone looks, and callers may have had wrong answers.
		raise(v1.Alarm_KIND_DIVERGED, "differed from the others and was rebuilt from them; compare the pods with what really runs, "+
			"and then move or delete its old state, %s", m.Dir.Path(kept))
	}
	if difference := m.Repairer.Disagreement(); difference != nil {
		raise(v1.Alarm_KIND_MEMBERS_DIFFER, `%s, and no majority says which is right; see "When members differ" in docs/operations.md`, *difference)
	}
	if m.Dir.Log.Incomplete() {
		raise(v1.Alarm_KIND_LOG_INCOMPLETE, "may have lost entries to a damaged log, and helps elect no leader until it has caught up "+
			"or has heard from every other voter; start those that are down, and check its disk")
	}
	if err := m.Sequencer.Failing(); err != nil {
		raise(v1.Alarm_KIND_DECISIONS_FAILING, "leaves leading to the others if it can, since %v; this is a bug, and its log has the details", err)
	}
	if err := m.Sequencer.DecisionStalled(); err != nil {
		raise(v1.Alarm_KIND_DECISION_STALLED, "keeps calls waiting: %v; its log has the details", err)
	}
	if m.Sequencer.Stalled() != nil {
		raise(v1.Alarm_KIND_COMMITS_STALLED, "leads, and has waited over %v for an entry to commit; check every member's disk and network", sequencer.StallLimit)
	}
	if source := m.TLS; source != nil {
		if err := source.Expired(); err != nil {
			raise(v1.Alarm_KIND_CERTIFICATE_EXPIRING, "is cut off: %v", err)
		} else if from, until := source.Validity(); time.Until(until) < min(until.Sub(from)/expiryFraction, expiryNotice) {
			raise(v1.Alarm_KIND_CERTIFICATE_EXPIRING, "has a certificate that is valid until %s; issue a new one", until.Format(time.RFC3339))
		}
		if why := source.Unusable(); why != nil {
			raise(v1.Alarm_KIND_CERTIFICATE_UNUSABLE, "goes on with its earlier TLS files, and would not start again: %s", *why)
		} else if id := source.CertificateID(); m.Dir.FSM.Denies(id) {
			raise(v1.Alarm_KIND_CERTIFICATE_UNUSABLE, "is cut off: its certificate, %s, is on the deny list; issue a new one", id)
		}
	}
	return alarms
}

// allAlarms adds the cluster's alarms to the member's.
func (m *Monitor) allAlarms() []*v1.Alarm {
	return append(engine.Alarms(m.Dir.FSM.Control()), m.alarms()...)
}

func ofKind(kind v1.Alarm_Kind) func(*v1.Alarm) bool {
	return func(a *v1.Alarm) bool { return a.Kind == kind }
}

// alarmName spells a kind for logs and metrics, as in disk_low.
func alarmName(kind v1.Alarm_Kind) string {
	return strings.ToLower(strings.TrimPrefix(kind.String(), "KIND_"))
}

// LogAlarms logs each alarm when it begins and when it ends.
func (m *Monitor) LogAlarms(ctx context.Context) {
	var before []*v1.Alarm
	for wait.Sleep(ctx, alarmInterval) {
		now := m.allAlarms()
		for _, a := range now {
			if !slices.ContainsFunc(before, ofKind(a.Kind)) {
				m.Log.Warn("alarm raised", "kind", alarmName(a.Kind), "detail", a.Message)
			}
		}
		for _, a := range before {
			if !slices.ContainsFunc(now, ofKind(a.Kind)) {
				m.Log.Info("alarm cleared", "kind", alarmName(a.Kind))
			}
		}
		before = now
	}
}
