package workload

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"
)

func TestChecker(t *testing.T) {
	a, b, c := pod{"a", "r0-n0", "1"}, pod{"b", "r0-n0", "2"}, pod{"c", "r0-n1", "3"}
	d, e := pod{"d", "r1-n0", "4"}, pod{"e", "r1-n0", "5"}
	said := func(v verb, name string, pods ...pod) call {
		return call{request: request{verb: v, name: name}, reply: reply{pods: pods}}
	}
	placed := func(p pod) call { return said(place, p.name, p) }
	released := func(p pod) call { return said(release, p.name, pod{name: p.name, uid: p.uid}) }
	listed := func(pods ...pod) call { return said(list, "", pods...) }
	unknown := func(v verb, p pod) call {
		return call{request: request{verb: v, name: p.name}, reply: reply{unknown: true}}
	}
	at := func(revision uint64, c call) call {
		c.revision = revision
		return c
	}

	for name, test := range map[string]struct {
		calls history
		want  error
	}{
		"denied when full":                {history{placed(a), placed(b), placed(c), placed(d), placed(e), said(place, "f")}, nil},
		"an unknown place never happens":  {history{unknown(place, a), listed()}, nil},
		"an unknown place happens late":   {history{unknown(place, a), at(1, listed()), at(2, listed(a))}, nil},
		"an unknown release happens late": {history{placed(a), unknown(release, a), at(1, listed(a)), at(2, listed())}, nil},
		"a stale read is behind":          {history{at(2, placed(a)), at(1, said(staleList, ""))}, nil},

		"denied with room":            {history{placed(a), said(place, "b")}, ErrNotLinearizable},
		"over the node's limit":       {history{placed(d), placed(e), placed(pod{"f", "r1-n0", "6"})}, ErrNotLinearizable},
		"over the rack's limit":       {history{placed(a), placed(b), placed(c), placed(pod{"f", "r0-n1", "6"})}, ErrNotLinearizable},
		"a placement is lost":         {history{placed(a), listed()}, ErrNotLinearizable},
		"a release is lost":           {history{placed(a), released(a), said(get, "a", a)}, ErrNotLinearizable},
		"a read misses a pod":         {history{placed(a), said(get, "a")}, ErrNotLinearizable},
		"a pod moves":                 {history{placed(a), said(get, "a", pod{"a", "r0-n1", "1"})}, ErrNotLinearizable},
		"a pod is released twice":     {history{placed(a), released(a), released(a)}, ErrNotLinearizable},
		"a refused place happens":     {history{listed(a)}, ErrNotLinearizable},
		"an unknown place is undone":  {history{unknown(place, a), said(get, "a", a), said(get, "a")}, ErrNotLinearizable},
		"a pod precedes its place":    {history{said(get, "a", a), unknown(place, a)}, ErrNotLinearizable},
		"a revision goes back":        {history{at(2, listed()), at(1, listed())}, ErrNotLinearizable},
		"a change keeps its revision": {history{at(1, placed(a)), at(1, placed(b))}, ErrNotLinearizable},

		"a uid is used again":        {history{placed(a), released(a), placed(pod{"b", "r0-n0", "1"})}, errInvariant},
		"a revision has two states":  {history{at(1, said(staleList, "", a)), at(1, said(staleList, "", b))}, errInvariant},
		"a stale read is over limit": {history{said(staleList, "", d, e, pod{"f", "r1-n0", "6"})}, errInvariant},
	} {
		// One call after another.
		for i := range test.calls {
			test.calls[i].sent, test.calls[i].answered = time.Duration(2*i), time.Duration(2*i+1)
		}
		if err := test.calls.check(time.Minute); !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %v", name, err, test.want)
		}
	}
}

func TestCheckerThatGivesUpDoesNotPass(t *testing.T) {
	// To refute the last call it must try every subset of the others.
	var h history
	for i := range 60 {
		h = append(h, call{request: request{verb: get, name: fmt.Sprint(i)}, answered: 1})
	}
	h = slices.Concat(h, history{{request: request{verb: place, name: "denied"}, answered: 1}})
	if err := h.check(10 * time.Millisecond); !errors.Is(err, errUndecided) {
		t.Errorf("got %v, want %v", err, errUndecided)
	}
}
