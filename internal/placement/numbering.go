package placement

import (
	"strconv"
	"strings"

	"github.com/schedd-project/schedd/internal/bitset"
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

func splitNumber(name string) (prefix string, number int, ok bool) {
	dash := strings.LastIndexByte(name, '-')
	digits := name[dash+1:]
	if dash < 0 || digits == "" || digits[0] == '0' && digits != "0" || digits[0] > '9' {
		return prefix, 0, false
	}
	number, err := strconv.Atoi(digits)
	return name[:dash], number, err == nil
}

// renumber notes that a pod's name is taken, or free again.
func (s *State) renumber(p *Pod, taken bool) {
	if len(s.numberings) == 0 {
		return
	}
	if prefix, number, ok := splitNumber(p.Name); ok {
		if n := s.numberings[namePrefix{p.Namespace, prefix}]; n != nil {
			n.put(number, taken)
		}
	}
}

// FirstName returns the name of the group's pod with the lowest number.
func (g *Group) FirstName() string {
	return g.Name + "-" + strconv.Itoa(int(g.Object.GetFirstNumber()))
}

// FreeNames returns the first n names, from the group's first upward, that no pod has.
func (s *State) FreeNames(g *Group, n int) []string {
	own, first := namePrefix{g.Namespace, g.Name}, int(g.Object.GetFirstNumber())
	numbers := s.numberings[own]
	if numbers == nil || numbers.first != first || numbers.taken.Len()+n > numbers.limit {
		numbers = s.numberingOf(own, first, n)
		s.numberings[own] = numbers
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

// numberingOf reaches far enough to have some numbers free.
func (s *State) numberingOf(own namePrefix, first, free int) *numbering {
	var taken []int
	end := own.prefix + "-:" // a colon sorts just after the digits
	for p := range s.Pods(own.namespace, own.prefix+"-0") {
		if s.visits++; p.Namespace != own.namespace || p.Name >= end {
			break
		}
		if prefix, number, ok := splitNumber(p.Name); ok && prefix == own.prefix {
			taken = append(taken, number)
		}
	}
	numbers := &numbering{first: first, limit: 2 * (len(taken) + free)}
	for _, number := range taken {
		numbers.put(number, true)
	}
	return numbers
}
