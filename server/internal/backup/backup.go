// Package backup saves a cluster's state to a caller, and restores it from one.
//
// A backup is spooled to a file in both directions, so that a slow caller keeps nothing else
// waiting. A restore goes through the log in parts, and changes nothing until its last entry.
package backup

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/schedd-project/schedd/internal/apierror"
	backupfile "github.com/schedd-project/schedd/internal/backup"
	"github.com/schedd-project/schedd/internal/denylist"
	"github.com/schedd-project/schedd/internal/failpoint"
	"github.com/schedd-project/schedd/internal/version"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/raftfsm"
	"github.com/schedd-project/schedd/server/internal/admission"
	"github.com/schedd-project/schedd/server/internal/consensus"
	"github.com/schedd-project/schedd/server/internal/datadir"
	"github.com/schedd-project/schedd/server/internal/outcome"
	"github.com/schedd-project/schedd/server/internal/peers"
	"github.com/schedd-project/schedd/server/internal/router"
	"github.com/schedd-project/schedd/store"
)

// maxBackups is how many backups a member saves or restores at once, each in a file.
const maxBackups = 4

// Options are what a Service works with.
type Options struct {
	Member string
	Dir    *datadir.Dir
	Router *router.Router
	Pool   *peers.Pool
	// CatchUp returns once this member has every write acknowledged before the call.
	CatchUp func(context.Context) error
	// CheckUnused returns an error if a restore must not add those entries to the deny list.
	CheckUnused func(context.Context, denylist.List) error
	// Restored is called on the leader, whose state has been replaced.
	Restored func()
	Log      *slog.Logger
}

// A Service saves and restores backups.
type Service struct {
	Options
	slots chan struct{} // has a value for each backup being saved or restored
}

// New returns a Service that is ready for calls.
func New(o Options) *Service { return &Service{o, make(chan struct{}, maxBackups)} }

// begin returns a file for a backup, which lasts until end is called.
func (s *Service) begin() (file *datadir.Spool, end func(), err error) {
	select {
	case s.slots <- struct{}{}:
	default:
		return nil, nil, apierror.New(v1.ErrorReason_ERROR_REASON_OVERLOADED,
			"member %s is already saving or restoring %d backups; retry when one is done", s.Member, maxBackups)
	}
	if file, err = s.Dir.NewSpool(); err != nil {
		<-s.slots
		return nil, nil, s.failed(err)
	}
	return file, func() {
		file.Remove()
		<-s.slots
	}, nil
}

// failed returns what the caller is told of a failure on this member.
func (s *Service) failed(err error) error {
	if known, ok := errors.AsType[*apierror.Error](err); ok {
		return known
	}
	// The client then asks another member.
	if fault := cmp.Or(s.Dir.StateFault(), s.Dir.FSM.FlushErr()); fault != nil {
		return outcome.NoLeader(s.Member, "cannot make or take a backup at present: "+fault.Error())
	}
	s.Log.Error("cannot make or take a backup", "error", err)
	return outcome.Unreadable(s.Member, err)
}

// SaveSnapshot sends a backup with every write acknowledged before the call, unless a stale one will do.
func (s *Service) SaveSnapshot(r *v1.SaveSnapshotRequest, stream grpc.ServerStreamingServer[v1.SaveSnapshotResponse]) error {
	file, end, err := s.begin()
	if err != nil {
		return err
	}
	defer end()
	if !r.GetStale() {
		if err := s.CatchUp(stream.Context()); err != nil {
			return err
		}
	}
	// It is made whole first, so that a slow caller holds no transaction open.
	var at store.Position
	header := &storagev1.BackupHeader{ClusterId: s.Dir.ClusterID(), SavedAt: timestamppb.Now(), Version: version.String()}
	err = backupfile.Write(file, header, func(w io.Writer) (err error) {
		at, err = s.Dir.FSM.WriteSnapshot(w)
		return err
	})
	if err != nil {
		return s.failed(err)
	}
	return backupfile.EachPart(file, func(_ int64, data []byte) error {
		return stream.Send(&v1.SaveSnapshotResponse{Data: data, TotalBytes: uint64(file.Size()), Revision: at.Revision})
	})
}

