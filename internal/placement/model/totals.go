package model

import "github.com/schedd-project/schedd/internal/quantity"

// Totals is the sum of what many pods request.
type Totals []Total

// A Total is the sum of one resource.
type Total struct {
	Name ResourceName
	quantity.Sum
}

// Add adds (sign 1) or takes back (sign -1) some resources.
func (t *Totals) Add(resources []Resource, sign quantity.Amount) {
	for _, r := range resources {
		t.add(r.Name, quantity.SumOf(sign*r.Amount))
	}
}

// AddTotals is Add for other totals.
func (t *Totals) AddTotals(other Totals, sign int) {
	for _, total := range other {
		if sign < 0 {
			total.Sum = total.Negated()
		}
		t.add(total.Name, total.Sum)
	}
}

// add keeps no total of zero, so that resources which were once in use cost nothing.
func (t *Totals) add(name ResourceName, sum quantity.Sum) {
	for i := range *t {
		if total := &(*t)[i]; total.Name == name {
			if total.Sum = total.Plus(sum); total.Sum == (quantity.Sum{}) {
				*total, *t = (*t)[len(*t)-1], (*t)[:len(*t)-1]
			}
			return
		}
	}
	*t = append(*t, Total{name, sum})
}

// Of returns the sum of one resource.
func (t Totals) Of(name ResourceName) quantity.Sum {
	for i := range t {
		if t[i].Name == name {
			return t[i].Sum
		}
	}
	return quantity.Sum{}
}

// AmountOf returns how much of a resource is among some.
func AmountOf(resources []Resource, name ResourceName) quantity.Amount {
	for _, r := range resources {
		if r.Name == name {
			return r.Amount
		}
	}
	return 0
}
