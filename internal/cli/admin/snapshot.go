package admin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/backup"
	"github.com/schedd-project/schedd/internal/backup/inventory"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/manifest/document"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// transferTimeout replaces the default of --timeout, which suits small requests.
const transferTimeout = 10 * time.Minute

func newSnapshot(conn *session.Session) *cobra.Command {
	cmd := flags.CommandGroup("snapshot", "Back the cluster up, and restore it")
	cmd.Example = `  schedctl snapshot save monday.backup
  schedctl snapshot inspect monday.backup
  schedctl snapshot restore monday.backup`
	cmd.AddCommand(newSave(conn), newInspect(conn.Out), newRestore(conn))
	return cmd
}

type saveCommand struct {
	conn *session.Session
	out  *output.Printer

	request v1.SaveSnapshotRequest
}

func newSave(conn *session.Session) *cobra.Command {
	c := &saveCommand{conn: conn, out: conn.Out}
	cmd := &cobra.Command{
		Use:   "save FILE",
		Short: "Write a backup of every object",
		Long: `Write a backup of every object, with all writes acknowledged before it began.

An older backup at FILE is replaced only once the new one is whole and on disk.
One of another cluster, or of a later revision, is kept as FILE.kept-1. Any other
file is refused, unless it is empty. The cluster keeps working meanwhile.
--timeout defaults to 10m.`,
		Example: `  schedctl snapshot save monday.backup

  # From one member, when the cluster has no leader
  schedctl -s 10.0.0.1:7070 snapshot save --stale last.backup`,
		Args:              oneFile,
		ValidArgsFunction: flags.FileNames,
		RunE:              c.run,
	}
	flags.AddStale(cmd, &c.request.Stale)
	return cmd
}

func (c *saveCommand) run(cmd *cobra.Command, args []string) error {
	path := args[0]
	if err := checkDestination(path); err != nil {
		return exit.Usagef("cannot save to %s: %v", path, document.WithoutPath(err))
	}
	// An interrupt must not leave the unfinished file behind.
	ctx, stop := exit.Interruptible(cmd.Context())
	defer stop()
	file, err := createBeside(path)
	if err != nil {
		return exit.Usagef("cannot save to %s: %v", path, document.WithoutPath(err))
	}
	defer discard(file)
	c.conn.ExtendTimeout(transferTimeout)
	saved, err := download(ctx, c.conn, file, &c.request)
	if err != nil {
		return err
	}
	if err = keepUnlessSuperseded(c.out, path, io.NewSectionReader(file, 0, int64(saved.TotalBytes))); err == nil {
		err = replaceWith(file, path)
	}
	if err != nil {
		return fmt.Errorf("cannot save to %s: %w", path, document.WithoutPath(err))
	}
	size := byteSize(int(saved.TotalBytes))
	return c.out.Print(saved, func() { c.out.Linef("revision %d saved to %s (%s)", saved.Revision, path, size) })
}

// download writes a backup of the cluster to file.
func download(ctx context.Context, s *session.Session, file *os.File, request *v1.SaveSnapshotRequest) (*v1.SaveSnapshotResponse, error) {
	return session.Send(ctx, s, func(c *client.Client, ctx context.Context, r *v1.SaveSnapshotRequest, _ ...grpc.CallOption) (*v1.SaveSnapshotResponse, error) {
		s.Out.Progress("waiting for the backup")
		defer s.Out.Progress("")
		return c.BackupTo(ctx, file, r, func(done, total int) { s.Out.Progress(transferred("received", done, total)) })
	}, request, locate.None)
}

// keepUnlessSuperseded copies the backup at path aside unless the new one is a later
// state of the same cluster. A nightly save from a wiped cluster would otherwise
// destroy the one thing that can bring it back.
func keepUnlessSuperseded(out *output.Printer, path string, newer backup.File) error {
	old, _, done, err := openBackup(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, backup.ErrDamaged) || errors.Is(err, backup.ErrNotABackup) {
		return nil // no restore would take it
	}
	now, nowErr := inventory.OriginOf(newer)
	why := "could not be read"
	if err == nil {
		defer done()
		switch was, err := inventory.OriginOf(old); {
		case err != nil || nowErr != nil:
		case was.ClusterID != now.ClusterID:
			why = "is of another cluster, " + was.ClusterID
		case was.Revision > now.Revision:
			why = fmt.Sprintf("has a later revision, %d", was.Revision)
		default:
			return nil
		}
	}
	kept, err := copyAside(path, path+".kept-")
	if err == nil {
		out.Notef("warning: the backup that was at %s %s, so it is kept as %s", path, why, kept)
	}
	return err
}

func oneFile(cmd *cobra.Command, args []string) error {
	if len(args) != 1 || args[0] == "" || args[0] == "-" {
		return exit.Usagef("give the name of one file").WithHelp(cmd)
	}
	return nil
}

func transferred(verb string, done, total int) string {
	return fmt.Sprintf("%s %s of %s", verb, byteSize(done), byteSize(total))
}

func byteSize(n int) string {
	switch {
	case n < 1<<10:
		return output.Count(n, "byte")
	case n < 1<<20:
		return fmt.Sprintf("%.1f KiB", float64(n)/(1<<10))
	}
	return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20))
}
