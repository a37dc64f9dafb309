package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/backup"
	"github.com/schedd-project/schedd/internal/manifest/document"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

type restoreFlags struct {
	dryRun, noSave bool
	saveTo         string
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

func (a *app) restoreCommand() *cobra.Command {
	var f restoreFlags
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Replace every object with those of a backup",
		Long: `Replace every object with those of a backup, from this cluster or another.

What the cluster holds is first saved as FILE.undo-1, or the next free number, and
restoring that file goes back. If FILE is a pipe or its directory is read-only,
the copy goes to the working directory. A new cluster needs none.

The whole file is checked before anything changes. The members stay as they are,
revisions go on from a higher number, and the cluster is paused until
'schedctl cluster resume'. --timeout defaults to 10m.`,
		Example: `  # See what would be added, changed and removed, and then do it
  schedctl snapshot restore monday.backup --dry-run
  schedctl snapshot restore monday.backup`,
		Args:              oneFile,
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
		RunE: func(cmd *cobra.Command, args []string) error {
			if f.noSave && f.saveTo != "" {
				return usagef("give --save-to or --no-save, not both")
			}
			if _, err := os.Lstat(f.saveTo); err == nil {
				return usagef("--save-to %s: it exists; choose another name", f.saveTo)
			}
			path := args[0]
			file, header, done, err := openBackup(path)
			if err != nil {
				return usagef("%s: %v", path, document.WithoutPath(err))
			}
			defer done()
			a.allowForTransfer(cmd)
			if f.dryRun {
				return a.previewRestore(cmd.Context(), path, file)
			}
			// An interrupt must leave no unfinished file, and say where the finished one is.
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return a.restore(ctx, path, file, header, f)
		},
	}
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "say what would happen, and change nothing")
	cmd.Flags().StringVar(&f.saveTo, "save-to", "", "save what is replaced to this new `file`")
	cmd.Flags().BoolVar(&f.noSave, "no-save", false, "do not save what is replaced, so that there is no way back")
	refuseBlank(cmd.Flags(), "save-to")
	refuseRepeats(cmd.Flags(), "save-to")
	completeFlag(cmd, "save-to", cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault))
	return cmd
}

func (a *app) restore(ctx context.Context, path string, file backup.File, header *storagev1.BackupHeader, f restoreFlags) error {
	var undo undoFile
	var late *lateChanges
	if !f.noSave {
		var err error
		if undo, err = a.saveUndo(ctx, path, f.saveTo); err != nil {
			return err
		}
		if undo.path != "" && a.format == formatTable {
			a.linef("revision %d of cluster %s saved to %s", undo.Revision, undo.ClusterID, undo.path)
			_ = a.stdout.Flush() // Run reports a failure
		}
		late = a.followLateChanges(ctx, undo)
		defer late.discard()
	}

	r, unknown, err := a.upload(ctx, file)
	if err != nil {
		failed := asFailure(err)
		if unknown {
			failed.advice = []string{"If it happened, 'schedctl cluster status' shows a pause and a far higher revision. If not, run it again."}
			a.keepLateChanges(late, 0)
		}
		if undo.path != "" {
			failed = failed.advise("What the cluster held before is in %s.", undo.path)
		}
		return failed
	}

	result := restored{itoa(r.Revision), itoa(r.SavedRevision), undo.path, a.keepLateChanges(late, r.Revision)}
	if undo.path != "" && undo.ClusterID != header.GetClusterId() {
		a.notef("warning: the backup is of cluster %s, and has replaced the objects of cluster %s", header.GetClusterId(), undo.ClusterID)
	}
	return a.printLocal(result, func() {
		a.linef("revision %d of %s restored as revision %d", r.SavedRevision, header.SavedAt.AsTime().Format(time.RFC3339), r.Revision)
		a.linef("The cluster is paused. Compare the pods with what really runs, then run 'schedctl cluster resume'.")
		if undo.path != "" {
			a.linef("To go back: %s", a.undoCommand(undo.path))
		}
	})
}

// upload also reports whether a restore that failed may have happened.
func (a *app) upload(ctx context.Context, file backup.File) (r *v1.RestoreSnapshotResponse, unknown bool, err error) {
	r, err = send(ctx, a, func(c *client.Client, ctx context.Context, _ *v1.RestoreSnapshotRequest, _ ...grpc.CallOption) (*v1.RestoreSnapshotResponse, error) {
		defer a.progress("")
		r, err := c.RestoreFrom(ctx, file, file.Size(), func(done, total int) {
			if done < total {
				a.progress(transferred("sent", done, total))
			} else {
				a.progress("sent " + byteSize(total) + "; the cluster is checking and loading it")
			}
		})
		unknown = errors.Is(err, client.ErrOutcomeUnknown)
		return r, err
	}, nil, unlocated)
	return r, unknown, err
}
