// Package order has the comparison that the standard cmp package lacks.
package order

// TrueFirst compares as cmp.Compare does, with true before false.
func TrueFirst(x, y bool) int {
	switch {
	case x == y:
		return 0
	case x:
		return -1
	}
	return 1
}
