package quantity

import (
	"math"
	"testing"
)

func TestASumOutgrowsAnAmountAndComesBack(t *testing.T) {
	s := SumOf(1500)
	for range 1000 {
		s = s.Plus(SumOf(Max))
	}
	if got, want := s.String(), "9007199254740992001500m"; got != want || s.Amount() != math.MaxInt64 || s.Float() != 1000*float64(Max) {
		t.Errorf("got %s, as an amount %d and as a float %g; want %s", got, s.Amount(), s.Float(), want)
	}
	for range 500 {
		s = s.Plus(SumOf(-Max)).Plus(SumOf(Max).Negated())
	}
	if s.Amount() != 1500 || s.String() != "1500m" {
		t.Errorf("got %s, want 1500m", s)
	}
}
