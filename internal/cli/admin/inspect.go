package admin

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/internal/backup"
	"github.com/schedd-project/schedd/internal/backup/inventory"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/prose"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// namesInARow is how many of a sample's names a table shows.
const namesInARow = 4

func newInspect(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:   "inspect FILE",
		Short: "Check a backup, and show what it holds",
		Long: `Check every record of a backup, and show where it is from and what it holds.

It needs no daemon. To compare the backup with a cluster, use
'schedctl snapshot restore --dry-run'.`,
		Example:           "  schedctl snapshot inspect monday.backup",
		Args:              oneFile,
		ValidArgsFunction: flags.FileNames,
		RunE: func(_ *cobra.Command, args []string) error {
			var contents inventory.Contents
			file, _, done, err := openBackup(args[0])
			if err == nil {
				defer done()
				contents, err = inventory.Inspect(file)
			}
			if err != nil {
				return exit.Usagef("%s: %v", args[0], document.WithoutPath(err))
			}
			return out.PrintValue(contents, func() { printContents(out, contents) })
		},
	}
}

func printContents(out *output.Printer, c inventory.Contents) {
	out.Linef("%s", describeBackup(c.Origin))
	out.Linef("It is from schedd %s, at feature level %d.", c.Version, c.FeatureLevel)
	out.Linef("")
	t := output.NewTable("KIND", "COUNT", "NAMES")
	for _, objects := range c.Kinds {
		count := fmt.Sprint(objects.Count)
		if objects.Kind == inventory.Pod && c.PendingPods > 0 {
			count += fmt.Sprintf(" (%d pending)", c.PendingPods)
		}
		t.Add(string(objects.Kind), count, prose.ListSome(objects.Names, namesInARow))
	}
	out.PrintTable(t)
}

func describeBackup(o inventory.Origin) string {
	return fmt.Sprintf("The backup has revision %d of cluster %s, saved at %s.", o.Revision, o.ClusterID, o.SaveTime.Format(time.RFC3339))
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
func (c *restoreCommand) previewRestore(ctx context.Context, path string, file backup.File) error {
	index, err := inventory.NewIndex(file)
	if err != nil {
		return exit.Usagef("%s: %v", path, document.WithoutPath(err))
	}
	present, err := createNameless()
	if err != nil {
		return exit.Failf("cannot keep a copy of the cluster to compare with: %v", err).Advise("Name a directory with room for one in $TMPDIR.")
	}
	defer present.Close()
	saved, err := download(ctx, c.conn, present, &v1.SaveSnapshotRequest{})
	if err != nil {
		return err
	}
	p := restorePreview{Backup: index.Origin}
	if p.Cluster, p.Kinds, err = index.Compare(io.NewSectionReader(present, 0, int64(saved.TotalBytes))); err != nil {
		return fmt.Errorf("cannot read what the cluster holds: %w", err)
	}
	if p.Backup.FeatureLevel > p.Cluster.FeatureLevel {
		return exit.Usagef("%s needs feature level %d, and the cluster is at %d", path, p.Backup.FeatureLevel, p.Cluster.FeatureLevel).
			Advise("Upgrade every member to schedd %s or later first.", p.Backup.Version)
	}
	p.OtherCluster = p.Backup.ClusterID != p.Cluster.ClusterID
	return c.out.PrintValue(p, func() { printPreview(c.out, p) })
}

func printPreview(out *output.Printer, p restorePreview) {
	out.Linef("%s", describeBackup(p.Backup))
	if p.OtherCluster {
		out.Linef("This is another cluster, %s, at revision %d.", p.Cluster.ClusterID, p.Cluster.Revision)
	} else {
		out.Linef("This is that cluster, at revision %d.", p.Cluster.Revision)
	}
	out.Linef("")
	t := output.NewTable("KIND", "WOULD BE", "COUNT", "NAMES")
	var unchanged int
	for _, d := range p.Kinds {
		row := func(fate string, s inventory.Sample) {
			if s.Count > 0 {
				t.Add(string(d.Kind), fate, fmt.Sprint(s.Count), prose.ListSome(s.Names, namesInARow))
			}
		}
		row("added", d.Added)
		row("changed", d.Changed)
		row("removed", d.Removed)
		unchanged += d.Unchanged
	}
	if len(*t) == 1 {
		out.Linef("No object would change, and the cluster would be paused (dry run).")
		return
	}
	out.PrintTable(t)
	out.Linef("")
	out.Linef("%s would not change, and the cluster would be paused (dry run).", output.Count(unchanged, "object"))
}
