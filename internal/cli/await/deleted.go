package await

import (
	"context"

	"github.com/schedd-project/schedd/internal/cli/session"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Deleted waits until the groups that some changes have deleted are gone, with their pods.
func Deleted(ctx context.Context, s *session.Session, changes []*v1.Change) error {
	for _, change := range changes {
		if change.Kind == "Group" && change.Action == v1.Change_ACTION_DELETED {
			if _, err := Group(ctx, s, change); err != nil {
				return err
			}
		}
	}
	return nil
}
