package placement

import (
	"slices"

	"github.com/schedd-project/schedd/internal/placement/model"
)

// A roomList is the sleeping classes that wait for the same room on the same
// nodes. When some comes free they take turns, so that a release wakes no more of
// them than it can serve.
type roomList struct {
	key      roomKey
	requests []model.Resource
	binding  *model.Binding // nil if any node may do
	// nodes is where the requests have come to fit. The classes in untried have
	// yet to try them, and those in tried have failed to.
	nodes   []*host
	untried classHeap
	tried   classSet
	open    bool // it is in roomIndex.open
}

type roomKey struct {
	anyNode  bool
	requests string
	// selectors has every selector that offer tests, since one binding stands for the whole list.
	selectors [3]string
	// only is the one node that the classes may go to, as a domain, if there is one.
	only string
}

// A roomIndex leads from a node that has lost a pod to the classes it could help.
type roomIndex struct {
	byKey map[roomKey]*roomList
	// byNode has the lists by roomKey.only.
	byNode map[string][]*roomList
	// freed is nodes that have not been looked at. That is put off until somebody
	// asks, because most are filled again at once, as when a batch is rolled back
	// and then applied.
	freed []*host
	open  []*roomList
}

// roomFor returns an empty list for the room that a class waits for.
func roomFor(c *class) *roomList {
	p, list := c.pods[0], &roomList{untried: classHeap{kind: roomHeap}}
	switch {
	case p.Replaces != nil:
		// It also has the room of the pod it replaces, so any may do.
		list.key.anyNode = true
	case p.Gang != 0:
		list.requests = slices.Clone(p.Spec.Requests)
		for _, member := range c.pods {
			list.requests = model.MinRequests(list.requests, member.Spec.Requests)
		}
		list.key = roomKey{anyNode: true, requests: model.RequestsKey(list.requests)}
	default:
		list.requests, list.binding = p.Spec.Requests, c.binding
		list.key.requests = p.Spec.RequestsKey
		for i, filter := range c.binding.Selectors() {
			list.key.selectors[i] = filter.String()
		}
		if p.Pin != "" {
			list.key.only = NodeDomain(p.Pin)
		} else if p.ForOneNode() {
			list.key.only = p.Domain
		}
	}
	return list
}

func (x *roomIndex) add(c *class) {
	if c.room != nil {
		return
	}
	list := roomFor(c)
	if c.room = x.byKey[list.key]; c.room == nil {
		c.room, x.byKey[list.key], x.byNode[list.key.only] = list, list, append(x.byNode[list.key.only], list)
	}
	c.room.tried.add(c)
}

func (x *roomIndex) remove(c *class) {
	list := c.room
	if list == nil {
		return
	}
	c.room = nil
	list.untried.remove(c)
	if delete(list.tried, c); len(list.tried)+list.untried.Len() > 0 {
		return
	}
	delete(x.byKey, list.key)
	only := list.key.only
	if x.byNode[only] = slices.DeleteFunc(x.byNode[only], func(other *roomList) bool { return other == list }); len(x.byNode[only]) == 0 {
		delete(x.byNode, only)
	}
}

func (list *roomList) fitsOn(h *host) bool { return h.Node != nil && h.usage.Fits(list.requests) }

// hasRoom reports whether any room that came free is still there.
func (list *roomList) hasRoom() bool {
	for len(list.nodes) > 0 && !list.fitsOn(list.nodes[len(list.nodes)-1]) {
		pop(&list.nodes)
	}
	return len(list.nodes) > 0
}

func (x *roomIndex) offer(h *host, lists []*roomList) {
	for _, list := range lists {
		if !list.fitsOn(h) || h.Lost() || list.binding != nil && !h.selectedBy(list.binding) {
			continue
		}
		list.nodes = append(list.nodes, h)
		for c := range list.tried {
			list.untried.add(c)
		}
		if clear(list.tried); !list.open {
			list.open, x.open = true, append(x.open, list)
		}
	}
}

// wakeFirst puts the first class of each list that has room among the awake. It
// goes on listening, since nothing else about it has changed.
func (x *roomIndex) wakeFirst(awake *classHeap) {
	for _, h := range x.freed {
		if h.freed = false; h.Node == nil {
			continue
		}
		anywhere := x.byNode[""]
		if x.offer(h, anywhere); len(x.byNode) > min(1, len(anywhere)) {
			x.offer(h, x.byNode[NodeDomain(h.Name())])
		}
	}
	x.freed = x.freed[:0]
	x.open = slices.DeleteFunc(x.open, func(list *roomList) bool {
		if list.open = list.untried.Len() > 0 && list.hasRoom(); list.open {
			awake.add(list.untried.first())
		} else {
			list.nodes = nil
		}
		return !list.open
	})
}
