package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/schedd-project/schedd/client"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	// leaderPatience is long enough for an election, and short enough for
	// someone who is trying to find out what is wrong.
	leaderPatience = 5 * time.Second
	leaderPoll     = 100 * time.Millisecond
)

func (a *app) clusterCommand() *cobra.Command {
	cmd := commandGroup("cluster", "Look at the members of the cluster, change them, and pause it")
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
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			status, err := a.awaitLeader(cmd.Context())
			if err != nil {
				return err
			}
			if err := a.print(status, func() { a.printStatus(status) }); err != nil {
				return err
			}
			return checkLeader(status)
		},
	})
	cmd.AddCommand(a.pauseCommand(), a.resumeCommand(), a.removeMemberCommand(), a.transferCommand())
	return cmd
}

func (a *app) pauseCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "pause",
		Short: "Stop leases from expiring and pods from being moved",
		Long: `Stop leases and heartbeats from expiring, and pods from being moved, until
'schedctl cluster resume'. Placing and releasing go on.`,
		Example: `  # Before work on the network
  schedctl cluster pause`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			r, err := send(cmd.Context(), a, (*client.Client).Pause, &v1.PauseRequest{}, unlocated)
			if err != nil {
				return err
			}
			return a.print(r, func() { a.linef("cluster paused") })
		},
	}
}

func (a *app) resumeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "resume",
		Short: "End a pause, and release the brake",
		Long: `End a pause, giving every lease and node a full ttl.

This also releases the brake that stops moves when most nodes go silent at once.`,
		Example: "  schedctl cluster resume",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			r, err := send(cmd.Context(), a, (*client.Client).Resume, &v1.ResumeRequest{}, unlocated)
			if err != nil {
				return err
			}
			return a.print(r, func() {
				a.linef("cluster resumed")
				a.printDisplaced(r.GetDisplaced(), writeFlags{})
				a.printRemoved(r.GetRemoved(), writeFlags{})
			})
		},
	}
}

// awaitLeader returns the first status with a leader, or else the last.
func (a *app) awaitLeader(ctx context.Context) (*v1.StatusResponse, error) {
	deadline := time.Now().Add(min(a.timeout, leaderPatience))
	for {
		status, err := send(ctx, a, (*client.Client).Status, &v1.StatusRequest{}, unlocated)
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
	f := failf(exitFailed, "the cluster has no leader")
	if voters == 0 {
		return f.advise("Member %s has joined, but has not heard from a leader yet.", status.AnsweredBy)
	}
	if reachable > voters/2 && len(status.Alarms) > 0 {
		return f.advise("Member %s reaches enough voters, so see the alarms above.", status.AnsweredBy)
	}
	return f.advise("Member %s reaches %d of %s, and an election needs %d.", status.AnsweredBy, reachable, counted(voters, "voter"), voters/2+1)
}

// levelWithoutDigests is that of versions that cannot compare their states.
const levelWithoutDigests = 1

func (a *app) printStatus(status *v1.StatusResponse) {
	a.printTable(memberTable(status.Members))
	a.linef("")
	if status.ClusterId != "" {
		a.linef("Cluster %s is at feature level %d.", status.ClusterId, status.FeatureLevel)
	}
	var older []string
	for _, m := range byName(status.Members) {
		if m.FeatureLevel == levelWithoutDigests {
			older = append(older, m.Name)
		}
	}
	if older != nil {
		a.linef("Not yet upgraded, and so not compared with the others: %s.", strings.Join(older, ", "))
	}
	if agreed := status.Agreement; agreed != nil {
		ago := max(0, time.Since(agreed.Time.AsTime())).Round(time.Second)
		a.linef("Members %s last agreed %v ago, on revision %d.", strings.Join(agreed.Members, ", "), ago, agreed.Revision)
	} else if len(status.Members) > 1 && older == nil {
		a.linef("Member %s has not yet compared its state with a majority.", status.AnsweredBy)
	}
	for _, m := range byName(status.Members) {
		switch {
		case m.Problem == "":
		case m.Reachable:
			a.linef("Member %s is unhealthy: %s.", m.Name, m.Problem)
		default:
			a.linef("Member %s is unreachable from %s: %s.", m.Name, status.AnsweredBy, m.Problem)
		}
	}
	if status.Paused {
		a.linef("The cluster is paused: nothing expires and no pod is moved until 'schedctl cluster resume'.")
	}
	for _, alarm := range status.Alarms {
		a.linef("Alarm: %s", alarm.Message)
	}
}

func memberTable(members []*v1.Member) *table {
	t := newTable("NAME", "ADDRESS", "ROLE", "HEALTH", "REVISION", "LAG", "VERSION")
	for _, m := range byName(members) {
		switch {
		case !m.Reachable:
			t.add(m.Name, m.Address, memberRole(m), "Unreachable", "-", "-", "-")
		case m.Problem != "":
			t.add(m.Name, m.Address, memberRole(m), "Unhealthy", itoa(m.Revision), itoa(m.Lag), m.Version)
		default:
			t.add(m.Name, m.Address, memberRole(m), "Healthy", itoa(m.Revision), itoa(m.Lag), m.Version)
		}
	}
	return t
}

func memberRole(m *v1.Member) string {
	switch {
	case !m.Voter:
		return "Joining"
	case !m.Reachable:
		return "Voter" // whether it takes itself for the leader is not known
	case m.Leader:
		return "Leader"
	}
	return "Follower"
}
