package server

import (
	"testing"

	"google.golang.org/protobuf/proto"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Calls that work on a copy share objects with the live state and read them with no lock, so this
// is above all for the race detector.
func TestPlansRunBesideWrites(t *testing.T) {
	simulate(t, func(t *world) {
		leader, followers := startTrio(t, Config{}).roles()
		_, err := leader.Apply(t.Context(), &v1.ApplyRequest{
			Nodes:  []*v1.Node{{Name: "n1"}, {Name: "n2"}},
			Groups: []*v1.Group{{Name: "web", Replicas: proto.Int32(200)}},
		})
		must(t, err)
		wait := leader.placeAll(t.Context(), names("p", 300)...)
		for i := range 10 {
			m := []*member{leader, followers[0]}[i%2]
			m.retry(func() error {
				_, err := m.Drain(t.Context(), &v1.DrainRequest{Nodes: []string{"n2"}, DryRun: true})
				return err
			})
			var outcome *v1.SimulateResponse
			m.retry(func() (err error) {
				outcome, err = m.Simulate(t.Context(), &v1.SimulateRequest{Fail: ".name=n1", Force: true})
				return err
			})
			if web := outcome.GetGroups()[0]; web.GetSurvivors() != 100 || web.GetStatus().GetPlaced() != 200 || len(outcome.GetUnplaced()) > 0 {
				t.Fatalf("%v, and %d unplaced", web, len(outcome.GetUnplaced()))
			}
			audit, err := m.Audit(t.Context(), &v1.AuditRequest{Stale: true})
			if must(t, err); audit.GetTotal() != 0 {
				t.Fatalf("a simulated loss shows in the audit: %v", audit)
			}
		}
		must(t, wait())
	})
}
