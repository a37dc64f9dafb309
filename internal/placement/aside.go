package placement

// judging runs f on the decision for a pod, with the pods that are not in its
// way set aside: its stored self, the pod it replaces, and its copy or original,
// which keeps only its resources. Everything is put back, so the queue and the
// caches need not hear of it.
func (s *State) judging(p, self *Pod, f func(*decision)) { s.judgingBy(allRules, p, self, f) }

func (s *State) judgingBy(rules scope, p, self *Pod, f func(*decision)) {
	s.trimIfDue()
	old, copied := s.Replaced(p), s.Replacer(p)
	if self == nil && old == nil && copied == nil {
		f(s.decide(p, rules))
		return
	}

	defer func(version uint64) { s.version = version }(s.version)
	defer s.queue.mute()()
	original := noSlot
	if p.Replaces.GetKeep() && old != nil && old.host != nil {
		original = old.host.slot
	}
	defer s.setAside(self, false)()
	defer s.setAside(old, p.Replaces.GetKeep())()
	if copied != nil && copied.Replaces.GetKeep() {
		defer s.setAside(copied, true)()
	}
	d := s.decide(p, rules)
	d.original = original
	f(d)
}

// setAside lifts a pod, if it is placed, and returns the way to put it back.
func (s *State) setAside(p *Pod, keepResources bool) (putBack func()) {
	if p == nil || p.host == nil {
		return func() {}
	}
	h := p.host
	s.lift(p)
	if !keepResources {
		return func() { s.lower(p) }
	}
	h.stock.use(p.Spec.requests, 1)
	s.restock(h)
	return func() {
		h.stock.use(p.Spec.requests, -1)
		s.lower(p)
	}
}

// Replaced returns the pod that p is to replace or is a copy of, if it exists
// and has not joined a group since.
func (s *State) Replaced(p *Pod) *Pod {
	if p.Replaces == nil {
		return nil
	}
	if old := s.Pod(p.Replaces.GetNamespace(), p.Replaces.GetName()); old != nil && old.ID == p.Replaces.GetId() && old.Group == "" {
		return old
	}
	return nil
}

// Replacer returns the pod that is to replace p or is a copy of it, if any.
func (s *State) Replacer(p *Pod) *Pod {
	if p.Group != "" {
		return nil
	}
	return s.replacers[p.ID]
}

// Counterpart returns the other pod of a pair of which one is a copy, if p is in one.
func (s *State) Counterpart(p *Pod) *Pod {
	if original := s.Replaced(p); original != nil && p.Replaces.GetKeep() {
		return original
	}
	if copied := s.Replacer(p); copied != nil && copied.Replaces.GetKeep() {
		return copied
	}
	return nil
}

// followPair follows a pod coming or going that is one of such a pair. The original
// alone ignores the copy, and either can be evicted once the other is gone.
func (s *State) followPair(p *Pod) {
	if p.Replaces.GetKeep() || len(s.replacers) > 0 && s.replacers[p.ID] != nil {
		s.queue.wakeEach(s.queue.preempting)
	}
	if !p.Replaces.GetKeep() {
		return
	}
	if original := s.Replaced(p); original != nil && original.class != nil {
		s.queue.remove(original)
		s.enqueue(original)
	}
}
