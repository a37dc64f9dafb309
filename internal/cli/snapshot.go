package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/backup"
	"github.com/schedd-project/schedd/internal/manifest/document"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// transferTimeout replaces the default of --timeout, which suits small requests.
const transferTimeout = 10 * time.Minute

func (a *app) snapshotCommand() *cobra.Command {
	cmd := commandGroup("snapshot", "Back the cluster up, and restore it")
	cmd.Example = `  schedctl snapshot save monday.backup
  schedctl snapshot restore monday.backup`
	cmd.AddCommand(a.saveCommand(), a.restoreCommand())
	return cmd
}

func (a *app) saveCommand() *cobra.Command {
	request := &v1.SaveSnapshotRequest{}
	cmd := &cobra.Command{
		Use:   "save FILE",
		Short: "Write a backup of every object",
		Long: `Write a backup of every object, with all writes acknowledged before it began.

An older backup at FILE is replaced only once the new one is whole and on disk.
Any other file is refused, unless it is empty. The cluster keeps working
meanwhile. --timeout defaults to 10m.`,
		Example: `  schedctl snapshot save monday.backup

  # From one member, when the cluster has no leader
  schedctl -s 10.0.0.1:7070 snapshot save --stale last.backup`,
		Args:              oneFile,
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
		RunE: func(cmd *cobra.Command, args []string) error {
			path := args[0]
			if err := checkDestination(path); err != nil {
				return usagef("cannot save to %s: %v", path, document.WithoutPath(err))
			}
			// An interrupt must not leave the unfinished file behind.
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			file, err := createBeside(path)
			if err != nil {
				return usagef("cannot save to %s: %v", path, document.WithoutPath(err))
			}
			defer os.Remove(file.Name()) // gone already, if all went well
			defer file.Close()
			a.allowForTransfer(cmd)
			saved, err := send(ctx, a, func(c *client.Client, ctx context.Context, r *v1.SaveSnapshotRequest, _ ...grpc.CallOption) (*v1.SaveSnapshotResponse, error) {
				a.progress("waiting for the backup")
				defer a.progress("")
				return c.BackupTo(ctx, file, r, func(done, total int) { a.progress(transferred("received", done, total)) })
			}, request, unlocated)
			if err != nil {
				return err
			}
			if err := replaceWith(file, path); err != nil {
				return fmt.Errorf("cannot save to %s: %w", path, document.WithoutPath(err))
			}
			size := byteSize(int(saved.TotalBytes))
			return a.print(saved, func() { a.linef("revision %d saved to %s (%s)", saved.Revision, path, size) })
		},
	}
	addStaleFlag(cmd, &request.Stale)
	return cmd
}

func (a *app) restoreCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "restore FILE",
		Short: "Replace every object with those of a backup",
		Long: `Replace every object with those of a backup, from this cluster or another.

Whatever has happened since the backup is lost. The whole file is checked before
anything changes. The members stay as they are, revisions go on from a higher
number, and the cluster is paused until 'schedctl cluster resume'.
--timeout defaults to 10m.`,
		Example:           "  schedctl snapshot restore monday.backup",
		Args:              oneFile,
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
		RunE: func(cmd *cobra.Command, args []string) error {
			path := args[0]
			file, header, done, err := openBackup(path)
			if err != nil {
				return usagef("%s: %v", path, document.WithoutPath(err))
			}
			defer done()
			a.allowForTransfer(cmd)
			r, err := a.restore(cmd.Context(), file)
			if err != nil {
				return err
			}
			return a.print(r, func() {
				a.linef("revision %d of %s restored as revision %d", r.SavedRevision, header.SavedAt.AsTime().Format(time.RFC3339), r.Revision)
				a.linef("The cluster is paused. Compare the pods with what really runs, then run 'schedctl cluster resume'.")
			})
		},
	}
}

func (a *app) restore(ctx context.Context, file backup.File) (*v1.RestoreSnapshotResponse, error) {
	unknown := false
	r, err := send(ctx, a, func(c *client.Client, ctx context.Context, _ *v1.RestoreSnapshotRequest, _ ...grpc.CallOption) (*v1.RestoreSnapshotResponse, error) {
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
	if unknown {
		asFailure(err).advice = []string{"If it happened, 'schedctl cluster status' shows a pause and a far higher revision. If not, run it again."}
	}
	return r, err
}

func oneFile(cmd *cobra.Command, args []string) error {
	if len(args) != 1 || args[0] == "" || args[0] == "-" {
		return usagef("give the name of one file").withHelp(cmd)
	}
	return nil
}

func (a *app) allowForTransfer(cmd *cobra.Command) {
	if !cmd.Flags().Changed("timeout") {
		a.timeout = transferTimeout
	}
}

func transferred(verb string, done, total int) string {
	return fmt.Sprintf("%s %s of %s", verb, byteSize(done), byteSize(total))
}

func byteSize(n int) string {
	switch {
	case n < 1<<10:
		return counted(n, "byte")
	case n < 1<<20:
		return fmt.Sprintf("%.1f KiB", float64(n)/(1<<10))
	}
	return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20))
}
