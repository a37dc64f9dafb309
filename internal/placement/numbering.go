package placement

import (
	"strconv"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
)

// A namePrefix is what the pods PREFIX-0, PREFIX-1 and so on have in common.
type namePrefix struct{ namespace, prefix string }

// A numbering is the numbers that are taken after a prefix, by any pod, counted from
// first. It leaves out those from limit on, or one pod named after a date would cost
// megabytes.
type numbering struct {
	cached
	taken        bitset.Set
	first, limit int
}

func (n *numbering) put(number int, taken bool) {
	if number -= n.first; number >= 0 && number < n.limit {
		n.taken.Put(number, taken)
	}
}

// renumber notes that a pod's name is taken, or free again.
func (x *MemberIndex) renumber(p *Pod, taken bool) {
	if len(x.numberings) == 0 {
		return
	}
	if prefix, number, ok := model.SplitNumber(p.Name); ok {
		if n := x.numberings[namePrefix{p.Namespace, prefix}]; n != nil {
			n.put(number, taken)
		}
	}
}

// FreeNames returns the first n names, from the group's first upward, that no pod has.
func (x *MemberIndex) FreeNames(g *Group, n int) []string {
	own, first := namePrefix{g.Namespace, g.Name}, int(g.Object.GetFirstNumber())
	numbers := x.numberings[own]
	if numbers == nil || numbers.first != first || numbers.taken.Len()+n > numbers.limit {
		numbers = x.numberingOf(own, first, n)
		x.numberings[own] = numbers
	}
	numbers.touch()

	names := make([]string, 0, n)
	for number := numbers.taken.FirstAbsent(); len(names) < n; number++ {
		if !numbers.taken.Has(number) {
			names = append(names, g.Name+"-"+strconv.Itoa(first+number))
		}
	}
	return names
}

// numberingOf builds a numbering whose limit leaves some numbers free.
func (x *MemberIndex) numberingOf(own namePrefix, first, free int) *numbering {
	var taken []int
	end := own.prefix + "-:" // a colon sorts just after the digits
	for p := range x.pods.From(own.namespace, own.prefix+"-0") {
		if p.Namespace != own.namespace || p.Name >= end {
			break
		}
		if prefix, number, ok := model.SplitNumber(p.Name); ok && prefix == own.prefix {
			taken = append(taken, number)
		}
	}
	numbers := &numbering{first: first, limit: 2 * (len(taken) + free)}
	for _, number := range taken {
		numbers.put(number, true)
	}
	return numbers
}
