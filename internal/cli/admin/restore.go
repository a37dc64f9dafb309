package admin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/backup"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/manifest/document"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

type restoreCommand struct {
	conn *session.Session
	out  *output.Printer

	dryRun, noSave bool
	saveTo         string
}

func newRestore(conn *session.Session) *cobra.Command {
	c := &restoreCommand{conn: conn, out: conn.Out}
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Replace every object with those of a backup",
		Long: `Replace every object with those of a backup, from this cluster or another.

What the cluster holds is first saved as FILE.undo-1, or the next free number, and
restoring that file goes back. If FILE is a pipe or its directory is read-only,
the copy goes to the working directory. A new cluster needs none.

The whole file is checked before anything changes. The members stay as they are,
and the deny list only gains the backup's entries. Revisions go on from a higher
number, and the cluster is paused until 'schedctl cluster resume'. --timeout
defaults to 10m.`,
		Example: `  # See what would be added, changed and removed, and then do it
  schedctl snapshot restore monday.backup --dry-run
  schedctl snapshot restore monday.backup`,
		Args:              oneFile,
		ValidArgsFunction: flags.FileNames,
		RunE:              c.run,
	}
	cmd.Flags().BoolVar(&c.dryRun, "dry-run", false, "say what would happen, and change nothing")
	cmd.Flags().StringVar(&c.saveTo, "save-to", "", "save what is replaced to this new `file`")
	cmd.Flags().BoolVar(&c.noSave, "no-save", false, "do not save what is replaced, so that there is no way back")
	flags.RefuseBlank(cmd.Flags(), "save-to")
	flags.RefuseRepeats(cmd.Flags(), "save-to")
	flags.Complete(cmd, "save-to", flags.FileNames)
	return cmd
}

func (c *restoreCommand) run(cmd *cobra.Command, args []string) error {
	if c.noSave && c.saveTo != "" {
		return exit.Usagef("give --save-to or --no-save, not both")
	}
	if _, err := os.Lstat(c.saveTo); err == nil {
		return exit.Usagef("--save-to %s: it exists; choose another name", c.saveTo)
	}
	path := args[0]
	file, header, done, err := openBackup(path)
	if err != nil {
		return exit.Usagef("%s: %v", path, document.WithoutPath(err))
	}
	defer done()
	c.conn.ExtendTimeout(transferTimeout)
	if c.dryRun {
		return c.previewRestore(cmd.Context(), path, file)
	}
	// An interrupt must leave no unfinished file, and say where the finished one is.
	ctx, stop := exit.Interruptible(cmd.Context())
	defer stop()
	return c.restore(ctx, path, file, header)
}

// restored is a RestoreSnapshotResponse, and what was saved on the way.
type restored struct {
	Revision      string `json:"revision" yaml:"revision"`
	SavedRevision string `json:"savedRevision" yaml:"savedRevision"`
	// Undo is empty if the cluster was new, or with --no-save.
	Undo string `json:"undo" yaml:"undo"`
	// LateChanges is empty if no change came between the save and the restore.
	LateChanges string `json:"lateChanges" yaml:"lateChanges"`
}

func (c *restoreCommand) restore(ctx context.Context, path string, file backup.File, header *storagev1.BackupHeader) error {
	var undo undoFile
	var late *lateChanges
	if !c.noSave {
		var err error
		if undo, err = c.saveUndo(ctx, path); err != nil {
			return err
		}
		if undo.path != "" && c.out.Format == output.Text {
			c.out.Linef("revision %d of cluster %s saved to %s", undo.Revision, undo.ClusterID, undo.path)
			_ = c.out.Flush()
		}
		late = followLateChanges(ctx, c.conn, undo)
		defer late.discard()
	}

	r, unknown, err := c.upload(ctx, file)
	if err != nil {
		failed := exit.From(err)
		if unknown {
			failed.Advice = []string{"If it happened, 'schedctl cluster status' shows a pause and a far higher revision. If not, run it again."}
			late.keep(c.out, 0)
		}
		if undo.path != "" {
			failed = failed.Advise("What the cluster held before is in %s.", undo.path)
		}
		return failed
	}

	result := restored{fmt.Sprint(r.Revision), fmt.Sprint(r.SavedRevision), undo.path, late.keep(c.out, r.Revision)}
	if undo.path != "" && undo.ClusterID != header.GetClusterId() {
		c.out.Notef("warning: the backup is of cluster %s, and has replaced the objects of cluster %s", header.GetClusterId(), undo.ClusterID)
	}
	// A cluster keeps its own deny list, but another's is only as new as the backup.
	if c.conn.TLS().Enabled() && undo.ClusterID != header.GetClusterId() {
		c.out.Notef("warning: a certificate that was denied after %s is not in the backup; deny again any that 'schedctl tls denied' lacks",
			formatTime(header.SavedAt.AsTime()))
	}
	return c.out.PrintValue(result, func() {
		c.out.Linef("revision %d of %s restored as revision %d", r.SavedRevision, header.SavedAt.AsTime().Format(time.RFC3339), r.Revision)
		c.out.Linef("The cluster is paused. Compare the pods with what really runs, then run 'schedctl cluster resume'.")
		if undo.path != "" {
			c.out.Linef("To go back: %s", undoCommand(c.conn, undo.path))
		}
	})
}

// upload also reports whether a restore that failed may have happened.
func (c *restoreCommand) upload(ctx context.Context, file backup.File) (r *v1.RestoreSnapshotResponse, unknown bool, err error) {
	r, err = session.Send(ctx, c.conn, func(cluster *client.Client, ctx context.Context, _ *v1.RestoreSnapshotRequest, _ ...grpc.CallOption) (*v1.RestoreSnapshotResponse, error) {
		defer c.out.Progress("")
		r, err := cluster.RestoreFrom(ctx, file, file.Size(), func(done, total int) {
			if done < total {
				c.out.Progress(transferred("sent", done, total))
			} else {
				c.out.Progress("sent " + byteSize(total) + "; the cluster is checking and loading it")
			}
		})
		unknown = errors.Is(err, client.ErrOutcomeUnknown)
		return r, err
	}, nil, locate.None)
	return r, unknown, err
}
