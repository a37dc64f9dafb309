package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"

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
	var data []byte
	whole, err := c.download(ctx, r, progress, func(part []byte, offset int64) error {
		data = append(data[:offset], part...)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if _, _, err := backup.Open(bytes.NewReader(data)); err != nil {
		return nil, err
	}
	whole.Data = data
	return whole, nil
}

// BackupTo is [Client.Backup] for a backup of any size. It replaces the contents of a
// file that is open for reading and writing, and leaves the answer's Data empty. It
// neither syncs nor closes the file.
func (c *Client) BackupTo(ctx context.Context, file *os.File, r *v1.SaveSnapshotRequest, progress Progress) (*v1.SaveSnapshotResponse, error) {
	var size int64
	whole, err := c.download(ctx, r, progress, func(part []byte, offset int64) error {
		size = offset + int64(len(part))
		_, err := file.WriteAt(part, offset)
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := file.Truncate(size); err != nil {
		return nil, err
	}
	if _, _, err := backup.Open(io.NewSectionReader(file, 0, size)); err != nil {
		return nil, err
	}
	return whole, nil
}

// download gives the parts of a backup to store, from the first again at each retry.
func (c *Client) download(ctx context.Context, r *v1.SaveSnapshotRequest, progress Progress, store func(part []byte, offset int64) error) (*v1.SaveSnapshotResponse, error) {
	whole := &v1.SaveSnapshotResponse{}
	var storeErr error // is the caller's own, and says nothing of the member
	download := func(ctx context.Context, l *link, opts []grpc.CallOption) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := v1.NewClusterServiceClient(l).SaveSnapshot(ctx, r, opts...)
		for received := int64(0); err == nil; {
			var part *v1.SaveSnapshotResponse
			// The stream is read to its end all the same, as gRPC writes to opts until then.
			if part, err = stream.Recv(); err == nil && storeErr == nil {
				if storeErr = store(part.Data, received); storeErr != nil {
					cancel()
				}
				received += int64(len(part.Data))
				whole.TotalBytes, whole.Revision = part.TotalBytes, part.Revision
				progress.report(int(received), int(whole.TotalBytes))
			}
		}
		if errors.Is(err, io.EOF) || storeErr != nil {
			return nil
		}
		return err
	}
	save := call{request: newRequest(r), members: c.members, exchange: download, patience: firstPatience}
	err := save.run(ctx)
	return whole, cmp.Or(err, storeErr)
}

// Restore is RestoreSnapshot for a request whose Data is a whole file from Backup.
// It tries again only while members say that nothing was done, since a second
// restore would undo the writes that followed the first. progress may be nil.
func (c *Client) Restore(ctx context.Context, r *v1.RestoreSnapshotRequest, progress Progress) (*v1.RestoreSnapshotResponse, error) {
	return c.RestoreFrom(ctx, bytes.NewReader(r.GetData()), int64(len(r.GetData())), progress)
}

// RestoreFrom is [Client.Restore] for a backup of any size, such as an open file.
func (c *Client) RestoreFrom(ctx context.Context, file io.ReaderAt, size int64, progress Progress) (*v1.RestoreSnapshotResponse, error) {
	var response *v1.RestoreSnapshotResponse
	var readErr error
	upload := func(ctx context.Context, l *link, opts []grpc.CallOption) error {
		stream, err := v1.NewClusterServiceClient(l).RestoreSnapshot(ctx, opts...)
		if err != nil {
			return err
		}
		var sendErr error // the answer has its cause
		err = backup.EachPart(io.NewSectionReader(file, 0, size), func(offset int64, data []byte) error {
			if sendErr = stream.Send(&v1.RestoreSnapshotRequest{Data: data}); sendErr == nil {
				progress.report(int(offset)+len(data), int(size))
			}
			return sendErr
		})
		if sendErr == nil {
			readErr = err // the member will refuse what it got, as cut short
		}
		response, err = stream.CloseAndRecv()
		return err
	}
	restore := call{
		request: request{message: &v1.RestoreSnapshotRequest{}, writes: true, unrepeatable: true},
		members: c.members, exchange: upload, patience: lastPatience,
	}
	err := restore.run(ctx)
	return response, cmp.Or(readErr, err)
}
