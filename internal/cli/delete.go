package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/manifest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

var (
	deleteWording = wording{v1.Change_ACTION_DELETED: "deleted", v1.Change_ACTION_UNCHANGED: "already gone"}
	resetWording  = wording{
		v1.Change_ACTION_DELETED:   "reset: it cannot be deleted, and has its built-in rules again",
		v1.Change_ACTION_UNCHANGED: "unchanged: it cannot be deleted, and already has its built-in rules",
	}
)

func (a *app) deleteCommand() *cobra.Command {
	var (
		files []string
		force bool
		write writeFlags
	)
	cmd := &cobra.Command{
		Use:   "delete (KIND NAME... | -f FILE)",
		Short: "Delete nodes, pods, groups, profiles or namespaces",
		Long: `Delete nodes, pods, groups, profiles or namespaces.

A group takes its pods with it. A node's movable pods are placed again. A node
with other pods, or a profile in use, is refused unless those are deleted with
it. Deleting a namespace removes only its labels. Deleting the profile "default"
brings back the built-in one. Deleting what is already gone succeeds.

With -f, a group of another kind than the file's is refused: the file of a
Deployment does not delete the StatefulSet of that name.`,
		Example: `  # Retire two empty nodes
  schedctl delete nodes n7 n8

  # Undo an apply
  schedctl delete -f web.yaml`,
		ValidArgsFunction: a.completeKindAndNames,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(files) > 0 {
				if len(args) > 0 {
					return usagef("give a kind and names or -f FILE, not both").withHelp(cmd)
				}
				bundle, err := a.loadOverStored(cmd, files, manifest.Options{Deleting: true})
				if err != nil {
					return err
				}
				var guarded []*v1.Group
				if !force {
					guarded = bundle.Groups
				}
				changes, err := a.delete(cmd.Context(), namesIn(bundle), guarded, bundle.Locate, write)
				a.hintAtMissing(cmd.Context(), groupKind, slices.DeleteFunc(changes, func(c *v1.Change) bool { return c.Kind != "Group" }))
				return err
			}

			if force {
				return usagef("--force goes with -f: it deletes a group whose kind is not the file's").withHelp(cmd)
			}
			k, names, err := parseKind(cmd, args)
			if err != nil {
				return err
			}
			if len(names) == 0 {
				return usagef("give the names of the %s to delete", k.list()).withHelp(cmd)
			}
			changes, err := a.delete(cmd.Context(), a.named(k, names), nil, argumentLocator(k.list(), string(k), names), write)
			a.hintAtMissing(cmd.Context(), k, changes)
			return err
		},
	}
	a.addFilesFlag(cmd, &files)
	cmd.Flags().BoolVar(&force, "force", false, "with -f, delete a group even if it is of another kind than the file's")
	write.addTo(cmd)
	return cmd
}

func (a *app) named(k kind, names []string) *v1.DeleteRequest {
	switch k {
	case podKind:
		return &v1.DeleteRequest{Pods: a.podRefs(names)}
	case groupKind:
		request := &v1.DeleteRequest{}
		for _, name := range names {
			request.Groups = append(request.Groups, a.groupRef(name))
		}
		return request
	case nodeKind:
		return &v1.DeleteRequest{Nodes: names}
	case profileKind:
		return &v1.DeleteRequest{Profiles: names}
	}
	return &v1.DeleteRequest{Namespaces: names}
}

func (a *app) hintAtMissing(ctx context.Context, k kind, changes []*v1.Change) {
	var missing []string
	for _, c := range changes {
		if c.Action == v1.Change_ACTION_UNCHANGED && len(missing) < maxHints {
			missing = append(missing, a.podName(c.Namespace, c.Name))
		}
	}
	switch k {
	case podKind, groupKind:
		a.noteHints(ctx, k, missing...)
	case nodeKind:
		for _, name := range missing {
			a.warnIfNoNode(ctx, name, false)
		}
	case namespaceKind:
		for _, c := range changes[:min(len(changes), maxHints)] {
			a.noteIfInhabited(ctx, c.Name)
		}
	}
}

