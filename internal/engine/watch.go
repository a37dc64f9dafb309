package engine

import (
	"cmp"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Watch is a valid, compiled WatchRequest. It is safe for concurrent use, and
// only Current needs the state's lock.
type Watch struct {
	node      string
	pods      selector.Selector
	withNodes bool
	audience  explain.Audience
}

// PrepareWatch validates and compiles a request. Errors are *apierror.Error.
func PrepareWatch(r *v1.WatchRequest, audience explain.Audience) (*Watch, error) {
	var c request.Compiler
	validate.OptionalName(c.Field("node"), r.GetNode())
	w := &Watch{
		audience: audience, node: r.GetNode(), pods: c.PodSelector(r),
		withNodes: r.GetNode() != "" || r.GetNamespace() == "" && validate.Blank(r.GetSelector()),
	}
	if slices.ContainsFunc(slices.Concat(w.pods...), func(t selector.Term) bool { return strings.HasPrefix(t.Key, selector.NamespacePrefix) }) {
		c.Field("selector").Fail("cannot use the labels of namespaces, which change without their pods changing; name the namespaces")
	}
	c.Fingerprint(r) // only to refuse the fields of newer versions
	if err := c.Err(); err != nil {
		return nil, err
	}
	return w, nil
}

// sees reports whether an object, which may be nil, passes the filter.
func (w *Watch) sees(object placement.Object) bool {
	switch o := object.(type) {
	case *placement.Node:
		return w.withNodes && cmp.Or(w.node, o.Name()) == o.Name()
	case *placement.Group:
		return w.node == "" && w.pods.Matches(o.Labels(nil))
	case *placement.Pod:
		return cmp.Or(w.node, o.Node) == o.Node &&
			w.pods.Matches(&selector.Labels{Name: o.Name, Namespace: o.Namespace, Group: o.Group, Own: o.Spec.Labels()})
	case *placement.Task:
		return cmp.Or(w.node, o.Node) == o.Node &&
			w.pods.Matches(&selector.Labels{Name: o.Name, Namespace: o.Namespace, Group: o.Group, Own: o.Spec.Labels()})
	default:
		return false
	}
}

// Current returns the objects that pass the filter: nodes, groups, pods, then tasks.
// Give each to EventOf. It refuses a selector that takes too long to match.
func (w *Watch) Current(s *placement.State) (objects []placement.Object, err error) {
	err = meter.AtOnce(s.Work, func() { objects = w.current(s) })
	return objects, err
}

func (w *Watch) current(s *placement.State) (objects []placement.Object) {
	add := func(object placement.Object) {
		if w.sees(object) {
			objects = append(objects, object)
		}
	}
	if w.node != "" {
		if n := s.Node(w.node); n != nil {
			add(n)
		}
		for _, p := range s.Nodes.PodsOn(w.node) {
			add(p)
		}
		for _, t := range s.Tasks.On(w.node) {
			add(t)
		}
		return objects
	}
	for n := range s.Nodes.From("") {
		add(n)
	}
	for g := range s.Groups("", "") {
		s.Work.Charge(w.pods.CostOn(g.Labels(nil)))
		add(g)
	}
	for p := range s.Pods.Select(w.pods, placement.AnyPhase) {
		objects = append(objects, p)
	}
	for t := range s.Tasks.Select(w.pods) {
		objects = append(objects, t)
	}
	return objects
}

// Events returns what the watcher is to see of a revision, removals first.
func (w *Watch) Events(r placement.Revision) (events []*v1.Event) {
	for _, c := range r.Changes {
		if !w.sees(c.After) && w.sees(c.Before) {
			e := w.EventOf(c.Before, r.Number)
			e.Removed, e.EvictedFor, events = true, w.evictedFor(c, r.Number), append(events, e)
		}
	}
	for _, c := range r.Changes {
		if w.sees(c.After) {
			e := w.EventOf(c.After, r.Number)
			e.EvictedFor, events = w.evictedFor(c, r.Number), append(events, e)
		}
	}
	return events
}

func (w *Watch) evictedFor(c placement.Change, revision uint64) *v1.PodRef {
	if p, ok := c.After.(*placement.Pod); ok && p.Eviction.GetRevision() == revision {
		return view.ShownTo(w.audience, p.Eviction.GetEvictedFor())
	}
	return nil
}

// EventOf shows a node, group, pod or task as of a revision.
func (w *Watch) EventOf(object placement.Object, revision uint64) *v1.Event {
	e := &v1.Event{Revision: revision}
	switch o := object.(type) {
	case *placement.Node:
		e.Object = &v1.Event_Node{Node: view.StoredNode(o)}
	case *placement.Group:
		e.Object = &v1.Event_Group{Group: view.StoredGroup(o)}
	case *placement.Pod:
		e.Object = &v1.Event_Pod{Pod: view.StoredPod(o, w.audience)}
	case *placement.Task:
		e.Object = &v1.Event_Task{Task: view.Task(o)}
	}
	return e
}
