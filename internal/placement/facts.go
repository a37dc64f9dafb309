package placement

import (
	"cmp"
	"iter"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/shallow"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
)

// An entryBuilder turns changes into a log entry. That is made of facts: each puts or
// removes records, so that a follower applies them without deciding anything.
type entryBuilder struct {
	transactions []*storagev1.Transaction
	changes      [][]Change // by transaction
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

// add gives a transaction the facts of its net effect, and ends the entry with it. With
// joinReplicas, pods that follow each other and differ only in name and node share a fact.
func (b *entryBuilder) add(t *storagev1.Transaction, net []Change, joinReplicas bool) {
	for i, c := range net {
		if joinReplicas && i > 0 && c.repeats(net[i-1]) {
			b.addReplica(t.Facts[len(t.Facts)-1], c.After.(*Pod))
		} else {
			t.Facts = append(t.Facts, b.fact(c))
		}
	}
	b.transactions, b.changes = append(b.transactions, t), append(b.changes, net)
}

func (b *entryBuilder) fact(c Change) *storagev1.Fact {
	fact := &storagev1.Fact{Cause: c.Cause}
	if c.After != nil {
		fact.Change = &storagev1.Fact_Put{Put: b.record(c.After)}
	} else {
		fact.Change = &storagev1.Fact_Remove{Remove: removal(c.Before)}
	}
	if n, ok := c.After.(*Node); ok {
		b.bytes += n.Size()
	} else {
		b.bytes += proto.Size(fact)
	}
	return fact
}

// repeats reports whether a change puts the next replica of the pod that another puts.
func (c Change) repeats(earlier Change) bool {
	p, ok := c.After.(*Pod)
	last, lastOK := earlier.After.(*Pod)
	if !ok || !lastOK || c.Cause != earlier.Cause {
		return false
	}
	next := last.PodRecord
	next.ID, next.Name, next.Node = last.ID+1, p.Name, p.Node
	return p.PodRecord == next
}

func (b *entryBuilder) addReplica(fact *storagev1.Fact, p *Pod) {
	const framing = 4
	fact.ReplicaNames, fact.ReplicaNodes = append(fact.ReplicaNames, p.Name), append(fact.ReplicaNodes, p.Node)
	b.bytes += len(p.Name) + len(p.Node) + framing
}

// Puts yields the records that a fact puts, each of which is valid until the next. The fact must
// have a node for each replica, and a pod if it has any.
func Puts(fact *storagev1.Fact) iter.Seq[*storagev1.Record] {
	return func(yield func(*storagev1.Record) bool) {
		if fact.GetRemove() != nil || !yield(fact.GetPut()) || len(fact.GetReplicaNames()) == 0 {
			return
		}
		r, pod := shallow.Copy(fact.GetPut()), shallow.Copy(fact.GetPut().GetPod())
		r.Object = &storagev1.Record_Pod{Pod: pod}
		for i, name := range fact.GetReplicaNames() {
			if r.Id, pod.Name, pod.Node = r.Id+1, name, fact.ReplicaNodes[i]; !yield(r) {
				return
			}
		}
	}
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
