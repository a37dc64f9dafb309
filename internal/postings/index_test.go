package postings

import (
	"fmt"
	"maps"
	"math"
	"runtime"
	"slices"
	"strconv"
	"testing"

	"github.com/schedd-project/schedd/internal/selector"
)

func TestIndexAgreesWithScan(t *testing.T) {
	for seed := range uint64(3) {
		g := newGenerator(seed)
		x, objects := NewIndex(), map[uint32]*selector.Labels{}
		var ids []uint32
		// Growing and shrinking twice takes postings through each form, both ways.
		for _, target := range []int{1200, 20, 300, 0} {
			for step := 0; len(ids) != target; step++ {
				if grow := len(ids) < target; len(ids) == 0 || grow == (g.IntN(5) > 0) {
					id := []uint32{0, 65_000, math.MaxUint32 - 999}[g.IntN(3)] + g.Uint32N(1000)
					if objects[id] == nil {
						objects[id], ids = g.labels(), append(ids, id)
						x.Add(id, objects[id])
					}
				} else {
					i := g.IntN(len(ids))
					x.Remove(ids[i], objects[ids[i]])
					delete(objects, ids[i])
					ids = slices.Delete(ids, i, i+1)
				}
				if step%3 == 0 && len(ids) > 0 {
					id := ids[g.IntN(len(ids))]
					objects[id] = relabel(x, id, objects[id], g.labels().Own)
				}
				if step%8 == 0 {
					checkSelect(t, x, objects, g.selector(t))
				}
			}
			checkKeys(t, x, objects)
		}
		if len(x.columns) != 0 || len(x.pages) != 0 || x.size != 0 || !x.all.IsEmpty() {
			t.Errorf("seed %d: the emptied index holds %+v", seed, x)
		}
	}
}

func relabel(x *Index, id uint32, before *selector.Labels, own map[string]string) *selector.Labels {
	after := *before
	after.Own = own
	x.Replace(id, before, &after, slices.DeleteFunc(slices.Clone(ownKeys), func(key string) bool {
		was, had := before.Own[key]
		is, has := own[key]
		return had == has && was == is
	}))
	return &after
}

func checkSelect(t *testing.T, x *Index, objects map[uint32]*selector.Labels, s selector.Selector) {
	t.Helper()
	for _, a := range s {
		var want []uint32
		for id, l := range objects {
			indexed := *l
			indexed.OfNamespace = nil
			if a.Matches(&indexed) {
				want = append(want, id)
			}
		}
		slices.Sort(want)
		if got := slices.Collect(x.Select(a, free)); !slices.Equal(got, want) {
			t.Fatalf("%s among %d:\n got %v\nwant %v", a, len(objects), got, want)
		}
		for first := range x.Select(a, free) {
			if first != want[0] {
				t.Fatalf("%s: a second pass starts at %d, want %d", a, first, want[0])
			}
			break
		}
		var even Subset
		for id := range objects {
			even.Put(id, id%2 == 0)
		}
		want = slices.DeleteFunc(want, func(id uint32) bool { return id%2 == 1 })
		if got := slices.Collect(x.SelectIn(&even, a, free)); !slices.Equal(got, want) {
			t.Fatalf("%s among the even ids:\n got %v\nwant %v", a, got, want)
		}
	}
}

func checkKeys(t *testing.T, x *Index, objects map[uint32]*selector.Labels) {
	t.Helper()
	used := map[string]string{}
	for _, l := range objects {
		maps.Copy(used, l.Own)
	}
	if got, want := x.Keys(), slices.Sorted(maps.Keys(used)); !slices.Equal(got, want) {
		t.Fatalf("keys %q, want %q", got, want)
	}
	for _, key := range ownKeys {
		if _, want := used[key]; x.HasKey(key) != want {
			t.Fatalf("HasKey(%q): want %t", key, want)
		}
	}
	for key, c := range x.columns {
		if c.ordered != nil && c.ordered.Len() != len(c.postings) {
			t.Fatalf("%s has %d values, but %d in order", key, len(c.postings), c.ordered.Len())
		}
	}
}

// replica returns the labels of a pod in a cluster where each app has three.
func replica(id int) *selector.Labels {
	app := "web" + strconv.Itoa(id/3)
	l := &selector.Labels{
		Name: app + "-" + strconv.Itoa(id%3), Namespace: "default", Group: app,
		Own: map[string]string{"app": app, "tier": "web", "shard": strconv.Itoa(id % 1000)},
	}
	if id < 5 {
		l.Own["gpu"] = strconv.Itoa(id)
	}
	return l
}

func TestSelectStartsFromTheNarrowestTerm(t *testing.T) {
	x := NewIndex()
	for id := range 3000 {
		x.Add(uint32(id), replica(id))
	}
	for text, want := range map[string]int{
		".namespace=default,app=web17,tier=web": 3,
		".namespace=default,app=none":           0,
		".namespace=default,.name~web17-*":      3,
		".name~web*,app~/^web17$/":              3,
		".name~*-1,gpu":                         5,
		"tier=web,gpu>2":                        2,
		"tier=web,shard in (1,2)":               6,
		"tier=web,unused":                       0,
	} {
		if got := x.narrowest(mustParse(t, "%s", text)[0], free).size; got != want {
			t.Errorf("%s starts from %d ids, want %d", text, got, want)
		}
	}
}

func TestIndexKeepsNoPointerToLabels(t *testing.T) {
	x := NewIndex()
	l := &selector.Labels{Name: "a"}
	x.Add(1, l)
	l.Name = "b"
	x.Add(2, l)
	x.Remove(3, l)
	if got := slices.Collect(x.Select(mustParse(t, ".name=a")[0], free)); !slices.Equal(got, []uint32{1}) {
		t.Errorf("got %v, want [1]", got)
	}
}

func heapInUse() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func BenchmarkIndex(b *testing.B) {
	const size = 1_000_000
	objects := make([]*selector.Labels, size)
	for id := range objects {
		objects[id] = replica(id)
	}
	before := heapInUse()
	x := NewIndex()
	for id, l := range objects {
		x.Add(uint32(id), l)
	}
	bytesPerID := (heapInUse() - before) / size

	b.Run("remove and add", func(b *testing.B) {
		for id := 0; b.Loop(); id = (id + 1) % size {
			x.Remove(uint32(id), objects[id])
			x.Add(uint32(id), objects[id])
		}
		b.ReportMetric(bytesPerID, "B/id")
	})
	for _, text := range []string{
		".namespace=default,app=web17",
		".namespace=default,.name~web17-*",
		".name~*-1,gpu",
		".namespace=default,shard=7",
		".namespace=default,tier=web",
	} {
		a := mustParse(b, "%s", text)[0]
		matches := len(slices.Collect(x.Select(a, free)))
		b.Run(fmt.Sprintf("select %s (%d)", text, matches), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				x.each(nil, a, free, func(uint32) bool { return true })
			}
		})
	}
}

// free charges nothing.
func free(int) {}
