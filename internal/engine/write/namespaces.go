package write

import (
	"slices"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/shallow"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// asStored returns an applied namespace with the settings that it omits taken from the old one, which may be nil.
// Programs apply namespaces to set labels, and must not lift a quota by that. But input that is
// whole, as pruning takes it to be, omits only what is to go.
func asStored(n *v1.Namespace, old *placement.Namespace, whole bool) *v1.Namespace {
	stored := shallow.Copy(n)
	if stored.Status, stored.Unset = nil, nil; old == nil || whole {
		return stored
	}
	if len(n.GetQuota()) == 0 && !slices.Contains(n.GetUnset(), "quota") {
		stored.Quota = old.Object.GetQuota()
	}
	if n.Weight == nil && !slices.Contains(n.GetUnset(), "weight") {
		stored.Weight = old.Object.Weight
	}
	if n.MaxPriority == nil && !slices.Contains(n.GetUnset(), "maxPriority") {
		stored.MaxPriority = old.Object.MaxPriority
	}
	return stored
}
