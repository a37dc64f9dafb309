package hint

import (
	"context"
	"slices"
	"time"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/cli/session"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// planLimit is how long a hint may keep the user waiting. A plan goes over the whole cluster.
const planLimit = 2 * time.Second

// NoteRebalance says for which of some waiting pods 'schedctl rebalance' would make room.
func NoteRebalance(ctx context.Context, s *session.Session, waiting []*v1.Explanation, stale bool) {
	if len(waiting) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, planLimit)
	defer cancel()
	command, request := "schedctl rebalance", &v1.RebalanceRequest{Stale: stale}
	plan, err := session.Send(ctx, s, (*client.Client).Rebalance, request, locate.None)
	if exit.RefusedFor(err, v1.ErrorReason_ERROR_REASON_PERMISSION_DENIED) { // a writer may move only its own pods
		request.Namespace = waiting[0].Namespace
		command += " -n " + request.Namespace
		plan, _ = session.Send(ctx, s, (*client.Client).Rebalance, request, locate.None)
	}
	for _, pod := range waiting {
		if n := movesFor(pod, plan.GetMoves()); n > 0 {
			s.Out.Notef("%s would make room for %s. See '%s'.", output.Count(n, "move"), s.Out.Name(pod), command)
		} else if n := movesFor(pod, plan.GetWithForce()); n > 0 {
			s.Out.Notef("%s would make room for %s, if bare and sticky pods may move. See '%s --force'.", output.Count(n, "move"), s.Out.Name(pod), command)
		}
	}
}

func movesFor(pod object.Namespaced, moves []*v1.Move) int {
	return len(slices.DeleteFunc(slices.Clone(moves), func(m *v1.Move) bool { return object.KeyOf(m.MovedFor) != object.KeyOf(pod) }))
}
