package placement

import "slices"

// An Audience is the namespaces whose pods a caller may read. Nil is all of them.
type Audience []string

// Sees reports whether the audience may read the pods of a namespace.
func (a Audience) Sees(namespace string) bool { return a == nil || slices.Contains(a, namespace) }

// Stranger is what reasons call a pod that their audience may not read.
const Stranger = "a pod of another namespace"

// Address words all reasons and explanations for an audience, until restore is called.
func (s *State) Address(a Audience) (restore func()) {
	was := s.audience
	s.audience = a
	return func() { s.audience = was }
}

// Audience returns whom reasons are worded for at present.
func (s *State) Audience() Audience { return s.audience }