func namesIn(b *manifest.Bundle) *v1.DeleteRequest {
	all := &v1.DeleteRequest{Nodes: namesOf(b.Nodes), Profiles: namesOf(b.Profiles), Namespaces: namesOf(b.Namespaces)}
	for _, pod := range b.Pods {
		all.Pods = append(all.Pods, &v1.PodRef{Namespace: pod.Namespace, Name: pod.Name})
	}
	for _, group := range b.Groups {
		all.Groups = append(all.Groups, &v1.GroupRef{Namespace: group.Namespace, Name: group.Name})
	}
	return all
}

// delete deletes all, unless a stored group is of another kind than the one in guarded,
// which is nil or has one for each of all.Groups.
func (a *app) delete(ctx context.Context, all *v1.DeleteRequest, guarded []*v1.Group, where locator, write writeFlags) ([]*v1.Change, error) {
	guard := a.guardDeletion(all.Groups, guarded)
	pieces := split(slices.Concat(
		items(listPods, all.Pods),
		items(listGroups, all.Groups),
		nameItems(listNodes, all.Nodes),
		nameItems(listProfiles, all.Profiles),
		nameItems(listNamespaces, all.Namespaces),
	), engine.MaxObjects)
	if write.dryRun && len(pieces) > 1 && len(all.Pods)+len(all.Groups) > 0 && len(all.Nodes)+len(all.Profiles) > 0 {
		return nil, needsOneRequest("--dry-run", pieces)
	}

	joined := &v1.DeleteResponse{}
	err := bulkWrite[*v1.DeleteRequest, *v1.DeleteResponse]{
		pieces: pieces,
		where:  where,
		method: (*client.Client).Delete,
		before: func() error {
			_, err := guard.check(ctx, all.Groups, where)
			return err
		},
		again: func(request *v1.DeleteRequest, where locator, err error) (bool, error) {
			return guard.again(ctx, request.Groups, where, err)
		},
		request: func(n int, p piece) *v1.DeleteRequest {
			return &v1.DeleteRequest{
				RequestId:  write.id(n),
				Pods:       pick(all.Pods, p[listPods]),
				Groups:     pick(all.Groups, p[listGroups]),
				Nodes:      pick(all.Nodes, p[listNodes]),
				Profiles:   pick(all.Profiles, p[listProfiles]),
				Namespaces: pick(all.Namespaces, p[listNamespaces]),
				DryRun:     write.dryRun,
			}
		},
		answer: func(p piece, response *v1.DeleteResponse) {
			joined.Changes = append(joined.Changes, response.Changes...)
			joined.Removed = append(joined.Removed, response.Removed...)
			joined.Displaced = append(joined.Displaced, response.Displaced...)
			joined.Warnings = append(joined.Warnings, p.relocate(response.Warnings)...)
			joined.Revision = response.Revision
		},
	}.send(ctx, a)
	a.warn(joined.Warnings, where)
	for _, c := range joined.Changes {
		if err == nil && c.Kind == "Group" && c.Action == v1.Change_ACTION_DELETED && !write.dryRun {
			_, err = a.awaitGroup(ctx, c.Namespace, c.Name)
		}
	}
	if err != nil {
		a.noteLosses(nil, joined.Removed, joined.Displaced...)
		return nil, err
	}

	held := 0
	for _, g := range guard.stored {
		held += int(g.GetStatus().GetPlaced())
	}
	// What the groups held, less the pods that are named. With pods or nodes in the input,
	// some of those may have been others'.
	later := laterSteps{removed: held - len(joined.Removed) - len(all.Pods), atLeast: len(all.Pods)+len(all.Nodes) > 0, write: write}
	defer a.noteLater(later)
	return joined.Changes, a.print(joined, func() {
		for _, c := range joined.Changes {
			if c.Kind == "Profile" && c.Name == "default" {
				a.printChange(c, resetWording, write)
			} else {
				a.printChange(c, deleteWording, write)
			}
		}
		a.printDisplaced(joined.Displaced, write)
		a.printRemoved(joined.Removed, write)
		a.printLater(later)
	})
}
