package quantity

import (
	"math"
	"math/big"
	"math/bits"

	"k8s.io/apimachinery/pkg/api/resource"
)

// A Sum adds up amounts exactly. The memory of ten thousand large nodes is more than an Amount holds.
type Sum struct {
	high int64
	low  uint64
}

// SumOf returns the sum of one amount. A negative sum is only for adding to a larger one.
func SumOf(a Amount) Sum { return Sum{int64(a >> 63), uint64(a)} }

// Plus adds two sums.
func (s Sum) Plus(other Sum) Sum {
	low, carry := bits.Add64(s.low, other.low, 0)
	return Sum{s.high + other.high + int64(carry), low}
}

// Negated returns the sum that cancels this one.
func (s Sum) Negated() Sum { return Sum{^s.high, ^s.low}.Plus(SumOf(1)) }

// Amount returns the sum, or the most that an Amount holds.
func (s Sum) Amount() Amount {
	if s.high > 0 || s.low > math.MaxInt64 {
		return math.MaxInt64
	}
	return Amount(s.low)
}

// Float returns the sum in thousandths.
func (s Sum) Float() float64 { return math.Ldexp(float64(s.high), 64) + float64(s.low) }

// String prints the sum exactly.
func (s Sum) String() string {
	if a := s.Amount(); a < math.MaxInt64 {
		return a.String()
	}
	n := big.NewInt(s.high)
	n.Add(n.Lsh(n, 64), new(big.Int).SetUint64(s.low))
	q := resource.MustParse(n.String() + "m")
	return q.String()
}
