package model

import (
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"unique"

	"github.com/schedd-project/schedd/internal/quantity"
)

// A ResourceName is interned, so that comparing two is comparing pointers.
type ResourceName = unique.Handle[string]

// PodsResource is the resource of which every pod takes one. A node that does not declare
// it has no limit.
var PodsResource = unique.Make(quantity.Pods)

// A Resource is an amount that a pod requests or a node has.
type Resource struct {
	Name   ResourceName
	Amount quantity.Amount
}

// CompileResources returns the amounts by name.
func CompileResources(quantities map[string]string) ([]Resource, error) {
	amounts := make([]Resource, 0, len(quantities)+1)
	for _, name := range slices.Sorted(maps.Keys(quantities)) {
		amount, err := quantity.Parse(quantities[name])
		if err != nil {
			return nil, fmt.Errorf("resource %q: %w", name, err)
		}
		amounts = append(amounts, Resource{unique.Make(name), amount})
	}
	return amounts, nil
}

// RequestsKey is equal for equal requests.
func RequestsKey(requests []Resource) string {
	var key []byte
	for _, r := range requests {
		key = fmt.Appendf(key, "%s=%d,", r.Name.Value(), int64(r.Amount))
	}
	return string(key)
}

// MinRequests lowers a, in place, to what both a and b ask for.
func MinRequests(a, b []Resource) []Resource {
	kept := a[:0]
	for _, r := range a {
		if at := slices.IndexFunc(b, func(other Resource) bool { return other.Name == r.Name }); at >= 0 {
			kept = append(kept, Resource{r.Name, min(r.Amount, b[at].Amount)})
		}
	}
	return kept
}

// AddRequests adds some times over, to each resource of a total, what requests has of it. A sum
// that cannot be counted stays at the most that can.
func AddRequests(total, requests []Resource, times int) {
	for i, t := range total {
		if at := slices.IndexFunc(requests, func(r Resource) bool { return r.Name == t.Name }); at < 0 {
			continue
		} else if each := requests[at].Amount; quantity.Amount(times) <= (quantity.Max-t.Amount)/each {
			total[i].Amount += quantity.Amount(times) * each
		} else {
			total[i].Amount = quantity.Max
		}
	}
}

// A Usage is a node's capacity and how much of it is used. It is a short list rather than
// a column per resource, so that rare resources cost nothing on the nodes without them.
type Usage []usageItem

type usageItem struct {
	name           ResourceName
	capacity, used quantity.Amount
}

// NewUsage returns the usage of an empty node.
func NewUsage(capacity []Resource) Usage {
	u := make(Usage, len(capacity))
	for i, c := range capacity {
		u[i] = usageItem{name: c.Name, capacity: c.Amount}
	}
	return u
}

func (u Usage) find(name ResourceName) *usageItem {
	for i := range u {
		if u[i].name == name {
			return &u[i]
		}
	}
	return nil
}

// Free returns what is left of a resource. That is negative if adoption or a lower
// capacity has overfilled the node.
func (u Usage) Free(name ResourceName) quantity.Amount {
	if item := u.find(name); item != nil {
		return item.capacity - item.used
	}
	if name == PodsResource {
		return quantity.Max
	}
	return 0
}

// Fits reports whether there is room for all the requests.
func (u Usage) Fits(requests []Resource) bool {
	for _, r := range requests {
		if u.Free(r.Name) < r.Amount {
			return false
		}
	}
	return true
}

// FitsWhenEmpty reports whether the node has the capacity for all the requests.
func (u Usage) FitsWhenEmpty(requests []Resource) bool {
	return !slices.ContainsFunc(requests, func(r Resource) bool {
		item := u.find(r.Name)
		return item == nil && r.Name != PodsResource || item != nil && item.capacity < r.Amount
	})
}

// Overfull reports whether more of some resource is used than the node has.
func (u Usage) Overfull() bool {
	return slices.ContainsFunc(u, func(item usageItem) bool { return item.used > item.capacity })
}

// Times returns how many times over the requests fit, up to a limit.
func (u Usage) Times(requests []Resource, limit int64) int64 {
	for _, r := range requests {
		limit = min(limit, int64(max(0, u.Free(r.Name))/r.Amount))
	}
	return limit
}

// Use takes (sign 1) or returns (sign -1) what a pod requests.
func (u *Usage) Use(requests []Resource, sign quantity.Amount) {
	for _, r := range requests {
		if item := u.find(r.Name); item != nil {
			item.used += sign * r.Amount
		} else if r.Name != PodsResource {
			*u = append(*u, usageItem{name: r.Name, used: sign * r.Amount})
		}
	}
}

// Allocated returns the amounts in use, as the API writes them.
func (u Usage) Allocated() map[string]string {
	allocated := map[string]string{}
	for _, item := range u {
		if item.used != 0 {
			allocated[item.name.Value()] = item.used.String()
		}
	}
	return allocated
}

// CanAdd reports whether the totals can take some requests without overflowing.
func (u Usage) CanAdd(requests []Resource) bool {
	return !slices.ContainsFunc(requests, func(r Resource) bool {
		item := u.find(r.Name)
		return item != nil && !quantity.CanAdd(item.used, r.Amount)
	})
}

// FullShare is a share of 1. A share is a fixed-point fraction of capacity, which stops
// just short of 256. Equal fractions give equal shares, on every machine.
const (
	FullShare = 1 << 32
	maxShare  = 1<<40 - 1
)

// LargestShare returns the used share of the fullest resource, which is the node's load.
func (u Usage) LargestShare() uint64 {
	var largest uint64
	for _, item := range u {
		if item.capacity == 0 || item.used == 0 {
			continue
		}
		high, low := bits.Mul64(uint64(item.used), FullShare)
		if high >= uint64(item.capacity) {
			return maxShare
		}
		share, _ := bits.Div64(high, low, uint64(item.capacity))
		largest = max(largest, share)
	}
	return min(largest, maxShare)
}
