package placement

import (
	"strconv"
	"strings"

	"github.com/schedd-project/schedd/internal/bitset"
)

// No group gets as far as maxNumber, so pods named with more are in nobody's way.
const maxNumber = 1 << 26

// A namePrefix is what the pods PREFIX-0, PREFIX-1 and so on have in common.
type namePrefix struct{ namespace, prefix string }

// A numbering is the numbers that are taken after a prefix, by any pod.
type numbering struct {
	cached
	taken bitset.Set
}

func splitNumber(p *Pod) (prefix namePrefix, number int, ok bool) {
	dash := strings.LastIndexByte(p.Name, '-')
	digits := p.Name[dash+1:]
	if dash < 0 || digits == "" || digits[0] == '0' && digits != "0" || digits[0] > '9' {
		return prefix, 0, false
	}
	number, err := strconv.Atoi(digits)
	return namePrefix{p.Namespace, p.Name[:dash]}, number, err == nil && number < maxNumber
}

// renumber notes that a pod's name is taken, or free again.
func (s *State) renumber(p *Pod, taken bool) {
	if len(s.numberings) == 0 {
		return
	}
	if prefix, number, ok := splitNumber(p); ok && s.numberings[prefix] != nil {
		s.numberings[prefix].taken.Put(number, taken)
	}
}

// FreeNames returns the first n names of NAME-0 upward that no pod has.
func (s *State) FreeNames(g *Group, n int) []string {
	own := namePrefix{g.Namespace, g.Name}
	numbers := s.numberings[own]
	if numbers == nil {
		numbers = &numbering{}
		for p := range s.Pods(g.Namespace, g.Name+"-0") {
			if s.visits++; p.Namespace != g.Namespace || p.Name >= g.Name+"-:" {
				break
			}
			if prefix, number, ok := splitNumber(p); ok && prefix == own {
				numbers.taken.Put(number, true)
			}
		}
		s.numberings[own] = numbers
	}
	numbers.touch()

	names := make([]string, 0, n)
	for number := numbers.taken.FirstAbsent(); len(names) < n; number++ {
		if !numbers.taken.Has(number) {
			names = append(names, g.Name+"-"+strconv.Itoa(number))
		}
	}
	return names
}
