package server

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/backup"
	"github.com/schedd-project/schedd/internal/failpoint"
	"github.com/schedd-project/schedd/internal/version"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/raftfsm"
	"github.com/schedd-project/schedd/store"
)

// maxBackups is how many backups a member saves or restores at once, each in a file.
const maxBackups = 4

// beginBackup returns a file to hold one until end is called.
func (s *Server) beginBackup() (file *spool, end func(), err error) {
	select {
	case s.backups <- struct{}{}:
	default:
		return nil, nil, apierror.New(v1.ErrorReason_ERROR_REASON_OVERLOADED,
			"member %s is already saving or restoring %d backups; retry when one is done", s.cfg.Name, maxBackups)
	}
	if file, err = newSpool(s.cfg); err != nil {
		<-s.backups
		return nil, nil, s.backupFailed(err)
	}
	return file, func() {
		file.remove()
		<-s.backups
	}, nil
}

// backupFailed returns what the caller is told of a failure on this member.
func (s *Server) backupFailed(err error) error {
	if known, ok := errors.AsType[*apierror.Error](err); ok {
		return known
	}
	// The client then asks another member.
	if fault := cmp.Or(s.stateFault(), s.data.fsm.FlushErr()); fault != nil {
		return noLeader(s.cfg.Name, "cannot make or take a backup at present: "+fault.Error())
	}
	s.cfg.Logger.Error("cannot make or take a backup", "error", err)
	return s.explainFault(err)
}

func (c cluster) SaveSnapshot(r *v1.SaveSnapshotRequest, stream grpc.ServerStreamingServer[v1.SaveSnapshotResponse]) error {
	s := c.server
	file, end, err := s.beginBackup()
	if err != nil {
		return err
	}
	defer end()
	if !r.GetStale() {
		if err := s.catchUp(stream.Context()); err != nil {
			return err
		}
	}
	// It is made whole first, so that a slow caller holds no transaction open.
	var at store.Position
	header := &storagev1.BackupHeader{ClusterId: s.data.clusterID(), SavedAt: timestamppb.Now(), Version: version.String()}
	err = backup.Write(file, header, func(w io.Writer) (err error) {
		at, err = s.data.fsm.WriteSnapshot(w)
		return err
	})
	if err != nil {
		return s.backupFailed(err)
	}
	return backup.EachPart(file, func(_ int64, data []byte) error {
		return stream.Send(&v1.SaveSnapshotResponse{Data: data, TotalBytes: uint64(file.Size()), Revision: at.Revision})
	})
}

// catchUp returns once this member has every write acknowledged before the call.
func (s *Server) catchUp(ctx context.Context) error {
	committed, err := s.committedRevision(ctx)
	if err != nil {
		return err
	}
	giveUp := time.After(rpcTimeout)
	for head, more := s.history.position(); head < committed; head, more = s.history.position() {
		select {
		case <-more:
		case <-giveUp:
			return noLeader(s.cfg.Name, "is still catching up with the leader")
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		}
	}
	return nil
}

func (c cluster) RestoreSnapshot(stream grpc.ClientStreamingServer[v1.RestoreSnapshotRequest, v1.RestoreSnapshotResponse]) error {
	s, ctx := c.server, stream.Context()
	file, end, err := s.beginBackup()
	if err != nil {
		return err
	}
	defer end()
	if err := s.receiveBackup(stream, file); err != nil {
		return err
	}
	var response *v1.RestoreSnapshotResponse
	err = s.atLeader(ctx, func() error {
		return s.asLeader(ctx, func(term uint64) (err error) {
			response, err = s.restore(ctx, term, file)
			return err
		})
	}, func(leader *leaderView) (err error) {
		response, err = s.forwardBackup(ctx, leader, file)
		return err
	})
	if err != nil {
		return err
	}
	return stream.SendAndClose(response)
}

func (s *Server) receiveBackup(stream grpc.ClientStreamingServer[v1.RestoreSnapshotRequest, v1.RestoreSnapshotResponse], file io.Writer) error {
	for {
		part, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if _, err := file.Write(part.Data); err != nil {
			return s.backupFailed(err)
		}
	}
}

