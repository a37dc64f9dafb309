package placement

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/placement/model"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Profile is a compiled profile. It never changes: an edit makes a new one.
type Profile struct {
	Stamp
	Object *v1.Profile
	Rules  *model.ProfileRules
}

// The labels by which the built-in profile knows zones.
const kubernetesZoneLabel, zoneLabel = "topology.kubernetes.io/zone", "zone"

// builtinProfile stands in until a default profile is applied. It has no record.
var builtinProfile = func() *Profile {
	p, err := CompileProfile(&v1.Profile{Name: model.DefaultProfile, DefaultSpreads: []*v1.Spread{
		{Per: []string{kubernetesZoneLabel}, Soft: true},
		{Per: []string{zoneLabel}, Soft: true},
		{Soft: true},
	}})
	if err != nil {
		panic(err)
	}
	return p
}()

// CompileProfile prepares a profile for the state, which keeps the message.
func CompileProfile(object *v1.Profile) (*Profile, error) {
	rules, err := model.CompileProfileRules(object)
	if err != nil {
		return nil, fmt.Errorf("profile %q: %w", object.GetName(), err)
	}
	return &Profile{Object: object, Rules: rules}, nil
}

// Builtin reports whether this is the default profile that nobody applied.
func (p *Profile) Builtin() bool { return p == builtinProfile }

// Restricts reports whether the profile has rules that a placed pod can break.
func (p *Profile) Restricts() bool {
	return strings.TrimSpace(p.Object.GetNodes()) != "" || p.hasGuards()
}

// sameGuards reports whether two profiles, which may be nil, give their pods the same guards.
func (p *Profile) sameGuards(other *Profile) bool {
	if !p.hasGuards() || !other.hasGuards() {
		return p.hasGuards() == other.hasGuards()
	}
	rules := func(p *Profile) *v1.Profile {
		return &v1.Profile{Conflicts: p.Object.GetConflicts(), Limits: p.Object.GetLimits()}
	}
	return proto.Equal(rules(p), rules(other))
}

func (p *Profile) hasGuards() bool {
	return p != nil && slices.ContainsFunc(p.Rules.Rules, (*model.Rule).IsInvariant)
}

// HoldsRoom reports whether the profile's waiting pods hold the room that they wait for.
func (p *Profile) HoldsRoom() bool { return p.Object.HoldRoom == nil || p.Object.GetHoldRoom() }

// HoldAfter returns how long a pod waits before a hold with no start time binds its own priority.
func (p *Profile) HoldAfter() time.Duration {
	if p.Object.GetHoldAfter() == nil {
		return time.Hour
	}
	return p.Object.GetHoldAfter().AsDuration()
}
