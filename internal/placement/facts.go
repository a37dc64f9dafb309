package placement

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/placement/model"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
)

// An entryBuilder turns changes into a log entry. That is made of facts: each puts or
// removes one record, so that a follower applies them without deciding anything.
type entryBuilder struct {
	transactions []*storagev1.Transaction
	changes      [][]Change // by transaction and fact
	specs        [][]byte
	specIndex    map[*model.Spec]uint32
	bytes        int
}

// NetEffect sums up some changes: at most one for an object,
// in an order where each finds what it refers to.
func NetEffect(changes []Change) []Change {
	changes = slices.Clone(changes)
	id := func(c Change) uint64 { return c.Subject().stamp().ID }
	slices.SortStableFunc(changes, func(a, b Change) int { return cmp.Compare(id(a), id(b)) })
	net := changes[:0]
	for i := 0; i < len(changes); {
		c, subject := changes[i], id(changes[i])
		for i++; i < len(changes) && id(changes[i]) == subject; i++ {
			c.After, c.Cause = changes[i].After, cmp.Or(changes[i].Cause, c.Cause)
		}
		if c.Subject() != nil {
			net = append(net, c)
		}
	}
	clear(changes[len(net):]) // or a watcher's cache would keep the versions in between
	slices.SortStableFunc(net, func(a, b Change) int { return cmp.Compare(a.factOrder(), b.factOrder()) })
	return net
}

// add gives a transaction the facts of its net effect, and ends the entry with it.
func (b *entryBuilder) add(t *storagev1.Transaction, net []Change) {
	facts := make([]*storagev1.Fact, len(net))
	for i, c := range net {
		if c.After != nil {
			facts[i] = &storagev1.Fact{Change: &storagev1.Fact_Put{Put: b.record(c.After)}}
		} else {
			facts[i] = &storagev1.Fact{Change: &storagev1.Fact_Remove{Remove: removal(c.Before)}}
		}
		facts[i].Cause = c.Cause
		if n, ok := c.After.(*Node); ok {
			b.bytes += n.Size()
		} else {
			b.bytes += proto.Size(facts[i])
		}
	}
	t.Facts, b.transactions, b.changes = facts, append(b.transactions, t), append(b.changes, net)
}

// factOrder orders facts. Pods, tasks and holds go first, which frees their names; then everything
// is put, kind by kind; then what they referred to can go.
func (c Change) factOrder() storagev1.Kind {
	const first, last = -1, 100
	kind := c.Subject().kind()
	switch {
	case c.After != nil:
		return kind
	case kind == storagev1.Kind_KIND_POD, kind == storagev1.Kind_KIND_TASK, kind == storagev1.Kind_KIND_HOLD:
		return first
	default:
		return last - kind
	}
}

func (b *entryBuilder) record(o Object) *storagev1.Record {
	r := &storagev1.Record{Id: o.stamp().ID, Revision: o.stamp().Revision, ApplySet: o.stamp().ApplySet.String()}
	switch o := o.(type) {
	case *Namespace:
		r.Object = &storagev1.Record_Namespace{Namespace: o.Object}
	case *Profile:
		r.Object = &storagev1.Record_Profile{Profile: o.Object}
	case *Node:
		r.Object, r.NodeCreated = &storagev1.Record_Node{Node: o.Object}, o.Created
	case *Pod:
		r.Object = &storagev1.Record_Pod{Pod: o.encode(b.spec(o.Spec.Shared()))}
	case *Task:
		r.Object = &storagev1.Record_Task{Task: o.encode(b.spec(o.Spec.Shared()))}
	case *Group:
		r.Object = &storagev1.Record_Group{Group: o.encode()}
	case *Control:
		r.Object = &storagev1.Record_Control{Control: o.Object}
	case *Hold:
		r.Object = &storagev1.Record_Hold{Hold: o.Object}
	case *Request:
		r.Object = &storagev1.Record_Request{Request: o.Object}
	}
	return r
}

func removal(o Object) *storagev1.Removal {
	namespace, name := NameOf(o)
	return &storagev1.Removal{Kind: o.kind(), Id: o.stamp().ID, Namespace: namespace, Name: name}
}

// NameOf returns what an object is called. Only groups, pods and tasks have a namespace, and
// holds, requests and the control record have no name.
func NameOf(o Object) (namespace, name string) {
	switch o := o.(type) {
	case *Namespace:
		return "", o.Object.GetName()
	case *Profile:
		return "", o.Object.GetName()
	case *Node:
		return "", o.Name()
	case *Group:
		return o.Namespace, o.Name
	case *Pod:
		return o.Namespace, o.Name
	case *Task:
		return o.Namespace, o.Name
	}
	return "", ""
}

func (b *entryBuilder) spec(spec *model.Spec) uint32 {
	index, known := b.specIndex[spec]
	if !known {
		if b.specIndex == nil {
			b.specIndex = map[*model.Spec]uint32{}
		}
		index = uint32(len(b.specs))
		b.specIndex[spec], b.specs = index, append(b.specs, []byte(spec.Encoded()))
		b.bytes += len(spec.Encoded())
	}
	return index
}

func (b *entryBuilder) finish(baseRevision uint64) *storagev1.Entry {
	if len(b.transactions) == 0 {
		return nil
	}
	return &storagev1.Entry{BaseRevision: baseRevision, Specs: b.specs, Transactions: b.transactions}
}
