package placement

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Apply makes the changes of a committed entry. It checks no rule, only that the
// facts fit the state; after an error the state must not be used.
func (s *State) Apply(e *storagev1.Entry) error {
	specs := make([]*Spec, len(e.GetSpecs()))
	for i, encoded := range e.GetSpecs() {
		var err error
		if specs[i], err = s.decodeSpec(encoded); err != nil {
			return err
		}
	}
	specOf := func(p *storagev1.Pod) (*Spec, error) {
		if int(p.GetSpecIndex()) >= len(specs) {
			return nil, fmt.Errorf("the entry has no spec %d", p.GetSpecIndex())
		}
		return specs[p.GetSpecIndex()], nil
	}
	for _, t := range e.GetTransactions() {
		for _, fact := range t.GetFacts() {
			var err error
			if removal := fact.GetRemove(); removal != nil {
				err = s.applyRemoval(removal)
			} else {
				err = s.applyRecord(fact.GetPut(), specOf)
			}
			if err != nil {
				return fmt.Errorf("revision %d: %w", t.GetRevision(), err)
			}
		}
		s.SetPosition(t.GetRevision(), t.GetLastId())
	}
	s.trimIfDue()
	return nil
}

// Load adds a stored record. Records must come in the order of their kinds.
func (s *State) Load(r *storagev1.Record) error {
	return s.applyRecord(r, func(p *storagev1.Pod) (*Spec, error) { return s.decodeSpec(p.GetSpec()) })
}

func (s *State) decodeSpec(encoded []byte) (*Spec, error) {
	if known := s.specs[string(encoded)]; known != nil {
		return known, nil
	}
	object := &v1.PodSpec{}
	if err := proto.Unmarshal(encoded, object); err != nil {
		return nil, fmt.Errorf("decode a pod spec: %w", err)
	}
	spec, err := CompileSpec(object, encoded)
	if err != nil {
		return nil, fmt.Errorf("compile a pod spec: %w", err)
	}
	return s.internSpec(spec), nil
}

func (s *State) applyRecord(r *storagev1.Record, specOf func(*storagev1.Pod) (*Spec, error)) error {
	var c change
	var err error
	switch o := r.GetObject().(type) {
	case *storagev1.Record_Namespace:
		c = change{orNil(s.Namespace(o.Namespace.GetName())), &Namespace{Object: o.Namespace}}
	case *storagev1.Record_Profile:
		c.before = s.storedProfile(o.Profile.GetName())
		c.after, err = CompileProfile(o.Profile)
	case *storagev1.Record_Node:
		c.before = orNil(s.Node(o.Node.GetName()))
		c.after, err = CompileNode(o.Node)
	case *storagev1.Record_Pod:
		c.before = orNil(s.Pod(o.Pod.GetNamespace(), o.Pod.GetName()))
		c.after, err = s.decodePod(o.Pod, specOf)
	case *storagev1.Record_Request:
		c = change{orNil(s.Request(o.Request.GetRequestId())), &Request{Object: o.Request}}
	default:
		err = errors.New("it is of a kind that this version does not know")
	}
	if err == nil && c.before != nil && c.before.stamp().ID != r.GetId() {
		err = fmt.Errorf("record %d has its name", c.before.stamp().ID)
	}
	if err != nil {
		return fmt.Errorf("record %d: %w", r.GetId(), err)
	}
	*c.after.stamp() = Stamp{ID: r.GetId(), Revision: r.GetRevision()}
	s.replace(c)
	return nil
}

func (s *State) decodePod(r *storagev1.Pod, specOf func(*storagev1.Pod) (*Spec, error)) (*Pod, error) {
	spec, err := specOf(r)
	if err != nil {
		return nil, err
	}
	if s.Profile(spec.Profile()) == nil {
		return nil, fmt.Errorf("pod %q has the unknown profile %q", r.GetName(), spec.Profile())
	}
	p := &Pod{Namespace: r.GetNamespace(), Name: r.GetName(), Spec: spec, Pin: r.GetPin(), Adopted: r.GetAdopted()}
	if r.GetNode() != "" {
		n := s.Node(r.GetNode())
		if n == nil {
			return nil, fmt.Errorf("pod %q is on the unknown node %q", r.GetName(), r.GetNode())
		}
		p.Node = n.Name()
	}
	return p, nil
}

func (s *State) applyRemoval(r *storagev1.Removal) error {
	var before object
	switch r.GetKind() {
	case storagev1.Kind_KIND_NAMESPACE:
		before = orNil(s.Namespace(r.GetName()))
	case storagev1.Kind_KIND_PROFILE:
		before = s.storedProfile(r.GetName())
	case storagev1.Kind_KIND_NODE:
		if h := s.host(r.GetName()); h != nil && len(h.pods) == 0 {
			before = h.Node
		}
	case storagev1.Kind_KIND_POD:
		before = orNil(s.Pod(r.GetNamespace(), r.GetName()))
	case storagev1.Kind_KIND_REQUEST:
		request, _ := s.requests.byAge.Get(r.GetId())
		before = orNil(request)
	}
	if before == nil || before.stamp().ID != r.GetId() {
		return fmt.Errorf("record %d (%v %q) is not there to remove", r.GetId(), r.GetKind(), r.GetName())
	}
	s.replace(change{before: before})
	return nil
}
