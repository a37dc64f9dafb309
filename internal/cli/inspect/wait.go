package inspect

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/schedd-project/schedd/internal/cli/await"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/hint"
	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/suggest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

var (
	awaitable = []string{object.Pods, object.Groups}
	goals     = []string{string(await.Placed), string(await.Ready), string(await.Finished), string(await.Gone)}
)

type waitCommand struct {
	conn *session.Session
	goal string
}

func newWait(conn *session.Session) *cobra.Command {
	c := &waitCommand{conn: conn}
	cmd := &cobra.Command{
		Use:   "wait (pod | group) NAME... --for placed|ready|finished|gone",
		Short: "Wait until pods or groups are placed, ready, finished or gone",
		Long: `Wait until pods or groups are placed, ready, finished or gone.

  placed     a pod has a node; a group has all of its pods on live nodes
  ready      a pod's task is ready; a group is rolled out, with every task ready
  finished   a pod's task has succeeded; a group has all of its completions
  gone       it no longer exists, and its tasks have stopped

It waits for as long as it takes, or until --timeout if that is given. The exit
status is then 3, as it is if a rollout stalls. It is 1 if a pod's task fails, or
if what is awaited is not there. A pod goes once it has finished, so for one that
is not there, 'finished' is answered from the last hour of 'schedctl history'.`,
		Example: `  # Start the clients once the database serves
  schedctl wait group db --for ready --timeout 5m

  # Let a job run to its end
  schedctl wait group migrate --for finished

  # Nothing of this pod is left
  schedctl wait pod build-17 --for gone`,
		ValidArgsFunction: lookup.CompleteKindAndNames(conn, awaitable),
		RunE:              c.run,
	}
	cmd.Flags().StringVar(&c.goal, "for", "", "the `state` to wait for: "+strings.Join(goals, ", "))
	flags.RefuseRepeats(cmd.Flags(), "for")
	flags.Complete(cmd, "for", cobra.FixedCompletions(goals, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (c *waitCommand) run(cmd *cobra.Command, args []string) error {
	k, names, err := flags.ParseKind(cmd, args, awaitable)
	switch {
	case err != nil:
		return err
	case len(names) == 0:
		return exit.Usagef("give the name of a %s", k).WithHelp(cmd)
	case c.goal == "":
		return exit.Usagef("say what to wait for with --for: %s", strings.Join(goals, ", ")).WithHelp(cmd)
	case !slices.Contains(goals, c.goal):
		return exit.Usagef("--for %q%s: want %s", c.goal, suggest.DidYouMean(c.goal, goals), strings.Join(goals, ", "))
	}
	ctx, names := cmd.Context(), object.Distinct(names)
	if err := c.wait(ctx, k, names); err != nil {
		return hint.AddTo(ctx, c.conn, err, k, names...)
	}
	refs := object.Map(names, c.conn.Scope.PodRef)
	result := waitResult{State: c.goal, Objects: object.Map(refs, func(ref *v1.PodRef) awaited {
		return awaited{Kind: historyKinds[k], Namespace: ref.Namespace, Name: ref.Name}
	})}
	return c.conn.Out.PrintValue(result, func() {
		for _, ref := range refs {
			c.conn.Out.Linef("%s %s %s", k, c.conn.Out.Name(ref), c.goal)
		}
	})
}

// A waitResult says which objects have reached a state.
type waitResult struct {
	State   string    `json:"state" yaml:"state"`
	Objects []awaited `json:"objects" yaml:"objects"`
}

type awaited struct {
	Kind      string `json:"kind" yaml:"kind"`
	Namespace string `json:"namespace" yaml:"namespace"`
	Name      string `json:"name" yaml:"name"`
}

func (c *waitCommand) wait(ctx context.Context, k object.Kind, names []string) error {
	goal := await.Goal(c.goal)
	var pods []*v1.Pod
	var groups []*v1.Group
	var revision uint64
	// A mistyped name is refused before any wait.
	for _, name := range names {
		found, err := lookup.Get(ctx, c.conn, lookup.Query{Kind: k}, name)
		ref, missing := c.conn.Scope.PodRef(name), exit.RefusedFor(err, v1.ErrorReason_ERROR_REASON_NOT_FOUND)
		switch {
		case missing && k == object.Pod && goal == await.Finished:
			if err := c.finishedEarlier(ctx, ref, err); err != nil {
				return err
			}
			continue
		case err != nil && (!missing || goal != await.Gone):
			return err
		}
		switch r := found.Response.(type) {
		case *v1.ListPodsResponse:
			pods, revision = append(pods, r.Pods...), cmp.Or(revision, r.Revision)
		case *v1.ListGroupsResponse:
			if goal == await.Finished && r.Groups[0].Completions == nil {
				return exit.Usagef("group %s has no completions, so it never finishes; wait for ready or gone", c.conn.Out.Name(ref))
			}
			groups = append(groups, r.Groups...)
		default: // it is gone, but its tasks may not be
			if k == object.Pod {
				pods = append(pods, &v1.Pod{Namespace: ref.Namespace, Name: ref.Name})
			} else {
				groups = append(groups, &v1.Group{Namespace: ref.Namespace, Name: ref.Name})
			}
		}
	}

	ctx, cancel := await.WithLimit(ctx, c.conn)
	defer cancel()
	if k == object.Pod {
		return await.PodsFor(ctx, c.conn, pods, revision, goal)
	}
	return await.GroupsFor(ctx, c.conn, groups, goal)
}

// finishedEarlier returns nil if the last pod with a name that is not found has lately succeeded.
func (c *waitCommand) finishedEarlier(ctx context.Context, ref *v1.PodRef, notFound error) error {
	request := &v1.HistoryRequest{Kind: "Pod", Namespace: ref.Namespace, Name: ref.Name, Since: timestamppb.New(time.Now().Add(-time.Hour))}
	history, _ := fetchHistory(ctx, c.conn, request) // an older cluster has none
	end, name := lastEnd(history), c.conn.Out.Name(ref)
	if end == nil {
		return exit.From(notFound).Advise("A pod goes once it has finished, but no history of the last hour shows that %s did.", name)
	}
	c.conn.Out.Notef("Pod %s had already ended, at %s.", name, end.Time.AsTime().Format(time.RFC3339))
	if end.Action == "failed" {
		return await.PodFailed(name, end.ExitCode, end.Message)
	}
	return nil
}

// lastEnd returns the entry of the task whose success or failure released the last pod in the
// history of a name. It is nil if that pod went otherwise, or if a gap could hide a later one.
func lastEnd(history *v1.HistoryResponse) *v1.HistoryEntry {
	var end, pod *v1.HistoryEntry
	for _, e := range history.GetEntries() {
		switch {
		case e.Kind == "Pod":
			pod = e
		case e.Action == "succeeded" || e.Action == "failed":
			end = e
		}
	}
	if end == nil || pod.GetAction() != "released" || pod.GetCause() != end.Action ||
		slices.ContainsFunc(history.Gaps, func(g *v1.HistoryGap) bool { return g.LastRevision > end.Revision }) {
		return nil
	}
	return end
}
