package workload

import (
	"errors"
	"testing"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestMirror(t *testing.T) {
	put := func(revision uint64, name, uid, node string) *v1.Event {
		p := on(node, web, 1)
		p.Name, p.Status.Uid, p.Status.Revision = name, uid, revision
		return &v1.Event{Revision: revision, Object: &v1.Event_Pod{Pod: p}}
	}
	removed := func(e *v1.Event) *v1.Event {
		e.Removed = true
		return e
	}
	changes := func(revision uint64, events ...*v1.Event) *v1.WatchResponse {
		return &v1.WatchResponse{Revision: revision, Events: events}
	}
	state := func(revision uint64, events ...*v1.Event) *v1.WatchResponse {
		return &v1.WatchResponse{Revision: revision, Events: events, Resync: true}
	}
	a, b := put(5, "a", "1", "shared-0"), put(7, "b", "2", "shared-0")

	// Each watch begins with a, and the list at its end has only b.
	for name, test := range map[string]struct {
		next *v1.WatchResponse
		want error
	}{
		"changes":  {changes(7, removed(put(6, "a", "1", "shared-0")), b), nil},
		"a resync": {state(7, b), nil},

		"a revision is repeated":     {changes(5, removed(put(5, "a", "1", "shared-0")), b), errInvariant},
		"events are out of order":    {changes(7, b, removed(put(6, "a", "1", "shared-0"))), errInvariant},
		"an unseen pod is removed":   {changes(7, removed(put(6, "a", "1", "shared-0")), removed(put(6, "c", "3", "")), b), errInvariant},
		"a pod changes its uid":      {changes(7, removed(put(6, "a", "9", "shared-0")), b), errInvariant},
		"a state breaks a rule":      {changes(7, b), errInvariant},
		"the list has another pod":   {changes(7, removed(put(6, "a", "1", "shared-0"))), errInvariant},
		"the list has it on another": {state(7, put(7, "b", "2", "shared-1")), errInvariant},
	} {
		var watched, listed mirror
		if err := errors.Join(watched.apply(state(5, a)), listed.apply(state(7, b))); err != nil {
			t.Fatal(err)
		}
		err := watched.apply(test.next)
		if err == nil {
			err = watched.differs(&listed)
		}
		if !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %v", name, err, test.want)
		}
	}
}