func (s *Server) forwardBackup(ctx context.Context, leader *leaderView, file backup.File) (*v1.RestoreSnapshotResponse, error) {
	conn, err := s.peers.conn(leader.address)
	if err != nil {
		return nil, errNotDone
	}
	attempt, cancel := context.WithCancel(s.peers.mark(ctx))
	defer cancel()
	defer context.AfterFunc(leader.expired, cancel)()
	stream, err := v1.NewClusterServiceClient(conn).RestoreSnapshot(attempt)
	if err != nil {
		return nil, errNotDone
	}
	// The answer has the cause of any failure, if only that the file is cut short.
	_ = backup.EachPart(file, func(_ int64, data []byte) error { return stream.Send(&v1.RestoreSnapshotRequest{Data: data}) })
	response, err := stream.CloseAndRecv()
	switch failure, fromSchedd := apierror.Decode(err); {
	case failure.Reason == v1.ErrorReason_ERROR_REASON_NO_LEADER:
		return nil, errNotDone
	case err != nil && !fromSchedd:
		return nil, unconfirmed("no answer from the leader, " + leader.name + ": " + failure.Message)
	}
	return response, err
}

// restore sends a backup through the log, between the entries of other calls.
// Nothing changes until the last one.
func (s *Server) restore(ctx context.Context, term uint64, file backup.File) (*v1.RestoreSnapshotResponse, error) {
	// In a cluster that has just been started, the sequencer may not have got to it yet.
	if entry := s.data.foundingEntry(); entry != nil && s.command(ctx, term, entry) != nil {
		return nil, errNotDone
	}
	saved, err := raftfsm.CheckBackup(file, s.data.fsm.Position().Level)
	if errors.Is(err, store.ErrNewerFormat) {
		return nil, apierror.New(v1.ErrorReason_ERROR_REASON_NOT_SUPPORTED, "cannot restore the backup: %v on every member", err)
	}
	if err != nil {
		return nil, apierror.New(v1.ErrorReason_ERROR_REASON_INVALID, "cannot restore the backup: %v", err)
	}
	failpoint.Crash("backup checked")
	err = backup.EachPart(file, func(offset int64, data []byte) error {
		if s.sendPart(ctx, term, &storagev1.BackupPart{Offset: uint64(offset), Data: data}) != nil {
			return errNotDone
		}
		return nil
	})
	if errors.Is(err, errNotDone) {
		return nil, err
	}
	if err != nil {
		return nil, s.backupFailed(err)
	}
	failpoint.Crash("backup in the log")
	jump := &storagev1.Jump{Floor: revisionFloor(time.Now())}
	// With the id, a restore makes members equal whatever each had before.
	if err := s.command(ctx, term, &storagev1.Entry{Command: &storagev1.Entry_Restore{Restore: jump}, ClusterId: s.data.fsm.Position().ClusterID}); err != nil {
		return nil, err
	}
	s.sequencer.wake()
	revision := s.data.fsm.Position().Revision
	s.cfg.Logger.Info("restored a backup; the cluster is paused", "revision", revision)
	return &v1.RestoreSnapshotResponse{Revision: revision, SavedRevision: saved.Revision}, nil
}

func (s *Server) sendPart(ctx context.Context, term uint64, part *storagev1.BackupPart) error {
	return s.command(ctx, term, &storagev1.Entry{Command: &storagev1.Entry_BackupPart{BackupPart: part}})
}

// cancelRestore drops the parts of a restore that was cut short, which would
// otherwise keep every member from taking snapshots.
func (s *Server) cancelRestore(ctx context.Context, term uint64) error {
	if !s.data.fsm.Restoring() {
		return nil
	}
	return s.sendPart(ctx, term, &storagev1.BackupPart{})
}

// revisionFloor returns a number beyond every revision and record id that any
// cluster has given out by now, since none gives out a million a second for long.
// A fixed step beyond the backup would repeat if that backup were restored twice.
// It stays below 2^53, which JavaScript counts exactly, until the year 2255.
func revisionFloor(now time.Time) uint64 { return uint64(max(0, now.UnixMicro())) }
