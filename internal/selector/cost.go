package selector

import "regexp/syntax"

// Costs say roughly how long a match takes, where that of a few plain terms is 1.
const (
	termsPerUnit, instructionsPerUnit = 4, 64
	// A step is one way of matching, taken over one byte.
	stepsPerUnit = 2
	// Patterns and values up to these sizes cost no more than their instructions.
	usualWidth, usualBytes = 4, 10
)

// Cost is for values of a usual length.
func (a Alternative) Cost() int { return a.CostOn(nil) }

// CostOn is for the values of some labels, which may be nil.
func (a Alternative) CostOn(l *Labels) int {
	cost := 1 + len(a)/termsPerUnit
	for i := range a {
		if p := a[i].pattern; p != nil {
			var value string
			if l != nil && p.width > usualWidth {
				value, _ = l.Get(a[i].Key)
			}
			cost += p.costOn(value)
		}
	}
	return cost
}

// CostOn is for one value.
func (t Term) CostOn(value string) int { return 1 + t.pattern.costOn(value) }

// Cost is the sum of the alternatives' costs.
func (s Selector) Cost() int { return s.CostOn(nil) }

// CostOn is the sum of the alternatives' costs.
func (s Selector) CostOn(l *Labels) (cost int) {
	for _, a := range s {
		cost += a.CostOn(l)
	}
	return cost
}

func (p *pattern) costOn(value string) int {
	if p == nil || p.re == nil {
		return 0
	}
	return 2 + p.size/instructionsPerUnit + max(0, p.width-usualWidth)*max(usualBytes, len(value))/stepsPerUnit
}

// widthOf estimates how many ways of matching are followed at once, each over the whole value.
// fixed says that the expression can begin at only one place.
func widthOf(re *syntax.Regexp, fixed bool) (width int) {
	switch re.Op {
	case syntax.OpConcat:
		for _, sub := range re.Sub {
			w := widthOf(sub, fixed)
			width, fixed = width+w, sub.Op == syntax.OpBeginText || fixed && w == 0
		}
	case syntax.OpAlternate:
		// The parser merges branches that begin alike, so at one place only one literal goes on.
		widest := 0
		for _, sub := range re.Sub {
			if steps := sequence(sub); len(steps) == 0 || steps[0].Op != syntax.OpLiteral {
				width += 1 + widthOf(sub, fixed)
			} else if fixed {
				widest = max(widest, widthOf(sub, fixed))
			} else {
				width += widthOf(sub, fixed)
			}
		}
		width += widest
	case syntax.OpCapture:
		width = widthOf(re.Sub[0], fixed)
	case syntax.OpStar, syntax.OpPlus, syntax.OpQuest:
		width = 1 + widthOf(re.Sub[0], false)
	case syntax.OpRepeat:
		const timesPerWay = 8
		times := max(1, re.Min, re.Max)
		width = 1 + times/timesPerWay + times*widthOf(re.Sub[0], false)
	default:
	}
	return width
}
