package placement

import (
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"unique"

	"github.com/schedd-project/schedd/internal/quantity"
)

// Resource names are compared as pointers.
type resourceName = unique.Handle[string]

var podsResource = unique.Make(quantity.Pods)

type resourceAmount struct {
	name   resourceName
	amount quantity.Amount
}

// compileResources returns the amounts by name.
func compileResources(quantities map[string]string) ([]resourceAmount, error) {
	amounts := make([]resourceAmount, 0, len(quantities)+1)
	for _, name := range slices.Sorted(maps.Keys(quantities)) {
		amount, err := quantity.Parse(quantities[name])
		if err != nil {
			return nil, fmt.Errorf("resource %q: %w", name, err)
		}
		amounts = append(amounts, resourceAmount{unique.Make(name), amount})
	}
	return amounts, nil
}

// requestsKey is equal for equal requests.
func requestsKey(requests []resourceAmount) string {
	var key []byte
	for _, r := range requests {
		key = fmt.Appendf(key, "%s=%d,", r.name.Value(), int64(r.amount))
	}
	return string(key)
}

// lesserRequests lowers a, in place, to what both a and b ask for.
func lesserRequests(a, b []resourceAmount) []resourceAmount {
	kept := a[:0]
	for _, r := range a {
		if at := slices.IndexFunc(b, func(other resourceAmount) bool { return other.name == r.name }); at >= 0 {
			kept = append(kept, resourceAmount{r.name, min(r.amount, b[at].amount)})
		}
	}
	return kept
}

// A stock is a node's resources. It is a short list rather than a column per
// resource, so that rare resources cost nothing on the nodes without them.
type stock []stockItem

type stockItem struct {
	name           resourceName
	capacity, used quantity.Amount
	// declared is false for a resource that only an adopted pod brought.
	declared bool
}

func newStock(capacity []resourceAmount) stock {
	s := make(stock, len(capacity))
	for i, c := range capacity {
		s[i] = stockItem{name: c.name, capacity: c.amount, declared: true}
	}
	return s
}

func (s stock) find(name resourceName) *stockItem {
	for i := range s {
		if s[i].name == name {
			return &s[i]
		}
	}
	return nil
}

// free is negative for a resource that adoption or shrinking has overfilled.
func (s stock) free(name resourceName) quantity.Amount {
	if item := s.find(name); item != nil {
		return item.capacity - item.used
	}
	if name == podsResource {
		return quantity.Max
	}
	return 0
}

func (s stock) fits(requests []resourceAmount) bool {
	for _, r := range requests {
		if s.free(r.name) < r.amount {
			return false
		}
	}
	return true
}

func (s stock) overfull() bool {
	for i := range s {
		if s[i].used > s[i].capacity {
			return true
		}
	}
	return false
}

// times returns how many times over the requests fit, up to a limit.
func (s stock) times(requests []resourceAmount, limit int64) int64 {
	for _, r := range requests {
		limit = min(limit, int64(max(0, s.free(r.name))/r.amount))
	}
	return limit
}

// use takes (sign 1) or returns (sign -1) what a pod requests.
func (s *stock) use(requests []resourceAmount, sign quantity.Amount) {
	for _, r := range requests {
		if item := s.find(r.name); item != nil {
			item.used += sign * r.amount
		} else if r.name != podsResource {
			*s = append(*s, stockItem{name: r.name, used: sign * r.amount})
		}
	}
}

func (s stock) allocated() map[string]string {
	allocated := map[string]string{}
	for _, item := range s {
		if item.used != 0 {
			allocated[item.name.Value()] = item.used.String()
		}
	}
	return allocated
}

// A share is a fixed-point fraction of capacity, which stops just short of 256
// times over. Equal fractions give equal shares, on every machine.
const (
	fullShare = 1 << 32
	maxShare  = 1<<40 - 1
)

func (s stock) largestShare() uint64 {
	var largest uint64
	for _, item := range s {
		if item.capacity == 0 || item.used == 0 {
			continue
		}
		high, low := bits.Mul64(uint64(item.used), fullShare)
		if high >= uint64(item.capacity) {
			return maxShare
		}
		share, _ := bits.Div64(high, low, uint64(item.capacity))
		largest = max(largest, share)
	}
	return min(largest, maxShare)
}

func (s *State) declare(capacity []resourceAmount, delta int) {
	for _, c := range capacity {
		if s.declared[c.name] += delta; s.declared[c.name] == 0 {
			delete(s.declared, c.name)
		}
	}
}

// CanCount reports whether the node's totals can take the spec's requests
// without overflowing. Only adoption can get that far.
func (s *State) CanCount(node string, spec *Spec) bool {
	stock := s.host(node).stock
	return !slices.ContainsFunc(spec.requests, func(r resourceAmount) bool {
		item := stock.find(r.name)
		return item != nil && !quantity.CanAdd(item.used, r.amount)
	})
}
