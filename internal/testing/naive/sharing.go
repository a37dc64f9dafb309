package naive

import (
	"cmp"
	"math/big"
	"slices"
	"strconv"
	"time"

	"github.com/schedd-project/schedd/internal/quantity"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// This file restates docs/sharing.md. An outgoing task is to be listed as a placed pod in no group.

func placed(p *v1.Pod) bool { return p.GetStatus().GetNode() != "" }

func demand(p *v1.Pod, resource string) int64 {
	if resource == quantity.Pods {
		return int64(quantity.One)
	}
	return amount(p.GetSpec().GetRequests()[resource])
}

func (w *World) sum(resource string, counts func(*v1.Pod) bool) (used int64) {
	for _, p := range w.Pods {
		if placed(p) && counts(p) {
			used += demand(p, resource)
		}
	}
	return used
}

// WithinQuota reports whether waiting pods of one namespace could all be placed, as far as its quota goes.
func (w *World) WithinQuota(pods ...*v1.Pod) bool {
	namespace := pods[0].GetNamespace()
	for resource, quota := range named(w.Namespaces, namespace).GetQuota() {
		var needed int64
		for _, p := range pods {
			needed += demand(p, resource)
		}
		if needed > 0 && needed+w.sum(resource, func(o *v1.Pod) bool { return o.GetNamespace() == namespace }) > amount(quota) {
			return false
		}
	}
	return true
}

func (w *World) weight(p *v1.Pod) int32 { return named(w.Namespaces, p.GetNamespace()).GetWeight() }

// SameLine reports whether two pods are of one namespace, or both of namespaces with no weight.
func (w *World) SameLine(a, b *v1.Pod) bool {
	return a.GetNamespace() == b.GetNamespace() || w.weight(a) == 0 && w.weight(b) == 0
}

// standing returns the largest share that a pod's line has of any resource, and the number of
// its pods, each divided by its weight.
func (w *World) standing(p *v1.Pod) (share, pods *big.Rat) {
	capacity := map[string]int64{}
	for _, n := range w.Nodes {
		for resource, has := range n.GetCapacity() {
			capacity[resource] += amount(has)
		}
	}
	inLine, weight := func(o *v1.Pod) bool { return w.SameLine(p, o) }, int64(max(1, w.weight(p)))
	share = new(big.Rat)
	for resource, total := range capacity {
		if of := big.NewRat(w.sum(resource, inLine), max(1, total)*weight); total > 0 && of.Cmp(share) > 0 {
			share = of
		}
	}
	return share, big.NewRat(w.sum(quantity.Pods, inLine), weight)
}

// CompareAge puts older pods first.
func CompareAge(a, b *v1.Pod) int {
	uid := func(p *v1.Pod) int { n, _ := strconv.Atoi(p.GetStatus().GetUid()); return n }
	return cmp.Compare(uid(a), uid(b))
}

// CompareWaiting is the order of the queue.
func (w *World) CompareWaiting(a, b *v1.Pod) int {
	return cmp.Or(w.CompareClaims(a, b), CompareAge(a, b))
}

// CompareClaims is that order without age. Lines that use no resource go by their numbers of pods.
func (w *World) CompareClaims(a, b *v1.Pod) int {
	if order := cmp.Compare(b.GetSpec().GetPriority(), a.GetSpec().GetPriority()); order != 0 {
		return order
	}
	shareOfA, podsOfA := w.standing(a)
	shareOfB, podsOfB := w.standing(b)
	if shareOfA.Sign() == 0 && shareOfB.Sign() == 0 {
		shareOfA, shareOfB = podsOfA, podsOfB
	}
	return shareOfA.Cmp(shareOfB)
}

// HoldsRoom reports whether a waiting pod's profile lets it hold room, and from when a hold with
// no start time keeps out pods of its own priority.
func (w *World) HoldsRoom(p *v1.Pod) (holds bool, firm time.Time) {
	profile, after := w.profile(p), time.Hour
	if profile.GetHoldAfter() != nil {
		after = profile.GetHoldAfter().AsDuration()
	}
	return profile == nil || profile.HoldRoom == nil || profile.GetHoldRoom(), p.GetStatus().GetCreateTime().AsTime().Add(after)
}

// End returns when a placed pod reaches its time limit, if it has one.
func End(p *v1.Pod) (end time.Time, limited bool) {
	limit := p.GetSpec().GetTimeLimit()
	return p.GetStatus().GetPlaceTime().AsTime().Add(limit.AsDuration()), placed(p) && limit != nil
}

// At returns the world without the pods that have reached their time limits by some time.
func (w *World) At(t time.Time) *World {
	return w.without(func(p *v1.Pod) bool { end, limited := End(p); return limited && !end.After(t) })
}

// Eventually returns the world without the placed pods that are expected to end: bare pods, those
// of jobs, and those with a time limit.
func (w *World) Eventually() *World {
	return w.without(func(p *v1.Pod) bool {
		service := slices.ContainsFunc(w.Groups, func(g *v1.Group) bool {
			return g.GetNamespace() == p.GetNamespace() && g.GetName() == p.GetStatus().GetGroup() && g.GetCompletions() == 0
		})
		return placed(p) && (!service || p.GetSpec().GetTimeLimit() != nil)
	})
}

func (w *World) without(gone func(*v1.Pod) bool) *World {
	rest := *w
	rest.Pods = slices.DeleteFunc(slices.Clone(w.Pods), gone)
	return &rest
}

// NeedsMostOf reports whether a pod requests more than half of what a node has of some resource.
func NeedsMostOf(n *v1.Node, p *v1.Pod) bool {
	for resource, request := range p.GetSpec().GetRequests() {
		if capacity := amount(n.GetCapacity()[resource]); capacity > 0 && 2*amount(request) > capacity {
			return true
		}
	}
	return false
}
