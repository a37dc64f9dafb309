package engine

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// An edit is changes to what placed pods stand on. They are gathered before any
// is made, so that drift is judged on their joint result.
type edit struct {
	changes []*v1.Change
	steps   []func()
	// exposed is the pods that the steps could stop from holding.
	exposed []*placement.Pod
}

func (e *edit) run(tx *placement.Tx, w *warnings) {
	warnOfDrift := w.watchDrift(tx.State, e.exposed)
	for _, step := range e.steps {
		step()
	}
	warnOfDrift()
}

func (e *edit) putNamespace(tx *placement.Tx, n *v1.Namespace) {
	old := tx.Namespace(n.GetName())
	same := old != nil && proto.Equal(old.Object, n)
	e.changes = append(e.changes, putChange(kindNamespace, n.GetName(), old != nil, same))
	if !same {
		e.exposeNamespace(tx, n.GetName())
		e.steps = append(e.steps, func() { tx.PutNamespace(n) })
	}
}

func (e *edit) exposeNamespace(tx *placement.Tx, name string) {
	e.exposed = slices.AppendSeq(e.exposed, tx.SelectPods(selector.Everything().InNamespace(name), placement.Placed))
}

func (e *edit) putProfile(tx *placement.Tx, p *placement.Profile) {
	name := p.Object.GetName()
	old := tx.Profile(name)
	same := old != nil && proto.Equal(old.Object, p.Object)
	e.changes = append(e.changes, putChange(kindProfile, name, old != nil, same))
	if same {
		return
	}
	if p.Restricts() {
		e.exposed = append(e.exposed, tx.PodsOfProfile(name)...)
	}
	e.steps = append(e.steps, func() { tx.PutProfile(*p) })
}

func (e *edit) putNode(tx *placement.Tx, n *placement.Node) {
	old := tx.Node(n.Name())
	same := old != nil && proto.Equal(old.Object, n.Object)
	e.changes = append(e.changes, putChange(kindNode, n.Name(), old != nil, same))
	if !same {
		e.exposed = append(e.exposed, tx.PodsOn(n.Name())...)
		e.steps = append(e.steps, func() { tx.PutNode(*n) })
	}
}
