package workload

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/proto"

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

type scaleCommand struct {
	conn *session.Session
	out  *output.Printer

	write flags.Write
}

func newScale(conn *session.Session) *cobra.Command {
	c := &scaleCommand{conn: conn, out: conn.Out}
	cmd := &cobra.Command{
		Use:   "scale GROUP N",
		Short: "Set how many pods a group keeps",
		Long: `Set how many pods a group keeps, and wait until they are added or removed.

Scaling down removes pending and unready pods first, and then those that the
group's rules and strategy would place last; a sticky group loses its highest
numbers. The exit status is 3 if pods are left pending, outdated, on a lost node
or against a rule. It does not wait for tasks to become ready.`,
		Example: `  schedctl scale web 10

  # Would 50 fit?
  schedctl scale web 50 --dry-run`,
		ValidArgsFunction: lookup.CompleteNames(conn, object.Group),
		RunE:              c.run,
	}
	c.write.AddTo(cmd)
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		// pflag takes a negative number for a run of short flags.
		if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
			if run := unknown.GetSpecifiedShortnames(); run != "" && strings.Trim(run, "0123456789") == "" {
				return notASize("-" + run)
			}
		}
		return flags.Error(cmd, err)
	})
	return cmd
}

func (c *scaleCommand) run(cmd *cobra.Command, args []string) error {
	if len(args) != 2 {
		return exit.Usagef("give a group and a number of pods").WithHelp(cmd)
	}
	if strings.HasPrefix(args[1], "+") {
		return notASize(args[1])
	}
	replicas, err := strconv.ParseInt(args[1], 10, 32)
	if err != nil {
		return exit.Usagef("%q is not a number of pods; want a whole number, after the group's name", args[1]).WithHelp(cmd)
	}
	ctx := cmd.Context()
	request := &v1.ScaleRequest{RequestId: c.write.ID(0), Group: c.conn.Scope.GroupRef(args[0]), Replicas: new(int32(replicas)), DryRun: c.write.DryRun}
	where := locate.Flags(map[string]string{"group": "", "group.name": "name", "replicas": "the number of pods"})
	response, err := session.Call(ctx, c.conn, (*client.Client).Scale, request, where)
	if err != nil {
		return hint.AddTo(ctx, c.conn, err, object.Group, c.out.Name(request.Group))
	}
	render.Warnings(c.out, response.Warnings, where)
	if c.write.DryRun {
		if err := c.previewLaterSteps(ctx, response); err != nil {
			return err
		}
		return c.printScaled(response, render.LaterSteps{})
	}
	groups := []*v1.Group{response.Group}
	var later render.LaterSteps
	if object.IsWorking(response.Group) {
		if later, err = await.Groups(ctx, c.conn, groups); err != nil {
			render.NoteSideEffects(c.out, response.Evictions, nil, response.Removed)
			return err
		}
	}
	response.Group = groups[0]
	return c.printScaled(response, later)
}

func notASize(text string) error {
	return exit.Usagef("%q looks like a change; give the number of pods that the group is to have", text)
}

func (c *scaleCommand) printScaled(r *v1.ScaleResponse, later render.LaterSteps) error {
	show := render.Changes{Out: c.out, DryRun: c.write.DryRun}
	err := c.out.Print(r, func() {
		show.SideEffects(r.Evictions, nil, r.Removed)
		show.Later(later)
		show.Groups(r.Group)
	})
	show.NoteLater(later)
	show.NoteRollouts(r.Group)
	return cmp.Or(err, checkGroups(r.Group))
}

// previewLaterSteps completes a dry run, which like Apply's shows only the first step of a large change.
func (c *scaleCommand) previewLaterSteps(ctx context.Context, r *v1.ScaleResponse) error {
	scaled := proto.CloneOf(r.Group)
	scaled.Status = nil
	end := &v1.ApplyResponse{Groups: []*v1.Group{r.Group}, Warnings: r.Warnings, Evictions: r.Evictions, Removed: r.Removed}
	err := completePreview(ctx, c.conn, &v1.ApplyRequest{Groups: []*v1.Group{scaled}}, end)
	r.Removed = end.Removed
	return err
}
