//go:build linux

package sim

import (
	"errors"
	"io"
	"slices"
	"syscall"
	"testing"
	"time"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// The sync that fails is a change's last, so the change shows and is not durable.
func TestFailedSyncIsNotTrusted(t *testing.T) {
	t.Parallel()
	for _, file := range []string{stateFile, logFile, journalFile} {
		t.Run(file, func(t *testing.T) {
			runScript(t, 0, func(s *script) {
				failed := failOnce(s.leader, syscall.EIO, func(at step) bool { return at.file == file && at.shows })
				for !failed.happened.Load() {
					s.place(s.second)
				}
				s.place(s.second)
				s.awaitRecovery()
				time.Sleep(2 * time.Second) // for the state file to be written again
				s.must(saveBackup(s, s.leader))
				if stopped, want := s.leader.exits.Load() > 0, file != stateFile; stopped != want {
					s.t.Errorf("the member stopped: %t, want %t", stopped, want)
				}
				for _, m := range s.members {
					m.cutPower()
				}
			})
		})
	}
}

func saveBackup(s *script, from *member) error {
	stream, err := v1.NewClusterServiceClient(from.conn).SaveSnapshot(s.t.Context(), &v1.SaveSnapshotRequest{Stale: true})
	for err == nil {
		_, err = stream.Recv()
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// The follower finds the record in the page cache when it starts again, and so tells
// the leader that it has the entry.
func TestRecordWhoseSyncFailedIsMadeDurable(t *testing.T) {
	runScript(t, slowClock, func(s *script) {
		s.third.stop()
		failed := failOnce(s.second, syscall.EIO, func(at step) bool { return at.file == journalFile && at.sync })
		s.place(s.leader)
		s.await("the sync to fail", failed)
		s.leader.kill()
		s.second.cutPower()
		s.second.start()
		s.third.start()
		s.place(s.second)
	})
}

func TestDamagedRecordElectsNobodyWhoLacksIt(t *testing.T) {
	runScript(t, 0, func(s *script) {
		s.third.stop()
		s.place(s.leader)
		s.leader.kill()
		s.second.kill()
		if damaged, err := s.second.drive.damageLastRecord(s.second.config.DataDir); !damaged || err != nil {
			s.t.Fatalf("the journal has no record to damage: %v", err)
		}
		s.second.start()
		s.third.start()
		if err := s.try(s.third, "too-soon", 20*time.Second); err == nil {
			s.t.Error("a pod was acknowledged without the member that has the last entry")
		}
		view, err := s.second.status()
		s.must(err)
		if !slices.ContainsFunc(view.GetAlarms(), func(a *v1.Alarm) bool { return a.GetKind() == v1.Alarm_KIND_LOG_INCOMPLETE }) {
			s.t.Errorf("the damaged member's alarms are %v", view.GetAlarms())
		}
	})
}

// A torn record was never acknowledged, so its member must not wait for the others.
func TestTwoMembersRecoverFromAPowerCutDuringAWrite(t *testing.T) {
	runScript(t, 0, func(s *script) {
		for range 20 {
			s.transfer(s.leader)
			s.place(s.leader)
			s.awaitRecovery()
			for _, m := range s.members {
				m.drive.worstCase.Store(false)
			}
			hold := func(at step) error {
				if at.file == journalFile && at.sync {
					<-at.ctx.Done()
				}
				return nil
			}
			var undos []func()
			for _, m := range s.members {
				undos = append(undos, m.drive.faults.add(hold))
			}
			_ = s.try(s.leader, "torn", 20*time.Millisecond)
			for i, m := range s.members {
				m.cutPower()
				undos[i]()
			}
			s.second.start()
			s.third.start()
			s.place(s.second)
			s.leader.start()
		}
		if n := s.log.count("the log is no longer in doubt"); n > 0 {
			s.t.Errorf("a torn record was taken for a damaged one %d times", n)
		}
	})
}
