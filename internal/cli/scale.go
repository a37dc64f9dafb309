package cli

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/schedd-project/schedd/client"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func (a *app) scaleCommand() *cobra.Command {
	var write writeFlags
	cmd := &cobra.Command{
		Use:   "scale GROUP N",
		Short: "Set how many pods a group keeps",
		Long: `Set how many pods a group keeps, and wait until they are added or removed.

Scaling down removes pending pods first, and then those that the group's rules
and strategy would place last; a sticky group loses its highest numbers. The exit
status is 3 if pods are left pending, outdated, on a lost node or against a rule.`,
		Example: `  schedctl scale web 10

  # Would 50 fit?
  schedctl scale web 50 --dry-run`,
		ValidArgsFunction: a.completeNames(groupKind),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 2 {
				return usagef("give a group and a number of pods").withHelp(cmd)
			}
			if strings.HasPrefix(args[1], "+") {
				return notASize(args[1])
			}
			replicas, err := strconv.ParseInt(args[1], 10, 32)
			if err != nil {
				return usagef("%q is not a number of pods; want a whole number, after the group's name", args[1]).withHelp(cmd)
			}
			return a.scale(cmd.Context(), &v1.ScaleRequest{RequestId: write.id(0), Group: a.groupRef(args[0]), Replicas: new(int32(replicas))}, write)
		},
	}
	write.addTo(cmd)
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		// pflag takes a negative number for a run of short flags.
		if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
			if run := unknown.GetSpecifiedShortnames(); run != "" && strings.Trim(run, "0123456789") == "" {
				return notASize("-" + run)
			}
		}
		return flagError(cmd, err)
	})
	return cmd
}

func notASize(text string) error {
	return usagef("%q looks like a change; give the number of pods that the group is to have", text)
}

func (a *app) scale(ctx context.Context, request *v1.ScaleRequest, write writeFlags) error {
	where := flagLocator(map[string]string{"group": "", "group.name": "name", "replicas": "the number of pods"})
	if err := badInput(validate(request, where)); err != nil {
		return err
	}
	if write.dryRun {
		return a.previewScale(ctx, request, write)
	}
	response, err := send(ctx, a, (*client.Client).Scale, request, where)
	if err != nil {
		return a.withHints(ctx, err, groupKind, a.podName(request.Group.Namespace, request.Group.Name))
	}
	a.warn(response.Warnings, where)
	groups := []*v1.Group{response.Group}
	var later laterSteps
	if isWorking(response.Group) {
		if later, err = a.settleAndCount(ctx, groups); err != nil {
			a.noteLosses(response.Evictions, response.Removed)
			return err
		}
	}
	response.Group = groups[0]
	return a.printScaled(response, later, write)
}

func (a *app) printScaled(r *v1.ScaleResponse, later laterSteps, write writeFlags) error {
	err := a.print(r, func() {
		a.printEvictions(r.Evictions, write)
		a.printRemoved(r.Removed, write)
		a.printLater(later)
		a.printGroupStatus(r.Group, write)
	})
	a.noteLater(later)
	return cmp.Or(err, checkGroups(r.Group))
}

// previewScale goes through Apply, since Scale has no dry run.
func (a *app) previewScale(ctx context.Context, request *v1.ScaleRequest, write writeFlags) error {
	ref := request.Group
	stored, err := send(ctx, a, (*client.Client).GetGroup, &v1.GetGroupRequest{Namespace: ref.Namespace, Name: ref.Name}, unlocated)
	if err != nil {
		return a.withHints(ctx, err, groupKind, a.podName(ref.Namespace, ref.Name))
	}
	if stored.Group.Each != nil {
		return usagef("group %q has each, so its size follows the nodes", ref.Name)
	}
	stored.Group.Replicas, stored.Group.Status = request.Replicas, nil
	change := &v1.ApplyRequest{Groups: []*v1.Group{stored.Group}, DryRun: true}
	r, err := send(ctx, a, (*client.Client).Apply, change, unlocated)
	if err != nil {
		return err
	}
	a.warn(r.Warnings, unlocated)
	if err := a.completePreview(ctx, change, r); err != nil {
		return err
	}
	return a.printScaled(&v1.ScaleResponse{Group: r.Groups[0], Revision: r.Revision, Warnings: r.Warnings, Evictions: r.Evictions, Removed: r.Removed},
		laterSteps{}, write)
}
