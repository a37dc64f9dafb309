package render

import (
	"fmt"
	"strings"
	"time"

	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// levelWithoutDigests is the feature level of versions that cannot compare their states.
const levelWithoutDigests = 1

// Status prints the members of a cluster, and any pause or alarm.
func Status(out *output.Printer, status *v1.StatusResponse) {
	out.PrintTable(memberTable(status.Members))
	out.Linef("")
	if status.ClusterId != "" {
		out.Linef("Cluster %s is at feature level %d.", status.ClusterId, status.FeatureLevel)
	}
	var older []string
	for _, m := range object.ByName(status.Members) {
		if m.FeatureLevel == levelWithoutDigests {
			older = append(older, m.Name)
		}
	}
	if older != nil {
		out.Linef("Not yet upgraded, and so not compared with the others: %s.", strings.Join(older, ", "))
	}
	if agreed := status.Agreement; agreed != nil {
		ago := max(0, time.Since(agreed.Time.AsTime())).Round(time.Second)
		out.Linef("Members %s last agreed %v ago, on revision %d.", strings.Join(agreed.Members, ", "), ago, agreed.Revision)
	} else if len(status.Members) > 1 && older == nil {
		out.Linef("Member %s has not yet compared its state with a majority.", status.AnsweredBy)
	}
	for _, m := range object.ByName(status.Members) {
		switch {
		case m.Problem == "":
		case m.Reachable:
			out.Linef("Member %s is unhealthy: %s.", m.Name, m.Problem)
		default:
			out.Linef("Member %s is unreachable from %s: %s.", m.Name, status.AnsweredBy, m.Problem)
		}
	}
	if status.Paused {
		out.Linef("The cluster is paused: nothing expires and no pod is moved until 'schedctl cluster resume'.")
	}
	for _, alarm := range status.Alarms {
		out.Linef("Alarm: %s", alarm.Message)
	}
}

func memberTable(members []*v1.Member) *output.Table {
	t := output.NewTable("NAME", "ADDRESS", "ROLE", "HEALTH", "REVISION", "LAG", "VERSION")
	for _, m := range object.ByName(members) {
		switch {
		case !m.Reachable:
			t.Add(m.Name, m.Address, memberRole(m), "Unreachable", "-", "-", "-")
		case m.Problem != "":
			t.Add(m.Name, m.Address, memberRole(m), "Unhealthy", fmt.Sprint(m.Revision), fmt.Sprint(m.Lag), m.Version)
		default:
			t.Add(m.Name, m.Address, memberRole(m), "Healthy", fmt.Sprint(m.Revision), fmt.Sprint(m.Lag), m.Version)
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
