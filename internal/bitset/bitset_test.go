package bitset

import (
	"math/rand/v2"
	"slices"
	"testing"
)

const universe = 300

// randomSet returns one set in all three forms.
func randomSet(rng *rand.Rand) (dense Set, sparse Sparse, plain [universe]bool) {
	limit := 1 + rng.IntN(universe)
	for range rng.IntN(400) {
		i, member := rng.IntN(limit), rng.IntN(3) > 0
		dense.Put(i, member)
		sparse.Put(i, member)
		plain[i] = member
	}
	return dense, sparse, plain
}

func members(has func(int) bool) []int {
	var all []int
	for i := range universe {
		if has(i) {
			all = append(all, i)
		}
	}
	return all
}

func TestSetOperations(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 500 {
		a, _, inA := randomSet(rng)
		b, sparseB, inB := randomSet(rng)
		both := members(func(i int) bool { return inA[i] && inB[i] })
		onlyA := members(func(i int) bool { return inA[i] && !inB[i] })
		check := func(name string, op func(Set), want []int) {
			got := slices.Clone(a)
			op(got)
			if !slices.Equal(slices.Collect(got.All()), want) || got.Len() != len(want) || got.Empty() != (want == nil) {
				t.Fatalf("%s = %v, want %v", name, slices.Collect(got.All()), want)
			}
		}
		check("And", func(s Set) { s.And(b) }, both)
		check("AndNot", func(s Set) { s.AndNot(b) }, onlyA)
		check("Subtract", func(s Set) { s.Subtract(sparseB) }, onlyA)
		if a.Intersects(sparseB) != (both != nil) {
			t.Fatalf("Intersects is wrong for sets that share %v", both)
		}
	}
}

func TestSparseOperations(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	for range 500 {
		a, sparseA, inA := randomSet(rng)
		b, sparseB, inB := randomSet(rng)
		check := func(name string, got Sparse, has func(int) bool) {
			want := members(has)
			if !slices.Equal(slices.Collect(got.All()), want) || !slices.Equal(members(got.Has), want) ||
				(len(got) == 0) != (want == nil) || want != nil && got.First() != want[0] {
				t.Fatalf("%s = %v, want %v", name, got, want)
			}
		}
		both, onlyA := func(i int) bool { return inA[i] && inB[i] }, func(i int) bool { return inA[i] && !inB[i] }
		check("Sparse", a.Sparse(), a.Has)
		check("Outside", a.Outside(b), onlyA)
		check("AppendOutside", Sparse{}.AppendOutside(sparseA, b), onlyA)
		check("AppendCommon", Sparse{}.AppendCommon(sparseA, sparseB), both)
		sparseA.And(b)
		check("And", sparseA, both)
	}
}

func TestScoresAgreeWithPlainArithmetic(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	var scores Scores
	for range 500 {
		set, _, inSet := randomSet(rng)
		var want [universe]uint64
		scores.Reset(set)
		for range rng.IntN(6) {
			n := rng.Uint64N(1 << rng.IntN(40))
			dense, sparse, plain := randomSet(rng)
			if rng.IntN(2) == 0 {
				scores.Add(n, dense)
			} else {
				scores.AddSparse(n, sparse)
			}
			for _, i := range members(func(i int) bool { return plain[i] }) {
				want[i] += n
			}
		}
		keep, extreme, lowest := scores.KeepLowest, slices.Min[[]uint64], rng.IntN(2) == 0
		if !lowest {
			keep, extreme = scores.KeepHighest, slices.Max[[]uint64]
		}
		var all []uint64
		for i := range set.All() {
			if scores.Of(i) != want[i] {
				t.Fatalf("score of %d = %d, want %d", i, scores.Of(i), want[i])
			}
			all = append(all, want[i])
		}
		keep()
		best := members(func(i int) bool { return inSet[i] && want[i] == extreme(all) })
		if got := slices.Collect(set.All()); !slices.Equal(got, best) {
			t.Fatalf("lowest %t: kept %v, want %v", lowest, got, best)
		}
	}
}
