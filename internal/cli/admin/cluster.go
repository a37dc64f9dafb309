// Package admin has the commands that run a cluster: its members, its backups and its certificates.
//
// They overwrite only a backup that the new one supersedes, or a certificate that is being
// renewed. A backup gets its name only once it is whole and on disk.
package admin

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/render"
	"github.com/schedd-project/schedd/internal/cli/session"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Commands returns this section of the help.
func Commands(conn *session.Session) []*cobra.Command {
	return []*cobra.Command{newCluster(conn), newSnapshot(conn), newTLS(conn), newWhoAmI(conn)}
}

const (
	// leaderWait is long enough for an election, and short enough for
	// someone who is trying to find out what is wrong.
	leaderWait = 5 * time.Second
	leaderPoll = 100 * time.Millisecond
)

func newCluster(conn *session.Session) *cobra.Command {
	cmd := flags.CommandGroup("cluster", "Look at the members of the cluster, change them, and pause it")
	cmd.Example = "  schedctl cluster status"
	cmd.AddCommand(&cobra.Command{
		Use:   "status",
		Short: "Show the members, and which one leads",
		Long: `Show the members, which one leads, and any pause or alarm.

A member that is Joining does not vote until it has caught up. LAG is how many
log entries it is behind the one that is furthest on. The members compare their
states every second, and a line under the table says when they last agreed.

It works without a leader. It waits a few seconds for one to be elected, and if
there is still none the exit status is 1.`,
		Example: `  schedctl cluster status
  schedctl -s 10.0.0.1:7070,10.0.0.2:7070 cluster status -o json`,
		Args: flags.NoArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			status, err := awaitLeader(cmd.Context(), conn)
			if err != nil {
				return err
			}
			return cmp.Or(conn.Out.Print(status, func() { render.Status(conn.Out, status) }), checkLeader(status))
		},
	})
	cmd.AddCommand(newPause(conn), newResume(conn), newRemoveMember(conn), newTransfer(conn))
	return cmd
}

func newPause(conn *session.Session) *cobra.Command {
	return &cobra.Command{
		Use:   "pause",
		Short: "Stop leases from expiring and pods from being moved",
		Long: `Stop leases and heartbeats from expiring, and pods from being moved, until
'schedctl cluster resume'. Placing and releasing go on.`,
		Example: `  # Before work on the network
  schedctl cluster pause`,
		Args: flags.NoArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			r, err := session.Send(cmd.Context(), conn, (*client.Client).Pause, &v1.PauseRequest{}, locate.None)
			if err != nil {
				return err
			}
			return conn.Out.Print(r, func() { conn.Out.Linef("cluster paused") })
		},
	}
}

func newResume(conn *session.Session) *cobra.Command {
	return &cobra.Command{
		Use:   "resume",
		Short: "End a pause, and release the brake",
		Long: `End a pause, giving every lease and node a full ttl.

This also releases the brake that stops moves when most nodes go silent at once.`,
		Example: "  schedctl cluster resume",
		Args:    flags.NoArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			r, err := session.Send(cmd.Context(), conn, (*client.Client).Resume, &v1.ResumeRequest{}, locate.None)
			if err != nil {
				return err
			}
			return conn.Out.Print(r, func() {
				conn.Out.Linef("cluster resumed")
				render.Changes{Out: conn.Out}.SideEffects(nil, r.Displaced, r.Removed)
			})
		},
	}
}

func newRemoveMember(conn *session.Session) *cobra.Command {
	return &cobra.Command{
		Use:   "remove NAME",
		Short: "Take a member out of the cluster for good",
		Long: `Take a member out of the cluster for good. If it is running, it stops.

This is refused if the members that remain could not form a majority. To replace
a dead member, remove it first, and then start its successor with 'schedd --join'.`,
		Example:           "  schedctl cluster remove c",
		ValidArgsFunction: lookup.CompleteMember(conn),
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return exit.Usagef("give the name of one member").WithHelp(cmd)
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return removeMember(cmd.Context(), conn, args[0]) },
	}
}

func newTransfer(conn *session.Session) *cobra.Command {
	return &cobra.Command{
		Use:   "transfer [NAME]",
		Short: "Make another member the leader",
		Long: `Make the named member the leader, or with no name the one that is least behind.

Calls wait for the moment that this takes. A leader that is told to stop hands
over by itself.`,
		Example: `  schedctl cluster transfer
  schedctl cluster transfer b`,
		ValidArgsFunction: lookup.CompleteMember(conn),
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 || slices.Contains(args, "") {
				return exit.Usagef("give the name of one member, or none").WithHelp(cmd)
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			request := &v1.TransferLeadershipRequest{To: strings.Join(args, "")}
			r, err := session.Send(cmd.Context(), conn, (*client.Client).TransferLeadership, request, locate.None)
			if err != nil {
				return err
			}
			return conn.Out.Print(r, func() { conn.Out.Linef("member %s leads", r.Leader) })
		},
	}
}

// awaitLeader returns the first status with a leader, or else the last.
func awaitLeader(ctx context.Context, s *session.Session) (*v1.StatusResponse, error) {
	deadline := time.Now().Add(min(s.Timeout, leaderWait))
	for {
		status, err := session.Send(ctx, s, (*client.Client).Status, &v1.StatusRequest{}, locate.None)
		if err != nil || checkLeader(status) == nil || time.Until(deadline) < leaderPoll {
			return status, err
		}
		time.Sleep(leaderPoll)
	}
}

// checkLeader also wants the leader to answer: a member goes on naming a dead
// one until its election timer runs out.
func checkLeader(status *v1.StatusResponse) error {
	voters, reachable := 0, 0
	for _, m := range status.Members {
		if m.Reachable && m.Name == status.Leader {
			return nil
		}
		if m.Voter {
			if voters++; m.Reachable {
				reachable++
			}
		}
	}
	f := exit.Failf("the cluster has no leader").Because(exit.NoLeader)
	if voters == 0 {
		return f.Advise("Member %s has joined, but has not heard from a leader yet.", status.AnsweredBy)
	}
	if reachable > voters/2 && len(status.Alarms) > 0 {
		return f.Advise("Member %s reaches enough voters, so see the alarms above.", status.AnsweredBy)
	}
	return f.Advise("Member %s reaches %d of %s, and an election needs %d.", status.AnsweredBy, reachable, output.Count(voters, "voter"), voters/2+1)
}

func removeMember(ctx context.Context, s *session.Session, name string) error {
	status, err := session.Send(ctx, s, (*client.Client).Status, &v1.StatusRequest{Local: true}, locate.None)
	if err != nil {
		return err
	}
	// With the id, a retry after a lost answer succeeds.
	request := &v1.RemoveMemberRequest{Name: name}
	if status.Leader != "" {
		request.Id = memberNamed(status.Members, name).GetId()
	}
	r, err := session.Send(ctx, s, (*client.Client).RemoveMember, request, locate.None)
	if err != nil {
		return err
	}
	if later := memberNamed(r.Members, name); later != nil {
		return exit.Failf("the member %s that %s knew of is gone, but another of that name has joined at %s and was not removed",
			name, status.AnsweredBy, later.Address).Because(exit.Membership).Advise("To remove that one, run this again with the leader's address in --servers.")
	}
	return s.Out.Print(r, func() { s.Out.Linef("member %s removed", name) })
}

// memberNamed returns nil if there is none.
func memberNamed(members []*v1.Member, name string) *v1.Member {
	if i := slices.IndexFunc(members, func(m *v1.Member) bool { return m.Name == name }); i >= 0 {
		return members[i]
	}
	return nil
}