// RestoreSnapshot replaces the cluster's state with a backup, and leaves the cluster paused.
func (s *Service) RestoreSnapshot(stream grpc.ClientStreamingServer[v1.RestoreSnapshotRequest, v1.RestoreSnapshotResponse]) error {
	ctx := stream.Context()
	file, end, err := s.begin()
	if err != nil {
		return err
	}
	defer end()
	if err := s.receive(stream, file); err != nil {
		return err
	}
	var response *v1.RestoreSnapshotResponse
	err = s.Router.AtLeader(ctx, func() error {
		return s.Router.AsLeader(ctx, func(admin consensus.Admin) (err error) {
			response, err = s.restore(ctx, admin, file)
			return err
		})
	}, func(leader *consensus.Leader) (err error) {
		response, err = s.Pool.ForwardRestore(ctx, leader, file)
		return err
	})
	if err != nil {
		return err
	}
	return stream.SendAndClose(response)
}

func (s *Service) receive(stream grpc.ClientStreamingServer[v1.RestoreSnapshotRequest, v1.RestoreSnapshotResponse], file io.Writer) error {
	for {
		part, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if _, err := file.Write(part.Data); err != nil {
			return s.failed(err)
		}
	}
}

// restore sends a backup through the log, between the entries of other calls.
// Nothing changes until the last one.
func (s *Service) restore(ctx context.Context, admin consensus.Admin, file backupfile.File) (*v1.RestoreSnapshotResponse, error) {
	// In a cluster that has just been started, the sequencer may not have got to it yet.
	if err := admin.FoundCluster(ctx); err != nil {
		return nil, err
	}
	saved, err := raftfsm.CheckBackup(file, s.Dir.FSM.Position().Level)
	if errors.Is(err, store.ErrNewerFormat) {
		return nil, apierror.New(v1.ErrorReason_ERROR_REASON_NOT_SUPPORTED, "cannot restore the backup: %v on every member", err)
	}
	if err != nil {
		return nil, apierror.New(v1.ErrorReason_ERROR_REASON_INVALID, "cannot restore the backup: %v", err)
	}
	if err := s.CheckUnused(ctx, saved.Denials); err != nil {
		refusal, _ := apierror.Decode(err)
		return nil, apierror.New(refusal.Reason, "cannot restore the backup, whose deny list has a certificate that is needed: %s", refusal.Message)
	}
	failpoint.Crash("backup checked")
	err = backupfile.EachPart(file, func(offset int64, data []byte) error {
		if sendPart(ctx, admin, &storagev1.BackupPart{Offset: uint64(offset), Data: data}) != nil {
			return outcome.ErrNotDone
		}
		return nil
	})
	if errors.Is(err, outcome.ErrNotDone) {
		return nil, err
	}
	if err != nil {
		return nil, s.failed(err)
	}
	failpoint.Crash("backup in the log")
	jump := datadir.NewJump()
	// The list goes in the entry because members may differ in their own. No denial can come
	// after this reading, since those also need the Admin.
	jump.Caller, jump.Denials = admission.CallerOf(ctx).String(), s.Dir.FSM.Denials()
	// With the id, a restore makes members equal whatever each had before.
	entry := &storagev1.Entry{Command: &storagev1.Entry_Restore{Restore: jump}, ClusterId: s.Dir.FSM.Position().ClusterID, Time: time.Now().UnixMilli()}
	if err := admin.Command(ctx, entry); err != nil {
		return nil, err
	}
	s.Restored()
	revision := s.Dir.FSM.Position().Revision
	s.Log.Info("restored a backup; the cluster is paused", "revision", revision, "caller", jump.Caller)
	return &v1.RestoreSnapshotResponse{Revision: revision, SavedRevision: saved.Revision}, nil
}

func sendPart(ctx context.Context, admin consensus.Admin, part *storagev1.BackupPart) error {
	return admin.Command(ctx, &storagev1.Entry{Command: &storagev1.Entry_BackupPart{BackupPart: part}})
}

// CancelRestore drops the parts of a restore that was cut short, which would
// otherwise keep every member from taking snapshots.
func CancelRestore(ctx context.Context, admin consensus.Admin, fsm *raftfsm.FSM) error {
	if !fsm.Restoring() {
		return nil
	}
	return sendPart(ctx, admin, &storagev1.BackupPart{})
}
