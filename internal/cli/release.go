package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

type releaseOptions struct {
	selector      string
	allNamespaces bool
	uid           string
	write         writeFlags
}

func (a *app) releaseCommand() *cobra.Command {
	var o releaseOptions
	cmd := &cobra.Command{
		Use:   "release (NAME... | -l SELECTOR)",
		Short: "Free the places of pods",
		Long: `Free the places of pods, or take pending pods out of the queue.

Pods that wait for the room are placed at once. Releasing a pod that is already
gone succeeds. A group replaces its released pods, so scale or delete it instead.`,
		Example: `  # Two builds have finished
  schedctl release build-17 build-18

  # See what a selector would release, in every namespace
  schedctl release -l job=build -A --dry-run

  # Only the pod that was placed earlier, not a later one with its name
  schedctl release db --uid "$uid"`,
		ValidArgsFunction: a.completeNames(podKind),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) == 0 && o.selector == "":
				return usagef("give the names of pods, or a selector with -l").withHelp(cmd)
			case len(args) > 0 && o.selector != "":
				return usagef("give names or -l, not both").withHelp(cmd)
			case len(args) > 0 && o.allNamespaces:
				return usagef("-A goes with -l; name a pod in another namespace as NAMESPACE/NAME")
			case len(args) != 1 && o.uid != "":
				return usagef("--uid goes with the name of one pod")
			}
			return a.release(cmd.Context(), args, &o)
		},
	}
	addSelectorFlag(cmd, &o.selector, "release the pods that match this `selector`")
	cmd.Flags().BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "look for -l in every namespace")
	cmd.Flags().StringVar(&o.uid, "uid", "", "fail unless the pod has this `uid` or is gone")
	o.write.addTo(cmd)
	refuseBlank(cmd.Flags(), "selector", "uid")
	refuseRepeats(cmd.Flags(), "uid")
	return cmd
}

func (a *app) release(ctx context.Context, names []string, o *releaseOptions) error {
	request := &v1.ReleaseRequest{Pods: a.podRefs(names), DryRun: o.write.dryRun}
	if o.selector != "" {
		request.Selector, request.AllNamespaces = o.selector, o.allNamespaces
		if !o.allNamespaces {
			request.Namespace = a.namespace
		}
	} else {
		request.Pods[0].Uid = o.uid
	}
	where := argumentLocator(listPods, "pod", names)

	joined := &v1.ReleaseResponse{}
	for n := 0; ; n++ {
		request.RequestId = o.write.id(n)
		response, err := call(ctx, a, (*client.Client).Release, request, where)
		if err != nil && n > 0 {
			return asFailure(err).advise("Earlier requests released %s. Run the command again for the rest.", counted(len(joined.Released), "pod"))
		}
		if err != nil {
			return err
		}
		joined.Released = append(joined.Released, response.Released...)
		joined.Revision, joined.More = response.Revision, response.More
		// A dry run releases nothing, so asking again would list the same pods.
		if !response.More || o.write.dryRun {
			break
		}
		a.notef("released %s so far", counted(len(joined.Released), "pod"))
	}

	if joined.More {
		// The rest of a dry run is whatever else matches.
		matching, err := a.listPods(ctx, query{selector: o.selector, allNamespaces: o.allNamespaces})
		if err != nil {
			return err
		}
		joined.Released, joined.More = make([]*v1.PodRef, len(matching.Pods)), false
		for i, pod := range matching.Pods {
			joined.Released[i] = refTo(pod)
		}
	}
	if err := a.print(joined, func() { a.printReleased(request, joined.Released, o.write) }); err != nil {
		return err
	}
	if len(joined.Released) < len(names) && o.uid == "" {
		released := map[string]bool{}
		for _, ref := range joined.Released {
			released[a.podName(ref.Namespace, ref.Name)] = true
		}
		a.noteHints(ctx, podKind, slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			ref := a.podRef(name)
			return released[a.podName(ref.Namespace, ref.Name)]
		})...)
	}
	return nil
}

func (a *app) printReleased(request *v1.ReleaseRequest, released []*v1.PodRef, write writeFlags) {
	told := map[string]bool{}
	tell := func(refs []*v1.PodRef, outcome string) {
		for _, ref := range refs {
			if name := a.podName(ref.Namespace, ref.Name); !told[name] {
				told[name] = true
				a.linef("pod %s %s%s", name, outcome, write.suffix())
			}
		}
	}
	tell(released, "released")
	tell(request.Pods, "already gone")
	if len(told) == 0 {
		a.notef("No pods match %s%s.", request.Selector, a.scope(request.AllNamespaces))
	}
}

// scope ends a sentence about pods that were not found.
func (a *app) scope(allNamespaces bool) string {
	if allNamespaces {
		return ""
	}
	return fmt.Sprintf(" in namespace %s", a.currentNamespace())
}
