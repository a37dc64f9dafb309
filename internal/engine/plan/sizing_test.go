package plan

import (
	"slices"
	"testing"
)

func TestSizingFindsCountsThatCannotBeLowered(t *testing.T) {
	for _, tc := range []struct {
		name     string
		unplaced func(counts []int) int
		want     []int
	}{
		{"alike templates", func(c []int) int { return 37 - c[0] - c[1] - c[2] }, []int{37, 0, 0}},
		{"a large one", func(c []int) int { return 37 - c[0] - 10*c[1] }, []int{0, 4, 0}},
		{"each has its own pods", func(c []int) int { return max(0, 5-c[0]) + max(0, 100-c[2]) }, []int{5, 0, 100}},
		{"one does harm", func(c []int) int { return max(0, 3-c[0]) + max(0, 3-c[1]) + 9*min(1, c[2]) }, []int{3, 3, 0}},
		{"none helps", func([]int) int { return 4 }, []int{0, 0, 0}},
	} {
		got, err := newSizing(make([]int, 3), 128, func(counts []int) (merit, error) {
			left := max(0, tc.unplaced(counts))
			return merit{unplaced: left, final: left == 0}, nil
		}).solve()
		if err != nil || !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %v, %v; want %v", tc.name, got, err, tc.want)
		}
	}
}
