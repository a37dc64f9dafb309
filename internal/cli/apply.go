package cli

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/engine"
	"github.com/schedd-project/schedd/internal/manifest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func (a *app) applyCommand() *cobra.Command {
	var (
		files []string
		write writeFlags
	)
	cmd := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Create or update the objects in manifests, and place the pods",
		Long: `Create or update the objects in manifests, and place the pods.

Manifests are native or Kubernetes, YAML or JSON, in any order. All of the input
is checked first, so a typo applies nothing. A pod that fits nowhere waits, and
is placed as soon as there is room; the exit status is then 3.`,
		Example: `  # Register nodes and place pods
  schedctl apply -f nodes.yaml -f web.yaml

  # See where the pods in a directory would go
  schedctl apply -f manifests/ --dry-run

  # Copy a Kubernetes cluster's nodes and running pods
  kubectl get nodes,pods -A -o yaml | schedctl apply -f -`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			bundle, err := a.load(cmd, files)
			if err != nil {
				return err
			}
			return a.apply(cmd.Context(), bundle, bundle.Locate, write)
		},
	}
	addFilesFlag(cmd, &files)
	write.addTo(cmd)
	return cmd
}

func (a *app) apply(ctx context.Context, b *manifest.Bundle, where locator, write writeFlags) error {
	pieces := applyPieces(b)
	if write.dryRun && len(pieces) > 1 && len(b.Pods) > 0 {
		return needsOneRequest("--dry-run", pieces)
	}

	joined := &v1.ApplyResponse{Pods: make([]*v1.Pod, len(b.Pods))}
	err := bulkWrite[*v1.ApplyRequest, *v1.ApplyResponse]{
		pieces: pieces,
		where:  where,
		method: (*client.Client).Apply,
		request: func(n int, p piece) *v1.ApplyRequest {
			request := applyRequest(b, p)
			request.RequestId, request.DryRun = write.id(n), write.dryRun
			return request
		},
		answer: func(p piece, response *v1.ApplyResponse) {
			for i, pod := range response.Pods {
				joined.Pods[p[listPods][i]] = pod
			}
			joined.Changes = append(joined.Changes, response.Changes...)
			joined.Warnings = append(joined.Warnings, p.relocate(response.Warnings)...)
			joined.Revision = response.Revision
		},
	}.send(ctx, a)
	a.warn(joined.Warnings, where)
	if err != nil {
		return err
	}

	err = a.print(joined, func() {
		a.printChanges(joined.Changes, applyWording, write)
		a.printPlacements(joined.Pods, write, false)
	})
	return cmp.Or(err, a.checkPlaced(joined.Pods))
}

// applyPieces splits a bundle so that nothing is sent before what it depends on.
func applyPieces(b *manifest.Bundle) []piece {
	return split(slices.Concat(
		items(listNamespaces, b.Namespaces),
		items(listProfiles, b.Profiles),
		items(listNodes, b.Nodes),
		items(listGroups, b.Groups),
		inPlacingOrder(b.Pods),
	), engine.MaxObjects)
}

func applyRequest(b *manifest.Bundle, p piece) *v1.ApplyRequest {
	return &v1.ApplyRequest{
		Namespaces: pick(b.Namespaces, p[listNamespaces]),
		Profiles:   pick(b.Profiles, p[listProfiles]),
		Nodes:      pick(b.Nodes, p[listNodes]),
		Groups:     pick(b.Groups, p[listGroups]),
		Pods:       pick(b.Pods, p[listPods]),
	}
}

// inPlacingOrder orders pods as the server does within one request, so that
// splitting the input does not change who gets the room.
func inPlacingOrder(pods []*v1.Pod) []item {
	ordered := items(listPods, pods)
	slices.SortStableFunc(ordered, func(x, y item) int {
		p, q := pods[x.index], pods[y.index]
		return cmp.Or(
			trueFirst(p.Adopt, q.Adopt),
			cmp.Compare(q.GetSpec().GetPriority(), p.GetSpec().GetPriority()),
			trueFirst(p.Node != "", q.Node != ""),
		)
	})
	return ordered
}

func trueFirst(x, y bool) int {
	switch {
	case x == y:
		return 0
	case x:
		return -1
	}
	return 1
}
