package model

import (
	"slices"
	"strconv"

	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// An Exception is the one k!=v of a hard conflict, such as different(tenant).
//
// Taken as written, a thousand tenants would mean a thousand counters of nearly every pod,
// and as many guards. So the conflict counts all pods and subtracts those with k=v, which
// are exempt, and the tenants share that counter and one guard.
type Exception struct {
	Key, value string
	// present is false for a pod that lacks the key, which nothing exempts.
	present bool
}

func (e Exception) String() string { return strconv.Quote(e.value) + strconv.FormatBool(e.present) }

// ExceptionFor returns the exception, with a key, that would exempt a pod. With no key it
// is the zero value.
func ExceptionFor(key string, pod *selector.Labels) (e Exception) {
	if e.Key = key; key != "" {
		e.value, e.present = pod.Get(key)
	}
	return e
}

// splitException takes the exception out of a hard conflict's counter.
func (r *BoundRule) splitException() {
	if r.Kind != v1.Cause_KIND_CONFLICT || r.Soft || len(r.Pods) != 1 {
		return
	}
	terms, isException := r.Pods[0], func(t selector.Term) bool { return t.Op == selector.NotIn && len(t.Values) == 1 }
	at := slices.IndexFunc(terms, isException)
	if at < 0 || slices.ContainsFunc(terms[at+1:], isException) {
		return
	}
	r.Exception = Exception{terms[at].Key, terms[at].Values[0], true}
	r.Counted = selector.Selector{slices.Delete(slices.Clone(terms), at, at+1)}
	r.Counter.Pods = r.Counted.String()

	exempted := selector.And(r.Counted, selector.Selector{{{Key: r.Exception.Key, Op: selector.In, Values: terms[at].Values}}})
	r.Exempted = &BoundRule{Counted: exempted, Counter: CounterKey{Pods: exempted.String(), Topology: r.Counter.Topology}}
}
