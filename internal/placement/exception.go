package placement

import (
	"slices"
	"strconv"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// An exception is the one k!=v of a hard conflict, such as different(tenant).
//
// Taken as written, a thousand tenants would mean a thousand counters of nearly
// every pod, and as many guards. So the conflict counts all pods, less those that
// the exception spares, and the tenants share that counter and one guard.
type exception struct {
	key, value string
	// present is false for a pod that lacks the key, which no carrier spares.
	present bool
}

func (e exception) String() string { return strconv.Quote(e.value) + strconv.FormatBool(e.present) }

// splitException takes the exception out of a hard conflict's counter.
func (r *boundRule) splitException() {
	if r.kind != v1.Cause_KIND_CONFLICT || r.soft || len(r.pods) != 1 {
		return
	}
	terms, isException := r.pods[0], func(t selector.Term) bool { return t.Op == selector.NotIn && len(t.Values) == 1 }
	at := slices.IndexFunc(terms, isException)
	if at < 0 || slices.ContainsFunc(terms[at+1:], isException) {
		return
	}
	r.except = exception{terms[at].Key, terms[at].Values[0], true}
	r.counted = selector.Selector{slices.Delete(slices.Clone(terms), at, at+1)}
	r.counter.pods = r.counted.String()

	spared := selector.And(r.counted, selector.Selector{{{Key: r.except.key, Op: selector.In, Values: terms[at].Values}}})
	r.spared = &boundRule{counted: spared, counter: counterKey{pods: spared.String(), topology: r.counter.topology}}
}

// exceptionFor returns the exception that would spare a pod, by some key or none.
func exceptionFor(key string, pod *selector.Labels) (e exception) {
	if e.key = key; key != "" {
		e.value, e.present = pod.Get(key)
	}
	return e
}

// removeUnspared removes from the set the nodes of the domains where a tally has
// more pods than a part of it, which may be nil.
func (d *decision) removeUnspared(all, spared *tally, set bitset.Set) {
	if spared == nil {
		all.removeAtLeast(1, set)
		return
	}
	d.spare.CopyFrom(set)
	all.removeAtLeast(1, set)
	if spared.refreshLevels(); spared.levels == nil || all.levels == nil {
		for domain, count := range spared.counts {
			if all.counts[domain] == count {
				set.AddCommon(d.spare, domain.nodes, domain.nodes)
			}
		}
		return
	}
	for _, l := range spared.levels {
		if at, found := all.findLevel(l.count); found {
			set.AddCommon(d.spare, l.nodes, all.levels[at].nodes)
		}
	}
}
