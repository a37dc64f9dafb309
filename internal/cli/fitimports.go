package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/manifest"
	"github.com/schedd-project/schedd/internal/manifest/fleet"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// What an imported workload means can depend on the groups that are stored. Its name and
// its pods are settled as it is read, and its group's fields just before each write.

// loadOverStored is load for a command that changes the cluster.
func (a *app) loadOverStored(cmd *cobra.Command, files []string, o manifest.Options) (*manifest.Bundle, error) {
	if len(files) == 0 {
		return a.load(cmd, files)
	}
	return a.readOverStored(cmd.Context(), files, o, false)
}

func (a *app) readOverStored(ctx context.Context, files []string, o manifest.Options, stale bool) (*manifest.Bundle, error) {
	var failed error
	o.Instances = a.instances
	o.Stored = func(outlines []*v1.Group) []*v1.Group {
		var stored map[nameKey]*v1.Group
		stored, failed = a.storedGroups(ctx, outlines, stale)
		found := make([]*v1.Group, len(outlines))
		for i, g := range outlines {
			if old := stored[keyOf(g.Namespace, g.Name)]; !old.GetStatus().GetDeleting() && !ofOtherKind(old, g) {
				found[i] = old
			}
		}
		return found
	}
	b, err := a.read(files, o)
	if err == nil && failed != nil {
		// A fault in the input comes first: it needs no daemon, and may be the cause.
		return nil, cmp.Or(checkBundle(b), failed)
	}
	return b, err
}

// fitToStored edits those of groups, which are in b, whose meaning depends on what is there.
func (a *app) fitToStored(ctx context.Context, b *manifest.Bundle, groups []*v1.Group, stored map[nameKey]*v1.Group, stale bool) error {
	var namespaces []string
	for _, g := range groups {
		old := stored[keyOf(g.Namespace, g.Name)]
		if intent, imported := b.Intents[g]; imported && !ofOtherKind(old, g) {
			if !intent.Fits(old) {
				return failf(exitFailed, "group %s was scaled in the meantime", a.podName(g.Namespace, g.Name)).
					advise("Run the command again, to tie the pods that it now has to their claims.")
			}
			intent.Over(g, old)
		}
		if fleet.Replaces(g) {
			namespaces = append(namespaces, keyOf(g.Namespace, g.Name).namespace)
		}
	}
	var neighbours []*v1.Group
	for _, namespace := range distinct(namespaces) {
		r, err := send(ctx, a, paged((*client.Client).AllGroups), &v1.ListGroupsRequest{Namespace: namespace, Stale: stale}, unlocated)
		if err != nil {
			return err
		}
		neighbours = append(neighbours, r.Groups...)
	}
	fleet.Outrank(groups, neighbours)
	return nil
}
