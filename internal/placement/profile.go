package placement

import (
	"fmt"
	"iter"
	"slices"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// DefaultProfile is the profile of the pods that name none. It always exists.
const DefaultProfile = "default"

// A Profile is a compiled profile. It never changes: an edit makes a new one.
type Profile struct {
	Stamp
	Object *v1.Profile

	ruleSet
	defaultSpreads []*rule
	order          order
}

// builtinProfile stands in until a default profile is applied. It has no record.
var builtinProfile = func() *Profile {
	p, err := CompileProfile(&v1.Profile{Name: DefaultProfile, DefaultSpreads: []*v1.Spread{
		{Per: []string{"topology.kubernetes.io/zone"}, Soft: true},
		{Per: []string{"zone"}, Soft: true},
		{Soft: true},
	}})
	if err != nil {
		panic(err)
	}
	return p
}()

// CompileProfile prepares a profile for the state, which keeps the message.
func CompileProfile(object *v1.Profile) (*Profile, error) {
	var c compiler
	p := &Profile{
		Object:         object,
		ruleSet:        c.ruleSet(object),
		defaultSpreads: c.spreads("defaultSpreads", object.GetDefaultSpreads()),
	}
	if object.GetStrategy() == v1.Profile_PACK {
		p.order = mostLoaded
	}
	if c.err != nil {
		return nil, fmt.Errorf("profile %q: %w", object.GetName(), c.err)
	}
	return p, nil
}

// Builtin reports whether this is the default profile that nobody applied.
func (p *Profile) Builtin() bool { return p == builtinProfile }

// Restricts reports whether the profile has rules that a placed pod can break.
func (p *Profile) Restricts() bool {
	return !blank(p.Object.GetNodes()) || p.hasGuards()
}

func (p *Profile) hasGuards() bool {
	return p != nil && slices.ContainsFunc(p.rules, (*rule).guards)
}

// Profile returns the named profile, or nil.
func (s *State) Profile(name string) *Profile {
	p, _ := s.profiles.Get(name)
	return p
}

// Profiles yields the profiles whose names are from or later, in order.
func (s *State) Profiles(from string) iter.Seq[*Profile] { return ascend(&s.profiles, from) }

// PodsOfProfile returns the pods that use a profile, by namespace and name.
func (s *State) PodsOfProfile(name string) []*Pod {
	var pods []*Pod
	for _, t := range s.templatesOfProfile(name) {
		pods = append(append(pods, t.placed...), t.pending...)
	}
	slices.SortFunc(pods, ComparePods)
	return pods
}

func (s *State) replaceProfile(before, after *Profile) {
	name := either(before, after).Object.GetName()
	s.rebind(s.templatesOfProfile(name), before.hasGuards() || after.hasGuards(), func() {
		switch {
		case after != nil:
			s.profiles.Set(name, after)
		case name == DefaultProfile:
			s.profiles.Set(name, builtinProfile)
		default:
			s.profiles.Delete(name)
		}
	})
}
