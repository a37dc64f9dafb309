package workload

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/await"
	"github.com/schedd-project/schedd/internal/cli/bulk"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/hint"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/render"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/manifest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

var (
	deleteWording = render.Wording{v1.Change_ACTION_DELETED: "deleted", v1.Change_ACTION_UNCHANGED: "already gone"}
	resetWording  = render.Wording{
		v1.Change_ACTION_DELETED:   "reset: it cannot be deleted, and has its built-in rules again",
		v1.Change_ACTION_UNCHANGED: "unchanged: it cannot be deleted, and already has its built-in rules",
	}
)

type deleteCommand struct {
	conn *session.Session
	out  *output.Printer

	input  *bulk.Input
	stored *bulk.Stored
	write  flags.Write

	selector             string
	force, allNamespaces bool
}

func newDelete(conn *session.Session) *cobra.Command {
	c := &deleteCommand{conn: conn, out: conn.Out, stored: bulk.NewStored(conn, false)}
	cmd := &cobra.Command{
		Use:   "delete (KIND NAME... | KIND -l SELECTOR | -f FILE)",
		Short: "Delete nodes, pods, groups, profiles or namespaces",
		Long: `Delete nodes, pods, groups, profiles or namespaces.

A group takes its pods with it. A node's movable pods are placed again. A node
with other pods, or a profile in use, is refused unless those are deleted with
it. Deleting a namespace removes its labels, quota, weight and maxPriority, and
leaves its pods. Deleting the profile "default" brings back the built-in one.
Deleting what is already gone succeeds, and so does -l if nothing matches.
With -l it fails if an object stops matching between the list and the deletion,
and it takes no --request-id.

With -f, a group of another kind than the file's is refused: the file of a
Deployment does not delete the StatefulSet of that name.`,
		Example: `  # Retire two empty nodes
  schedctl delete nodes n7 n8

  # See which groups a selector would delete, in every namespace
  schedctl delete groups -l env=preview -A --dry-run

  # Undo an apply
  schedctl delete -f web.yaml`,
		ValidArgsFunction: lookup.CompleteKindAndNames(conn, object.Lists),
		RunE:              c.run,
	}
	c.input = bulk.AddFileFlags(cmd, conn)
	cmd.Flags().BoolVar(&c.force, "force", false, "with -f, delete a group even if it is of another kind than the file's")
	flags.AddSelector(cmd, &c.selector, "delete the objects of the kind that match this `selector`")
	flags.RefuseBlank(cmd.Flags(), "selector")
	cmd.Flags().BoolVarP(&c.allNamespaces, "all-namespaces", "A", false, "look for -l in every namespace")
	c.write.AddTo(cmd)
	return cmd
}

func (c *deleteCommand) run(cmd *cobra.Command, args []string) error {
	if len(c.input.Files) > 0 {
		if len(args) > 0 {
			return exit.Usagef("give a kind and names or -f FILE, not both").WithHelp(cmd)
		}
		if c.selector != "" || c.allNamespaces {
			return exit.Usagef("-l and -A do not go with -f, which deletes all that the input names").WithHelp(cmd)
		}
		b, err := c.input.LoadOver(cmd.Context(), c.stored, manifest.Options{Deleting: true})
		if err != nil {
			return err
		}
		changes, err := c.deleteBundle(cmd.Context(), b, b.Locate)
		c.hintAtMissing(cmd.Context(), object.Group, slices.DeleteFunc(changes, func(c *v1.Change) bool { return c.Kind != "Group" }))
		return err
	}

	if c.force {
		return exit.Usagef("--force goes with -f: it deletes a group whose kind is not the file's").WithHelp(cmd)
	}
	k, names, err := flags.ParseKind(cmd, args, object.Lists)
	if err != nil {
		return err
	}
	if err := c.checkSelector(cmd, k, names); err != nil {
		return err
	}
	if c.selector != "" {
		return c.deleteSelected(cmd.Context(), k)
	}
	unguarded := bulk.NewGuard(c.stored, &manifest.Bundle{}, true) // names alone give no kind to compare
	changes, err := c.delete(cmd.Context(), c.named(k, names), unguarded, locate.Arguments(k.List(), string(k), names))
	c.hintAtMissing(cmd.Context(), k, changes)
	return err
}

func (c *deleteCommand) named(k object.Kind, names []string) *v1.DeleteRequest {
	switch k {
	case object.Pod:
		return &v1.DeleteRequest{Pods: object.Map(names, c.conn.Scope.PodRef)}
	case object.Group:
		return &v1.DeleteRequest{Groups: object.Map(names, c.conn.Scope.GroupRef)}
	case object.Node:
		return &v1.DeleteRequest{Nodes: names}
	case object.Profile:
		return &v1.DeleteRequest{Profiles: names}
	}
	return &v1.DeleteRequest{Namespaces: names}
}

