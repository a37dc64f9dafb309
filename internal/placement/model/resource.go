package model

import (
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"unique"

	"github.com/schedd-project/schedd/internal/quantity"
)

// Resource names are compared as pointers.
type ResourceName = unique.Handle[string]

var PodsResource = unique.Make(quantity.Pods)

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

// A Usage is a node's resources. It is a short list rather than a column per
// resource, so that rare resources cost nothing on the nodes without them.
type Usage []usageItem

func (s Usage) find(name ResourceName) *usageItem {
	for i := range s {
		if s[i].name == name {
			return &s[i]
		}
	}
	return nil
}

// Free is negative for a resource that adoption or shrinking has overfilled.
func (s Usage) Free(name ResourceName) quantity.Amount {
	if item := s.find(name); item != nil {
		return item.capacity - item.used
	}
	if name == PodsResource {
		return quantity.Max
	}
	return 0
}

func (s Usage) Fits(requests []Resource) bool {
	for _, r := range requests {
		if s.Free(r.Name) < r.Amount {
			return false
		}
	}
	return true
}

func (s Usage) Overfull() bool {
	for i := range s {
		if s[i].used > s[i].capacity {
			return true
		}
	}
	return false
}

// Times returns how many times over the requests fit, up to a limit.
func (s Usage) Times(requests []Resource, limit int64) int64 {
	for _, r := range requests {
		limit = min(limit, int64(max(0, s.Free(r.Name))/r.Amount))
	}
	return limit
}

// Use takes (sign 1) or returns (sign -1) what a pod requests.
func (s *Usage) Use(requests []Resource, sign quantity.Amount) {
	for _, r := range requests {
		if item := s.find(r.Name); item != nil {
			item.used += sign * r.Amount
		} else if r.Name != PodsResource {
			*s = append(*s, usageItem{name: r.Name, used: sign * r.Amount})
		}
	}
}

func (s Usage) Allocated() map[string]string {
	allocated := map[string]string{}
	for _, item := range s {
		if item.used != 0 {
			allocated[item.name.Value()] = item.used.String()
		}
	}
	return allocated
}

func (s Usage) LargestShare() uint64 {
	var largest uint64
	for _, item := range s {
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

// Declares reports whether the node has a capacity for a resource.
func (s Usage) Declares(name ResourceName) bool {
	item := s.find(name)
	return item != nil && item.declared
}

// CanAdd reports whether the totals can take some requests without overflowing.
func (s Usage) CanAdd(requests []Resource) bool {
	return !slices.ContainsFunc(requests, func(r Resource) bool {
		item := s.find(r.Name)
		return item != nil && !quantity.CanAdd(item.used, r.Amount)
	})
}

type usageItem struct {
	name           ResourceName
	capacity, used quantity.Amount
	// declared is false for a resource that only an adopted pod brought.
	declared bool
}

func NewUsage(capacity []Resource) Usage {
	s := make(Usage, len(capacity))
	for i, c := range capacity {
		s[i] = usageItem{name: c.Name, capacity: c.Amount, declared: true}
	}
	return s
}

// A share is a fixed-point fraction of capacity, which stops just short of 256
// times over. Equal fractions give equal shares, on every machine.
const (
	FullShare = 1 << 32
	maxShare  = 1<<40 - 1
)
