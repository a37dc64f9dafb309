package workload

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/hint"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/render"
	"github.com/schedd-project/schedd/internal/cli/session"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

type releaseCommand struct {
	conn *session.Session
	out  *output.Printer

	selector, uid          string
	allNamespaces, stopped bool
	write                  flags.Write
}

func newRelease(conn *session.Session) *cobra.Command {
	c := &releaseCommand{conn: conn, out: conn.Out}
	cmd := &cobra.Command{
		Use:   "release (NAME... | -l SELECTOR)",
		Short: "Free the places of pods",
		Long: `Free the places of pods, or take pending pods out of the queue.

Pods that wait for the room are placed at once. Releasing a pod that is already
gone succeeds. A group replaces its released pods, so scale or delete it instead.

A pod's task keeps its room until it is reported stopped. If its holder never will,
--stopped vouches that nothing of the work is left, even of a pod that is gone.`,
		Example: `  # Two builds have finished
  schedctl release build-17 build-18

  # See what a selector would release, in every namespace
  schedctl release -l job=build -A --dry-run

  # Only the pod that was placed earlier, not a later one with its name
  schedctl release db --uid "$uid"`,
		ValidArgsFunction: lookup.CompleteNames(conn, object.Pod),
		RunE:              c.run,
	}
	flags.AddSelector(cmd, &c.selector, "release the pods that match this `selector`")
	cmd.Flags().BoolVarP(&c.allNamespaces, "all-namespaces", "A", false, "look for -l in every namespace")
	cmd.Flags().StringVar(&c.uid, "uid", "", "fail unless the pod has this `uid` or is gone")
	cmd.Flags().BoolVar(&c.stopped, "stopped", false, "end the pods' tasks too, because their work is known to have stopped")
	c.write.AddTo(cmd)
	flags.RefuseBlank(cmd.Flags(), "selector", "uid")
	flags.RefuseRepeats(cmd.Flags(), "uid")
	return cmd
}

func (c *releaseCommand) run(cmd *cobra.Command, names []string) error {
	switch {
	case len(names) == 0 && c.selector == "":
		return exit.Usagef("give the names of pods, or a selector with -l").WithHelp(cmd)
	case len(names) > 0 && c.selector != "":
		return exit.Usagef("give names or -l, not both").WithHelp(cmd)
	case len(names) > 0 && c.allNamespaces:
		return exit.Usagef("-A goes with -l; name a pod in another namespace as NAMESPACE/NAME")
	case len(names) != 1 && c.uid != "":
		return exit.Usagef("--uid goes with the name of one pod")
	}
	ctx := cmd.Context()
	request := &v1.ReleaseRequest{Pods: object.Map(names, c.conn.Scope.PodRef), Stopped: c.stopped, DryRun: c.write.DryRun}
	if c.selector != "" {
		request.Selector, request.AllNamespaces = c.selector, c.allNamespaces
		request.Namespace = c.conn.Scope.Filter(c.allNamespaces)
	} else {
		request.Pods[0].Uid = c.uid
	}
	where := locate.Arguments(object.Pods, "pod", names)

	joined := &v1.ReleaseResponse{}
	for n := 0; ; n++ {
		request.RequestId = c.write.ID(n)
		response, err := session.Call(ctx, c.conn, (*client.Client).Release, request, where)
		if err != nil && n > 0 {
			return exit.From(err).Advise("Earlier requests released %s. Run the command again for the rest.", output.Count(len(joined.Released), "pod"))
		}
		if err != nil {
			return err
		}
		joined.Released = append(joined.Released, response.Released...)
		joined.Stopped = append(joined.Stopped, response.Stopped...)
		joined.Revision, joined.More = response.Revision, response.More
		// A dry run releases nothing, so asking again would list the same pods.
		if !response.More || c.write.DryRun {
			break
		}
		c.out.Notef("released %s so far", output.Count(len(joined.Released), "pod"))
	}

	if joined.More {
		// The rest of a dry run is whatever else matches.
		matching, err := lookup.Pods(ctx, c.conn, lookup.Query{Selector: c.selector, AllNamespaces: c.allNamespaces})
		if err != nil {
			return err
		}
		joined.Released, joined.More = object.Map(matching.Pods, object.RefTo), false
	}
	if err := c.out.Print(joined, func() { c.printReleased(request, joined) }); err != nil {
		return err
	}
	if c.selector != "" && len(joined.Released)+len(joined.Stopped) == 0 {
		lookup.NoteNoMatch(ctx, c.conn, lookup.Query{Kind: object.Pod, Selector: c.selector, AllNamespaces: c.allNamespaces})
	}
	if len(joined.Released) < len(names) && c.uid == "" {
		released := map[string]bool{}
		for _, ref := range joined.Released {
			released[c.out.Name(ref)] = true
		}
		hint.Note(ctx, c.conn, object.Pod, slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			return released[c.out.Name(c.conn.Scope.PodRef(name))]
		})...)
	}
	return nil
}

func (c *releaseCommand) printReleased(request *v1.ReleaseRequest, r *v1.ReleaseResponse) {
	told, suffix := map[string]bool{}, render.Changes{Out: c.out, DryRun: c.write.DryRun}.Suffix()
	tell := func(refs []*v1.PodRef, outcome string) {
		for _, ref := range refs {
			if name := c.out.Name(ref); !told[name] {
				told[name] = true
				c.out.Linef("pod %s %s%s", name, outcome, suffix)
			}
		}
	}
	tell(r.Released, "released")
	tell(request.Pods, "already gone")
	for _, t := range r.Stopped {
		c.out.Linef("task %s stopped on %s%s", c.out.Name(t), t.Node, suffix)
	}
}
