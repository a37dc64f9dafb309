package placement

import "slices"

// A roomList is the sleeping classes that wait for the same room on the same
// nodes. When some comes free they take turns, so that a release wakes no more of
// them than it can serve.
type roomList struct {
	key      roomKey
	requests []resourceAmount
	binding  *binding // nil if any node may do
	// rooms is nodes where the requests have come to fit. The classes in turns have
	// yet to try them, and those in tried have failed to.
	rooms []*host
	turns classHeap
	tried classSet
	open  bool // it is in roomIndex.open
}

type roomKey struct {
	anyNode                       bool
	requests, nodes, profileNodes string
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
	p, list := c.pods[0], &roomList{turns: classHeap{kind: roomHeap}}
	switch {
	case p.Replaces != nil:
		// It also has the room of the pod it replaces, so any may do.
		list.key.anyNode = true
	case p.Set != 0:
		list.requests = slices.Clone(p.Spec.requests)
		for _, member := range c.pods {
			list.requests = lesserRequests(list.requests, member.Spec.requests)
		}
		list.key = roomKey{anyNode: true, requests: requestsKey(list.requests)}
	default:
		list.requests, list.binding = p.Spec.requests, c.binding
		list.key = roomKey{requests: p.Spec.requestsKey, nodes: c.binding.nodes.String(), profileNodes: c.binding.profileNodes.String()}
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
	list.turns.remove(c)
	if delete(list.tried, c); len(list.tried)+list.turns.Len() > 0 {
		return
	}
	delete(x.byKey, list.key)
	only := list.key.only
	if x.byNode[only] = slices.DeleteFunc(x.byNode[only], func(other *roomList) bool { return other == list }); len(x.byNode[only]) == 0 {
		delete(x.byNode, only)
	}
}

func (x *roomIndex) free(h *host) {
	if !h.freed && len(x.byKey) > 0 {
		h.freed, x.freed = true, append(x.freed, h)
	}
}

func (list *roomList) fitsOn(h *host) bool { return h.Node != nil && h.stock.fits(list.requests) }

// hasRoom reports whether any room that came free is still there.
func (list *roomList) hasRoom() bool {
	for len(list.rooms) > 0 && !list.fitsOn(list.rooms[len(list.rooms)-1]) {
		pop(&list.rooms)
	}
	return len(list.rooms) > 0
}

func (x *roomIndex) offer(h *host, lists []*roomList) {
	for _, list := range lists {
		if !list.fitsOn(h) || h.Lost() || list.binding != nil && !list.binding.selects(h.Node) {
			continue
		}
		list.rooms = append(list.rooms, h)
		for c := range list.tried {
			list.turns.add(c)
		}
		if clear(list.tried); !list.open {
			list.open, x.open = true, append(x.open, list)
		}
	}
}

// rouseFirst puts the first class of each list that has room among the awake. It
// goes on listening, since nothing else about it has changed.
func (x *roomIndex) rouseFirst(awake *classHeap) {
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
		if list.open = list.turns.Len() > 0 && list.hasRoom(); list.open {
			awake.add(list.turns.first())
		} else {
			list.rooms = nil
		}
		return !list.open
	})
}
