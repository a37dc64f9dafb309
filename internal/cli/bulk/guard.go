package bulk

import (
	"cmp"
	"context"
	"math"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/manifest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// noRevision is a revision that no group has. As a condition, it says that the group must not exist.
const noRevision = math.MaxUint64

// A Guard keeps a write from replacing or deleting a group of another kind. It makes the
// revisions that it saw conditions of the write, so that nothing can slip in between.
// When one of them fails, the command checks again.
type Guard struct {
	stored *Stored
	input  *manifest.Bundle
	force  bool
	// asGiven has a copy of each group from before it was fitted to the stored one.
	asGiven map[object.Key]*v1.Group
	checked bool
}

// NewGuard must come before b is split, since the conditions take room. With force it
// refuses nothing, and sets no conditions.
func NewGuard(stored *Stored, b *manifest.Bundle, force bool) *Guard {
	k := &Guard{stored: stored, input: b, force: force, asGiven: map[object.Key]*v1.Group{}}
	for _, g := range b.Groups {
		if force {
			g.Status = nil
		} else if g.GetStatus().GetRevision() == 0 {
			g.Status = &v1.GroupStatus{Revision: noRevision}
		}
		k.asGiven[object.KeyOf(g)] = proto.CloneOf(g)
	}
	return k
}

// Ref returns the reference by which to delete one of the input's groups.
func (k *Guard) Ref(g *v1.Group) *v1.GroupRef {
	ref := &v1.GroupRef{Namespace: g.Namespace, Name: g.Name}
	if !k.force {
		ref.Revision = noRevision
	}
	return ref
}

// CheckApply readies groups to replace the stored ones, and reports whether any of their
// conditions has changed.
func (k *Guard) CheckApply(ctx context.Context, groups []*v1.Group, where locate.Locator) (changed bool, _ error) {
	const advice = "Workloads of different kinds need different names. --force replaces the stored one, which may move or remove its pods."
	if err := check(ctx, k, groups, where, advice); err != nil {
		return false, err
	}
	for _, g := range groups {
		last, given := g.GetStatus().GetRevision(), k.asGiven[object.KeyOf(g)]
		proto.Reset(g)
		proto.Merge(g, given)
		if g.GetStatus().GetRevision() == noRevision { // or else it is a saved copy, with its own
			g.Status.Revision = k.revision(g)
		}
		changed = changed || g.GetStatus().GetRevision() != last
	}
	return changed, k.stored.Fit(ctx, k.input, groups)
}

// CheckDelete is CheckApply for a deletion.
func (k *Guard) CheckDelete(ctx context.Context, refs []*v1.GroupRef, where locate.Locator) (changed bool, _ error) {
	if err := check(ctx, k, refs, where, "--force deletes the stored one, with its pods."); err != nil {
		return false, err
	}
	for _, ref := range refs {
		if ref.Revision != 0 && ref.Revision != k.revision(ref) {
			ref.Revision, changed = k.revision(ref), true
		}
	}
	return changed, nil
}

func (k *Guard) revision(g object.Namespaced) uint64 {
	return cmp.Or(k.stored.Of(g).GetStatus().GetRevision(), noRevision)
}

// check reads the named groups, and refuses those of another kind. Its first call makes do
// with what was read along with the input.
func check[O object.Namespaced](ctx context.Context, k *Guard, named []O, where locate.Locator, advice string) error {
	given := make([]*v1.Group, len(named))
	for i, o := range named {
		given[i] = cmp.Or(k.asGiven[object.KeyOf(o)], &v1.Group{Namespace: o.GetNamespace(), Name: o.GetName()})
		if k.checked {
			delete(k.stored.groups, object.KeyOf(o))
		}
	}
	k.checked = true
	if err := k.stored.Read(ctx, given); err != nil {
		return err
	}
	if problems := k.stored.OtherKinds(given, where); problems != nil && !k.force {
		f := exit.BadInput(problems)
		f.Status = exit.Failed
		return f.Because(exit.SpecDiffers).Advise("%s", advice)
	}
	return nil
}
