package cli

import (
	"cmp"
	"context"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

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
