package cli

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/internal/backup"
	"github.com/schedd-project/schedd/internal/backup/inventory"
	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/prose"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// namesInARow is how many of a sample's names a table shows.
const namesInARow = 4

func (a *app) inspectCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "inspect FILE",
		Short: "Check a backup, and show what it holds",
		Long: `Check every record of a backup, and show where it is from and what it holds.

It needs no daemon. To compare the backup with a cluster, use
'schedctl snapshot restore --dry-run'.`,
		Example:           "  schedctl snapshot inspect monday.backup",
		Args:              oneFile,
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
		RunE: func(_ *cobra.Command, args []string) error {
			var contents inventory.Contents
			file, _, done, err := openBackup(args[0])
			if err == nil {
				defer done()
				contents, err = inventory.Inspect(file)
			}
			if err != nil {
				return usagef("%s: %v", args[0], document.WithoutPath(err))
			}
			return a.printLocal(contents, func() { a.printContents(contents) })
		},
	}
}

func (a *app) printContents(c inventory.Contents) {
	a.linef("%s", describeBackup(c.Origin))
	a.linef("It is from schedd %s, at feature level %d.", c.Version, c.FeatureLevel)
	a.linef("")
	t := newTable("KIND", "COUNT", "NAMES")
	for _, held := range c.Kinds {
		count := itoa(held.Count)
		if held.Kind == inventory.Pod && c.PendingPods > 0 {
			count += fmt.Sprintf(" (%d pending)", c.PendingPods)
		}
		t.add(string(held.Kind), count, prose.ListSome(held.Names, namesInARow))
	}
	a.printTable(t)
}

func describeBackup(o inventory.Origin) string {
	return fmt.Sprintf("The backup has revision %d of cluster %s, saved at %s.", o.Revision, o.ClusterID, o.SavedAt.Format(time.RFC3339))
}

// A restorePreview is the result of a dry run.
type restorePreview struct {
	Backup       inventory.Origin       `json:"backup" yaml:"backup"`
	Cluster      inventory.Origin       `json:"cluster" yaml:"cluster"`
	OtherCluster bool                   `json:"otherCluster" yaml:"otherCluster"`
	Kinds        []inventory.Difference `json:"kinds" yaml:"kinds"`
}

// previewRestore compares with a backup of the cluster, which unlike a list is all of
// one revision and has everything that is stored.
func (a *app) previewRestore(ctx context.Context, path string, file backup.File) error {
	index, err := inventory.NewIndex(file)
	if err != nil {
		return usagef("%s: %v", path, document.WithoutPath(err))
	}
	present, err := createNameless()
	if err != nil {
		return failf(exitFailed, "cannot keep a copy of the cluster to compare with: %v", err).advise("Name a directory with room for one in $TMPDIR.")
	}
	defer present.Close()
	saved, err := a.download(ctx, present, &v1.SaveSnapshotRequest{})
	if err != nil {
		return err
	}
	p := restorePreview{Backup: index.Origin}
	if p.Cluster, p.Kinds, err = index.Compare(io.NewSectionReader(present, 0, int64(saved.TotalBytes))); err != nil {
		return fmt.Errorf("cannot read what the cluster holds: %w", err)
	}
	if p.Backup.FeatureLevel > p.Cluster.FeatureLevel {
		return usagef("%s needs feature level %d, and the cluster is at %d", path, p.Backup.FeatureLevel, p.Cluster.FeatureLevel).
			advise("Upgrade every member to schedd %s or later first.", p.Backup.Version)
	}
	p.OtherCluster = p.Backup.ClusterID != p.Cluster.ClusterID
	return a.printLocal(p, func() { a.printPreview(p) })
}

func (a *app) printPreview(p restorePreview) {
	a.linef("%s", describeBackup(p.Backup))
	if p.OtherCluster {
		a.linef("This is another cluster, %s, at revision %d.", p.Cluster.ClusterID, p.Cluster.Revision)
	} else {
		a.linef("This is that cluster, at revision %d.", p.Cluster.Revision)
	}
	a.linef("")
	t := newTable("KIND", "WOULD BE", "COUNT", "NAMES")
	var unchanged int
	for _, d := range p.Kinds {
		row := func(fate string, s inventory.Sample) {
			if s.Count > 0 {
				t.add(string(d.Kind), fate, itoa(s.Count), prose.ListSome(s.Names, namesInARow))
			}
		}
		row("added", d.Added)
		row("changed", d.Changed)
		row("removed", d.Removed)
		unchanged += d.Unchanged
	}
	if len(*t) == 1 {
		a.linef("No object would change, and the cluster would be paused (dry run).")
		return
	}
	a.printTable(t)
	a.linef("")
	a.linef("%s would not change, and the cluster would be paused (dry run).", counted(unchanged, "object"))
}
