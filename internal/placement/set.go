package placement

import (
	"cmp"
	"slices"
	"strconv"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// setKey is the key of a set's class. Other keys start with a quote.
func setKey(set uint64) string { return strconv.FormatUint(set, 10) }

// SetOf returns the pods of a pending pod's set, oldest first.
func (s *State) SetOf(p *Pod) []*Pod {
	return slices.SortedFunc(slices.Values(p.class.pods), func(a, b *Pod) int { return cmp.Compare(a.ID, b.ID) })
}

// A Verdict is how the last search for a set ended. It is not replicated.
type Verdict struct {
	Search v1.PlaceResponse_Search
	Reason string
	// About is the namespaces whose pods Reason may name.
	About Audience
}

// Verdict returns what is known of a waiting set.
func (s *State) Verdict(set uint64) Verdict {
	if verdict, known := s.queue.verdicts[set]; known {
		if slices.ContainsFunc(verdict.About, func(namespace string) bool { return !s.audience.Sees(namespace) }) {
			verdict.Reason = "together: it waits with " + Stranger
		}
		return verdict
	}
	return Verdict{Reason: "together: it waits for a way to place its whole set"}
}

// SetVerdict records why a set waits. The zero Verdict forgets that.
func (s *State) SetVerdict(set uint64, verdict Verdict) {
	if s.queue.verdicts[set] = verdict; verdict.Reason == "" {
		delete(s.queue.verdicts, set)
	}
}

// HasSet reports whether any pod waits in a set.
func (s *State) HasSet(set uint64) bool { return s.queue.classes[setKey(set)] != nil }
