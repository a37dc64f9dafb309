package client

import (
	"context"
	"errors"
	"io"
	"slices"

	"google.golang.org/grpc"

	"github.com/schedd-project/schedd/internal/backup"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Progress is told how many bytes of a backup have been moved, out of how many.
// It starts again from zero if the transfer does.
type Progress func(done, total int)

func (p Progress) report(done, total int) {
	if p != nil {
		p(done, total)
	}
}

// Backup is SaveSnapshot with its parts joined, its checksum verified, and the
// retries of any other read. The answer's Data is the file. progress may be nil.
func (c *Client) Backup(ctx context.Context, r *v1.SaveSnapshotRequest, progress Progress) (*v1.SaveSnapshotResponse, error) {
	var whole *v1.SaveSnapshotResponse
	download := func(ctx context.Context, l *link, opts []grpc.CallOption) error {
		whole = &v1.SaveSnapshotResponse{}
		stream, err := v1.NewClusterServiceClient(l).SaveSnapshot(ctx, r, opts...)
		for err == nil {
			var part *v1.SaveSnapshotResponse
			if part, err = stream.Recv(); err == nil {
				whole.Data, whole.TotalBytes, whole.Revision = append(whole.Data, part.Data...), part.TotalBytes, part.Revision
				progress.report(len(whole.Data), int(whole.TotalBytes))
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	}
	save := call{request: newRequest(r), members: c.members, exchange: download, patience: firstPatience}
	if err := save.run(ctx); err != nil {
		return nil, err
	}
	if _, _, err := backup.Open(whole.Data); err != nil {
		return nil, err
	}
	return whole, nil
}

// Restore is RestoreSnapshot for a request whose Data is a whole file from Backup.
// It tries again only while members say that nothing was done, since a second
// restore would undo the writes that followed the first. progress may be nil.
func (c *Client) Restore(ctx context.Context, r *v1.RestoreSnapshotRequest, progress Progress) (*v1.RestoreSnapshotResponse, error) {
	var response *v1.RestoreSnapshotResponse
	file := r.GetData()
	upload := func(ctx context.Context, l *link, opts []grpc.CallOption) error {
		stream, err := v1.NewClusterServiceClient(l).RestoreSnapshot(ctx, opts...)
		if err != nil {
			return err
		}
		sent := 0
		for part := range slices.Chunk(file, backup.PartBytes) {
			if stream.Send(&v1.RestoreSnapshotRequest{Data: part}) != nil {
				break // the answer has the cause
			}
			sent += len(part)
			progress.report(sent, len(file))
		}
		response, err = stream.CloseAndRecv()
		return err
	}
	restore := call{
		request: request{message: &v1.RestoreSnapshotRequest{}, writes: true, unrepeatable: true},
		members: c.members, exchange: upload, patience: lastPatience,
	}
	err := restore.run(ctx)
	return response, err
}
