package workload

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/internal/cli/bulk"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/manifest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// checkSelector refuses what does not go with -l, or without it.
func (c *deleteCommand) checkSelector(cmd *cobra.Command, k object.Kind, names []string) error {
	switch {
	case c.selector == "" && len(names) == 0:
		return exit.Usagef("give the names of the %s to delete, or a selector with -l", k.List()).WithHelp(cmd)
	case c.selector == "" && c.allNamespaces:
		return exit.Usagef("-A goes with -l; name a pod or group in another namespace as NAMESPACE/NAME")
	case c.selector == "":
	case len(names) > 0:
		return exit.Usagef("give names or -l, not both").WithHelp(cmd)
	case k == object.Profile:
		return exit.Usagef("profiles have no labels for -l to match")
	case c.write.RequestID != "":
		return exit.Usagef("--request-id does not go with -l, since a repeat would select other objects")
	}
	return nil
}

// deleteSelected lists what matches, and deletes that on the condition that it still does.
func (c *deleteCommand) deleteSelected(ctx context.Context, k object.Kind) error {
	q := lookup.Query{Kind: k, Selector: c.selector, AllNamespaces: c.allNamespaces}
	found, err := lookup.List(ctx, c.conn, q)
	if err != nil {
		return err
	}
	if len(found.Objects) == 0 {
		lookup.NoteNoMatch(ctx, c.conn, q)
		revision := found.Response.(interface{ GetRevision() uint64 }).GetRevision()
		return c.out.Print(&v1.DeleteResponse{Revision: revision}, func() {})
	}

	request := c.named(k, object.Map(found.Objects, func(o object.Object) string {
		if namespaced, ok := o.(object.Namespaced); ok {
			return c.out.Name(namespaced)
		}
		return o.GetName()
	}))
	request.IfMatching = c.selector
	changes, err := c.delete(ctx, request, bulk.NewGuard(c.stored, &manifest.Bundle{}, true), locate.None)
	if exit.RefusedFor(err, v1.ErrorReason_ERROR_REASON_STALE_REVISION) {
		return exit.From(err).Advise("Somebody changed it just now. Run the command again to delete what still matches.")
	}
	if k == object.Namespace {
		c.hintAtMissing(ctx, k, changes)
	}
	return err
}
