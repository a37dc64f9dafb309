package await

import (
	"context"

	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/lookup"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/session"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Deleted waits until the groups that some changes have deleted are gone, with their pods.
func Deleted(ctx context.Context, s *session.Session, changes []*v1.Change) error {
	var deleted []*v1.Group
	for _, change := range changes {
		if change.Kind == "Group" && change.Action == v1.Change_ACTION_DELETED {
			deleted = append(deleted, &v1.Group{Namespace: change.Namespace, Name: change.Name})
		}
	}
	// Only a large one outlasts the call, so most need no request of their own.
	left, err := lookup.Groups(ctx, s, deleted, false)
	if err != nil {
		return exit.From(err).Advise("The deletion was accepted, and goes on without this command.")
	}
	for _, g := range deleted {
		if left[object.KeyOf(g)] != nil {
			if _, err := Group(ctx, s, g); err != nil {
				return err
			}
		}
	}
	return nil
}
