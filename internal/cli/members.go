package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func (a *app) removeMemberCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "remove NAME",
		Short: "Take a member out of the cluster for good",
		Long: `Take a member out of the cluster for good. If it is running, it stops.

This is refused if the members that remain could not form a majority. To replace
a dead member, remove it first, and then start its successor with 'schedd --join'.`,
		Example:           "  schedctl cluster remove c",
		ValidArgsFunction: a.completeMembers,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return usagef("give the name of one member").withHelp(cmd)
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.removeMember(cmd.Context(), args[0])
		},
	}
}

func (a *app) removeMember(ctx context.Context, name string) error {
	status, err := send(ctx, a, (*client.Client).Status, &v1.StatusRequest{Local: true}, unlocated)
	if err != nil {
		return err
	}
	// With the id, a retry after a lost answer succeeds.
	request := &v1.RemoveMemberRequest{Name: name}
	if status.Leader != "" {
		request.Id = memberNamed(status.Members, name).GetId()
	}
	r, err := send(ctx, a, (*client.Client).RemoveMember, request, unlocated)
	if err != nil {
		return err
	}
	if later := memberNamed(r.Members, name); later != nil {
		return failf(exitFailed, "the member %s that %s knew of is gone, but another of that name has joined at %s and was not removed",
			name, status.AnsweredBy, later.Address).advise("To remove that one, run this again with the leader's address in --servers.")
	}
	return a.print(r, func() { a.linef("member %s removed", name) })
}

// memberNamed returns nil if there is none.
func memberNamed(members []*v1.Member, name string) *v1.Member {
	if i := slices.IndexFunc(members, func(m *v1.Member) bool { return m.Name == name }); i >= 0 {
		return members[i]
	}
	return nil
}

func (a *app) transferCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "transfer [NAME]",
		Short: "Make another member the leader",
		Long: `Make the named member the leader, or with no name the one that is least behind.

Calls wait for the moment that this takes. A leader that is told to stop hands
over by itself.`,
		Example: `  schedctl cluster transfer
  schedctl cluster transfer b`,
		ValidArgsFunction: a.completeMembers,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 || slices.Contains(args, "") {
				return usagef("give the name of one member, or none").withHelp(cmd)
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			request := &v1.TransferLeadershipRequest{To: strings.Join(args, "")}
			r, err := send(cmd.Context(), a, (*client.Client).TransferLeadership, request, unlocated)
			if err != nil {
				return err
			}
			return a.print(r, func() { a.linef("member %s leads", r.Leader) })
		},
	}
}

func (a *app) completeMembers(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if len(args) == 0 {
		a.timeout = min(a.timeout, completionTimeout)
		status, _ := send(cmd.Context(), a, (*client.Client).Status, &v1.StatusRequest{Local: true}, unlocated)
		for _, m := range status.GetMembers() {
			names = append(names, m.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
