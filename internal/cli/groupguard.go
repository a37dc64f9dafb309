package cli

import (
	"context"
	"math"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/manifest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// noRevision is the condition that a group does not exist, since none has it.
const noRevision = math.MaxUint64

// A groupGuard looks at the stored groups that an Apply would replace. It makes the
// revisions that it saw conditions, so that nothing can slip in before the write.
type groupGuard struct {
	*app
	force bool
	input *manifest.Bundle
	// asGiven holds a copy of each group from before it was fitted to the stored one.
	asGiven map[*v1.Group]*v1.Group
}

// guardGroups must come before the input is split, since the conditions take room.
func (a *app) guardGroups(b *manifest.Bundle, force bool) groupGuard {
	guard := groupGuard{a, force, b, map[*v1.Group]*v1.Group{}}
	for _, g := range b.Groups {
		if force {
			g.Status = nil
		} else if g.GetStatus().GetRevision() == 0 {
			g.Status = &v1.GroupStatus{Revision: noRevision}
		}
		guard.asGiven[g] = proto.CloneOf(g)
	}
	return guard
}

// check fails if a stored group is of another kind, and otherwise readies groups to
// replace the stored ones. It reports whether any of its conditions has changed.
func (k groupGuard) check(ctx context.Context, groups []*v1.Group, where locator) (changed bool, err error) {
	stored, err := k.storedGroups(ctx, groups, false)
	if err != nil {
		return false, err
	}
	for _, g := range groups {
		last := g.GetStatus().GetRevision()
		proto.Reset(g)
		proto.Merge(g, k.asGiven[g])
		if old := stored[keyOf(g.Namespace, g.Name)]; old != nil && g.GetStatus().GetRevision() == noRevision {
			g.Status.Revision = old.GetStatus().GetRevision()
		}
		changed = changed || g.GetStatus().GetRevision() != last
	}
	if problems := k.otherKinds(groups, stored, where); problems != nil && !k.force {
		return false, (&failure{status: exitFailed, problems: problems}).
			advise("Workloads of different kinds need different names. --force replaces the stored one, which may move or remove its pods.")
	}
	return changed, k.fitToStored(ctx, k.input, groups, stored, false)
}
