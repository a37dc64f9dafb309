package workload

import (
	"cmp"
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/await"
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

// rolloutPlaces blames --to-version only if a version was given.
func rolloutPlaces(version int32) locate.Locator {
	places := map[string]string{"name": "name", "group": "", "group.name": "name", "action": "", "version": ""}
	if version != 0 {
		places["version"] = "--to-version"
	}
	return locate.Flags(places)
}

func newRollout(conn *session.Session) *cobra.Command {
	cmd := flags.CommandGroup("rollout", "Follow, pause, resume or undo the update of a group")
	cmd.Example = `  schedctl rollout status web
  schedctl rollout undo web`
	cmd.AddCommand(
		onGroup(conn, followRollout, &cobra.Command{
			Use:   "status GROUP",
			Short: "Follow a group's rollout to its end",
			Long: `Follow a group's rollout to its end, with a line for each step.

It is over once every pod has the present spec and, if the group has tasks, is
ready. The exit status is 3 if the rollout has stalled, is paused or was rolled
back, or after --timeout if that is given.`,
			Example: "  schedctl rollout status web --timeout 10m",
		}),
		newVersions(conn, &cobra.Command{
			Use:     "history GROUP",
			Short:   "List a group's last ten specs",
			Long:    "List a group's last ten specs, and what each changed. -o yaml shows them in full.",
			Example: "  schedctl rollout history web",
		}),
		newSteer(conn, v1.SteerRolloutRequest_ACTION_UNDO, &cobra.Command{
			Use:   "undo GROUP",
			Short: "Give a group an earlier spec",
			Long: `Give a group an earlier spec, as a new version, and resume its rollout.

By default that is the last one that was rolled out in full, or else the one before
the present. The group's replicas and rollout settings stay as they are.`,
			Example: `  schedctl rollout undo web
  schedctl rollout undo web --to-version 3`,
		}),
		newSteer(conn, v1.SteerRolloutRequest_ACTION_PAUSE, &cobra.Command{
			Use:     "pause GROUP",
			Short:   "Update no more of a group's pods",
			Long:    "Update no more of a group's placed pods until it is resumed, even if it gets another spec.",
			Example: "  schedctl rollout pause web",
		}),
		newSteer(conn, v1.SteerRolloutRequest_ACTION_RESUME, &cobra.Command{
			Use:     "resume GROUP",
			Short:   "Go on with a paused or stalled rollout",
			Long:    "Go on with a paused rollout, or give a stalled one its full deadline again.",
			Example: "  schedctl rollout resume web",
		}),
	)
	return cmd
}

// onGroup makes cmd take the name of one group.
func onGroup(conn *session.Session, run func(context.Context, *session.Session, *v1.GroupRef) error, cmd *cobra.Command) *cobra.Command {
	cmd.ValidArgsFunction = lookup.CompleteNames(conn, object.Group)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return exit.Usagef("give the name of one group").WithHelp(cmd)
		}
		return hint.AddTo(cmd.Context(), conn, run(cmd.Context(), conn, conn.Scope.GroupRef(args[0])), object.Group, args[0])
	}
	return cmd
}

func followRollout(ctx context.Context, conn *session.Session, ref *v1.GroupRef) error {
	r, err := session.Call(ctx, conn, (*client.Client).GetGroup, &v1.GetGroupRequest{Namespace: ref.Namespace, Name: ref.Name}, rolloutPlaces(0))
	if err != nil {
		return err
	}
	ctx, cancel := await.WithLimit(ctx, conn)
	defer cancel()
	out := conn.Out
	g, err := await.Rollout(ctx, conn, r.Group, func(line string) {
		if out.Format != output.Text {
			out.Notef("%s", line)
			return
		}
		out.Linef("%s", line)
		_ = out.Flush()
	})
	if err != nil && exit.From(err).Status != exit.Unplaced {
		return err
	}
	return cmp.Or(out.Print(&v1.GetGroupResponse{Group: g}, func() {
		if err == nil {
			out.Linef("group %s rolled out: %s", out.Name(g), render.GroupCounts(g.Status))
		}
	}), err)
}

func newVersions(conn *session.Session, cmd *cobra.Command) *cobra.Command {
	request := &v1.GetGroupRequest{WithVersions: true}
	flags.AddStale(cmd, &request.Stale)
	return onGroup(conn, func(ctx context.Context, conn *session.Session, ref *v1.GroupRef) error {
		request.Namespace, request.Name = ref.Namespace, ref.Name
		r, err := session.Call(ctx, conn, (*client.Client).GetGroup, request, rolloutPlaces(0))
		if err != nil {
			return err
		}
		return conn.Out.Print(r, func() { conn.Out.PrintTable(render.Versions(r.Group.Status, r.Versions)) })
	}, cmd)
}

type steerCommand struct {
	action  v1.SteerRolloutRequest_Action
	version int32
	write   flags.Write
}

func newSteer(conn *session.Session, action v1.SteerRolloutRequest_Action, cmd *cobra.Command) *cobra.Command {
	c := &steerCommand{action: action}
	if action == v1.SteerRolloutRequest_ACTION_UNDO {
		cmd.Flags().Int32Var(&c.version, "to-version", 0, "the version `N` to go back to, from 'schedctl rollout history'")
		flags.RefuseRepeats(cmd.Flags(), "to-version")
		cmd.PreRunE = func(*cobra.Command, []string) error {
			if cmd.Flags().Changed("to-version") && c.version < 1 {
				return exit.Usagef("--to-version starts at 1; leave it out for the last version that was rolled out in full")
			}
			return nil
		}
	}
	c.write.AddTo(cmd)
	return onGroup(conn, c.run, cmd)
}

func (c *steerCommand) run(ctx context.Context, conn *session.Session, ref *v1.GroupRef) error {
	request := &v1.SteerRolloutRequest{RequestId: c.write.ID(0), Group: ref, Action: c.action, Version: c.version, DryRun: c.write.DryRun}
	r, err := session.Call(ctx, conn, (*client.Client).SteerRollout, request, rolloutPlaces(c.version))
	if err != nil {
		return err
	}
	done := map[v1.SteerRolloutRequest_Action]string{
		v1.SteerRolloutRequest_ACTION_PAUSE:  "paused",
		v1.SteerRolloutRequest_ACTION_RESUME: "resumed",
		v1.SteerRolloutRequest_ACTION_UNDO:   "goes back to the spec of version " + strconv.Itoa(int(r.RestoredVersion)),
	}[c.action]
	if version := r.Status.GetVersion(); c.action == v1.SteerRolloutRequest_ACTION_UNDO && version != r.RestoredVersion {
		done += ", as version " + strconv.Itoa(int(version))
	}
	show := render.Changes{Out: conn.Out, DryRun: c.write.DryRun}
	err = conn.Out.Print(r, func() { conn.Out.Linef("group %s %s%s", conn.Out.Name(ref), done, show.Suffix()) })
	show.NoteRollouts(&v1.Group{Namespace: ref.Namespace, Name: ref.Name, Status: r.Status})
	return err
}
