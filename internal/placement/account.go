package placement

import (
	"iter"
	"slices"

	"github.com/tidwall/btree"

	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/quantity"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// An Account is what the pods of one namespace use, and what they may.
type Account struct {
	Name string
	// Applied is nil for a namespace that only has pods.
	Applied *Namespace

	// used counts placed pods, and outgoing tasks whose node is not lost.
	used    model.Totals
	pending int
	quota   []model.Resource
	line    *line
	// refused has the waitlists' sections in which its quota has stopped a class, and eased
	// says that it may no longer.
	refused map[*section]struct{}
	eased   bool
	// hasTemplates is only for trimming.
	hasTemplates bool
}

// AsNamespace returns the namespace as it was applied, or else one with just its name and no revision.
func (a *Account) AsNamespace() *Namespace {
	if a.Applied != nil {
		return a.Applied
	}
	return &Namespace{Object: &v1.Namespace{Name: a.Name}}
}

// Used returns the amounts in use, as the API writes them.
func (a *Account) Used() map[string]string {
	used := make(map[string]string, len(a.used))
	for _, total := range a.used {
		used[total.Name.Value()] = total.String()
	}
	return used
}

// Pending returns how many of the namespace's pods wait.
func (a *Account) Pending() int { return a.pending }

// An AccountIndex has an account for each namespace, and the lines in which their pods wait.
type AccountIndex struct {
	work  *Work
	nodes *NodeIndex

	byName btree.Map[string, *Account]
	// common is the line of the namespaces with no weight, and weighted counts the others.
	common   *line
	weighted int
	capacity map[model.ResourceName]capacity
	// capacityVersion grows with each change to that, from 1.
	capacityVersion uint64

	// These are for the queue, which catches up when it is next asked for a class.
	changedLines []*line
	sharesAsOf   uint64 // a capacityVersion
	eased        []*Account
	// newShares is for the waitlists, each of which catches up when it is next open.
	newShares changeLog[*line]
}

// A capacity is how much of a resource the nodes have in all, and how many of them have any.
type capacity struct {
	quantity.Sum
	nodes int
}

func newAccountIndex(work *Work, nodes *NodeIndex) *AccountIndex {
	return &AccountIndex{work: work, nodes: nodes, common: newLine(nil, 1), capacityVersion: 1, capacity: map[model.ResourceName]capacity{}}
}

// From yields, from a name on, the accounts of the namespaces that were applied or have pods or outgoing tasks.
func (x *AccountIndex) From(name string) iter.Seq[*Account] {
	return func(yield func(*Account) bool) {
		for a := range ascend(x.work, &x.byName, name) {
			if (a.Applied != nil || a.pending > 0 || len(a.used) > 0) && !yield(a) {
				return
			}
		}
	}
}

// Of finds or makes the account of a namespace.
func (x *AccountIndex) Of(namespace string) *Account {
	a, found := x.byName.Get(namespace)
	if !found {
		a = &Account{Name: namespace, line: x.common}
		x.byName.Set(namespace, a)
	}
	return a
}

// Weighted reports whether any namespace has a weight. If none has, shares decide nothing.
func (x *AccountIndex) Weighted() bool { return x.weighted > 0 }

// SameLine reports whether the pods of two namespaces go by age alone.
func (x *AccountIndex) SameLine(a, b string) bool {
	return x.weighted == 0 || a == b || x.Of(a).line == x.Of(b).line
}

// ShareOf returns the largest fraction of any resource of the cluster that a namespace uses.
func (x *AccountIndex) ShareOf(a *Account) float64 { return x.largestShare(a.used, 1) }

// largestShare divides once, so that equal fractions give equal results.
func (x *AccountIndex) largestShare(used model.Totals, weight float64) (share float64) {
	x.work.addVisits(len(used))
	for _, total := range used {
		// One node that does not declare pods takes any number.
		if c := x.capacity[total.Name]; c.nodes > 0 && (total.Name != model.PodsResource || c.nodes == x.nodes.Len()) {
			share = max(share, total.Float()/(c.Float()*weight))
		}
	}
	return share
}

// large is NodeIndex.LargeFor the average node.
func (x *AccountIndex) large(p *Pod) bool {
	return p.Gang != 0 || slices.ContainsFunc(p.Spec.Requests, func(r model.Resource) bool {
		c := x.capacity[r.Name]
		return c.nodes > 0 && 2*float64(r.Amount)*float64(c.nodes) > c.Float()
	})
}

// shareOfLine is what orders the lines. Where pods request nothing and limits share out the nodes,
// every share would be 0, so a pod counts for a little by itself.
func (x *AccountIndex) shareOfLine(l *line) float64 {
	const little = 1 << 80
	return max(x.largestShare(l.used, l.weight), l.used.Of(model.PodsResource).Float()/(little*l.weight))
}

// use charges an account for what a pod or task requests, or with -1 stops.
func (x *AccountIndex) use(a *Account, requests []model.Resource, sign quantity.Amount, muted bool) {
	a.used.Add(requests, sign)
	a.line.used.Add(requests, sign)
	x.noteLine(a.line)
	if sign < 0 && !muted {
		x.ease(a)
	}
}

func (x *AccountIndex) noteLine(l *line) {
	if !l.changed {
		l.changed, x.changedLines = true, append(x.changedLines, l)
	}
}

func (x *AccountIndex) ease(a *Account) {
	if !a.eased && len(a.refused) > 0 {
		a.eased, x.eased = true, append(x.eased, a)
	}
}

func (x *AccountIndex) replaceNode(before, after *Node) {
	if before != nil && after != nil && slices.Equal(before.capacity, after.capacity) {
		return
	}
	count := func(n *Node, sign int) {
		for i := 0; n != nil && i < len(n.capacity); i++ {
			r := n.capacity[i]
			if r.Amount == 0 {
				continue
			}
			c := x.capacity[r.Name]
			c.Sum, c.nodes = c.Plus(quantity.SumOf(quantity.Amount(sign)*r.Amount)), c.nodes+sign
			if x.capacity[r.Name] = c; c.nodes == 0 {
				delete(x.capacity, r.Name)
			}
		}
	}
	count(before, -1)
	count(after, 1)
	x.capacityVersion++
}

// apply gives an account its namespace's settings, or with nil none. If that changes its line, none
// of its pods may be in the queue.
func (x *AccountIndex) apply(a *Account, n *Namespace) {
	a.Applied, a.quota = n, nil
	if n != nil {
		a.quota, _ = model.CompileResources(n.Object.GetQuota()) // it was valid when it was given
	}
	x.ease(a)
	weight := n.weight()
	if (weight == 0) != (a.line == x.common) {
		if weight == 0 {
			a.line, x.weighted = x.common, x.weighted-1
			x.common.used.AddTotals(a.used, 1)
		} else {
			a.line, x.weighted = newLine(a, weight), x.weighted+1
			a.line.used = slices.Clone(a.used)
			x.common.used.AddTotals(a.used, -1)
		}
		x.noteLine(x.common)
	}
	if weight != 0 {
		a.line.weight = weight
		x.noteLine(a.line)
	}
}

// weight returns 0 for a namespace, which may be nil, that has none.
func (n *Namespace) weight() float64 {
	if n == nil {
		return 0
	}
	return float64(n.Object.GetWeight())
}

// setApart reports whether the waiting pods of a namespace, which may be nil, need sections of their own.
func (n *Namespace) setApart() bool {
	return n.weight() != 0 || n != nil && len(n.Object.GetQuota()) > 0
}

// trim drops the accounts that nothing refers to. The templates have just marked theirs.
func (x *AccountIndex) trim() {
	for _, a := range x.byName.Values() {
		if !a.hasTemplates && a.Applied == nil {
			x.byName.Delete(a.Name)
		}
		a.hasTemplates = false
	}
}