func (c *deleteCommand) hintAtMissing(ctx context.Context, k object.Kind, changes []*v1.Change) {
	var missing []string
	for _, change := range changes {
		if change.Action == v1.Change_ACTION_UNCHANGED && len(missing) < hint.MaxNames {
			missing = append(missing, c.out.Name(change))
		}
	}
	switch k {
	case object.Pod, object.Group:
		hint.Note(ctx, c.conn, k, missing...)
	case object.Node:
		for _, name := range missing {
			hint.WarnIfNoNode(ctx, c.conn, name, false)
		}
	case object.Namespace:
		for _, change := range changes[:min(len(changes), hint.MaxNames)] {
			hint.NoteIfNotEmpty(ctx, c.conn, change.Name)
		}
	}
}

func (c *deleteCommand) deleteBundle(ctx context.Context, b *manifest.Bundle, where locate.Locator) ([]*v1.Change, error) {
	guard := bulk.NewGuard(c.stored, b, c.force)
	all := &v1.DeleteRequest{Nodes: object.Names(b.Nodes), Profiles: object.Names(b.Profiles), Namespaces: object.Names(b.Namespaces)}
	for _, pod := range b.Pods {
		all.Pods = append(all.Pods, &v1.PodRef{Namespace: pod.Namespace, Name: pod.Name})
	}
	all.Groups = object.Map(b.Groups, guard.Ref)
	return c.delete(ctx, all, guard, where)
}

func (c *deleteCommand) delete(ctx context.Context, all *v1.DeleteRequest, guard *bulk.Guard, where locate.Locator) ([]*v1.Change, error) {
	pieces := bulk.Split(slices.Concat(
		bulk.Items(object.Pods, all.Pods),
		bulk.Items(object.Groups, all.Groups),
		bulk.NameItems(object.Nodes, all.Nodes),
		bulk.NameItems(object.Profiles, all.Profiles),
		bulk.NameItems(object.Namespaces, all.Namespaces),
	), engine.MaxObjects)
	if c.write.DryRun && len(pieces) > 1 && len(all.Pods)+len(all.Groups) > 0 && len(all.Nodes)+len(all.Profiles) > 0 {
		return nil, bulk.NeedsOneRequest("--dry-run", pieces)
	}

	joined := &v1.DeleteResponse{}
	err := bulk.Write[*v1.DeleteRequest, *v1.DeleteResponse]{
		Pieces: pieces,
		Where:  where,
		Method: (*client.Client).Delete,
		Before: func() error {
			_, err := guard.CheckDelete(ctx, all.Groups, where)
			return err
		},
		Again: func(request *v1.DeleteRequest, where locate.Locator, err error) (changed bool, _ error) {
			if exit.RefusedFor(err, v1.ErrorReason_ERROR_REASON_STALE_REVISION) {
				return guard.CheckDelete(ctx, request.Groups, where)
			}
			if exit.RefusedFor(err, v1.ErrorReason_ERROR_REASON_NOT_SUPPORTED) { // an older daemon takes no conditions
				for _, ref := range request.Groups {
					changed, ref.Revision = changed || ref.Revision != 0, 0
				}
			}
			return changed, nil
		},
		Request: func(n int, p bulk.Piece) *v1.DeleteRequest {
			return &v1.DeleteRequest{
				RequestId:  c.write.ID(n),
				Pods:       bulk.Pick(all.Pods, p[object.Pods]),
				Groups:     bulk.Pick(all.Groups, p[object.Groups]),
				Nodes:      bulk.Pick(all.Nodes, p[object.Nodes]),
				Profiles:   bulk.Pick(all.Profiles, p[object.Profiles]),
				Namespaces: bulk.Pick(all.Namespaces, p[object.Namespaces]),
				DryRun:     c.write.DryRun,
				IfMatching: all.IfMatching,
			}
		},
		Joined: joined,
	}.Send(ctx, c.conn)
	render.Warnings(c.out, joined.Warnings, where)
	if err == nil && !c.write.DryRun {
		err = await.Deleted(ctx, c.conn, joined.Changes)
	}
	if err != nil {
		render.NoteSideEffects(c.out, nil, joined.Displaced, joined.Removed)
		return nil, err
	}

	placed, seen := 0, map[object.Key]bool{}
	for _, ref := range all.Groups {
		if key := object.KeyOf(ref); !seen[key] {
			placed, seen[key] = placed+int(c.stored.Of(ref).GetStatus().GetPlaced()), true
		}
	}
	// The pods that the groups had, less those that are named. With pods or nodes in the input,
	// some of those may have been others'.
	later := render.LaterSteps{Removed: placed - len(joined.Removed) - len(all.Pods), AtLeast: len(all.Pods)+len(all.Nodes) > 0}
	show := render.Changes{Out: c.out, DryRun: c.write.DryRun}
	defer show.NoteLater(later)
	return joined.Changes, c.out.Print(joined, func() {
		for _, change := range joined.Changes {
			if change.Kind == "Profile" && change.Name == "default" {
				show.Objects(resetWording, change)
			} else {
				show.Objects(deleteWording, change)
			}
		}
		show.SideEffects(nil, joined.Displaced, joined.Removed)
		show.Later(later)
	})
}
