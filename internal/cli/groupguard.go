package cli

import (
	"cmp"
	"context"
	"math"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/manifest/fleet"
	"github.com/schedd-project/schedd/internal/manifest/kubernetes"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// noRevision is the condition that a group does not exist, since none has it.
const noRevision = math.MaxUint64

// A groupGuard looks at the stored groups that an Apply would replace. It makes the
// revisions that it saw conditions, so that nothing can slip in before the write.
type groupGuard struct {
	*app
	force bool
	// asGiven holds a copy of each group from before it was fitted to the stored one.
	asGiven map[*v1.Group]*v1.Group
}

// guardGroups must come before the input is split, since the conditions take room.
func (a *app) guardGroups(groups []*v1.Group, force bool) groupGuard {
	guard := groupGuard{a, force, map[*v1.Group]*v1.Group{}}
	for _, g := range groups {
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
	return changed, k.fitToStored(ctx, groups, stored, false)
}

// fitToStored edits the imported groups whose meaning depends on what is there.
func (a *app) fitToStored(ctx context.Context, groups []*v1.Group, stored map[nameKey]*v1.Group, stale bool) error {
	var namespaces []string
	for _, g := range groups {
		if old := stored[keyOf(g.Namespace, g.Name)]; !ofOtherKind(old, g) {
			kubernetes.Over(g, old)
		}
		if fleet.Replaces(g) {
			namespaces = append(namespaces, keyOf(g.Namespace, g.Name).namespace)
		}
	}
	var neighbours []*v1.Group
	for _, namespace := range distinct(namespaces) {
		r, err := send(ctx, a, paged((*client.Client).AllGroups), &v1.ListGroupsRequest{Namespace: namespace, Stale: stale}, unlocated)
		if err != nil {
			return err
		}
		neighbours = append(neighbours, r.Groups...)
	}
	fleet.Outrank(groups, neighbours)
	return nil
}

// A deletionGuard is a groupGuard for Delete. It also keeps the groups that it has read.
type deletionGuard struct {
	*app
	given  map[*v1.GroupRef]*v1.Group
	stored map[nameKey]*v1.Group
}

func (a *app) guardDeletion(refs []*v1.GroupRef, guarded []*v1.Group) deletionGuard {
	guard := deletionGuard{a, map[*v1.GroupRef]*v1.Group{}, map[nameKey]*v1.Group{}}
	for i, g := range guarded {
		guard.given[refs[i]], refs[i].Revision = g, noRevision
	}
	return guard
}

func (k deletionGuard) check(ctx context.Context, refs []*v1.GroupRef, where locator) (changed bool, err error) {
	groups := make([]*v1.Group, len(refs))
	for i, ref := range refs {
		groups[i] = cmp.Or(k.given[ref], &v1.Group{Namespace: ref.Namespace, Name: ref.Name})
	}
	stored, err := k.storedGroups(ctx, groups, false)
	if err != nil {
		return false, err
	}
	if problems := k.otherKinds(groups, stored, where); problems != nil && len(k.given) > 0 {
		return false, (&failure{status: exitFailed, problems: problems}).advise("--force deletes the stored one, with its pods.")
	}
	for _, ref := range refs {
		key := keyOf(ref.Namespace, ref.Name)
		k.stored[key] = stored[key]
		if revision := cmp.Or(stored[key].GetStatus().GetRevision(), noRevision); ref.Revision != 0 && ref.Revision != revision {
			ref.Revision, changed = revision, true
		}
	}
	return changed, nil
}

// again readies a request that failed with err for another try, if the conditions were why.
func (k deletionGuard) again(ctx context.Context, refs []*v1.GroupRef, where locator, err error) (changed bool, _ error) {
	if refusedFor(err, v1.ErrorReason_ERROR_REASON_STALE_REVISION) {
		return k.check(ctx, refs, where)
	}
	if refusedFor(err, v1.ErrorReason_ERROR_REASON_NOT_SUPPORTED) { // by an older daemon
		for _, ref := range refs {
			changed, ref.Revision = changed || ref.Revision != 0, 0
		}
	}
	return changed, nil
}
