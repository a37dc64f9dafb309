package placement

import (
	"cmp"
	"iter"

	"github.com/tidwall/btree"

	"github.com/schedd-project/schedd/internal/denylist"
	"github.com/schedd-project/schedd/internal/placement/model"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Catalog holds the objects that pods refer to by name, apart from nodes, and the
// settings of the whole cluster.
type Catalog struct {
	work         *Work
	namespaces   btree.Map[string, *Namespace]
	profiles     btree.Map[string, *Profile]
	profileKeys  map[string]int            // how many of them select nodes by each label
	groups       btree.Map[string, *Group] // by groupKey
	groupsByName map[[2]string]*Group      // the same, and quicker to find
	eachGroups   btree.Map[string, *Group] // those of them with `each`
	enforcing    int                       // how many of them have `enforce`
	together     int                       // how many have `together`
	stalled      int                       // how many have a rollout that has stalled
	control      *Control                  // nil until first set
	level        uint32
	clock        uint32
}

func newCatalog(work *Work) *Catalog {
	c := &Catalog{work: work, profileKeys: map[string]int{}, groupsByName: map[[2]string]*Group{}}
	c.profiles.Set(model.DefaultProfile, builtinProfile)
	return c
}

// FeatureLevel returns the level that every member of the cluster supports. Facts
// that came with a higher one must not be written. It is 0 outside a cluster.
func (c *Catalog) FeatureLevel() uint32 { return c.level }

// AtFirstLevel reports whether some member may know only the first feature level. It would
// store what came later, and not act on it.
func (c *Catalog) AtFirstLevel() bool { return c.level == 1 }

// Clock returns the time that decisions go by, in seconds since 1970, or 0 if they have none.
func (c *Catalog) Clock() uint32 { return c.clock }

// Control says whether the cluster is paused, whether the brake is on, and which certificates are denied.
type Control struct {
	Stamp
	Object *storagev1.Control
}

// Control returns the control record, or nil, which means neither paused nor braked.
func (c *Catalog) Control() *storagev1.Control {
	if c.control == nil {
		return nil
	}
	return c.control.Object
}

// Denials returns the deny list.
func (c *Catalog) Denials() denylist.List { return c.Control().GetDenials() }

// MovesPaused reports whether the scheduler is to move no pod on its own.
func (c *Catalog) MovesPaused() bool { return c.Control().GetPaused() || c.Control().GetBraked() }

// A Namespace attaches labels, a quota and a weight to a namespace name.
type Namespace struct {
	Stamp
	Object *v1.Namespace
}

// Namespace returns the named namespace, or nil if none was applied.
func (c *Catalog) Namespace(name string) *Namespace {
	n, _ := c.namespaces.Get(name)
	return n
}

// Namespaces yields the namespaces whose names are from or later, in order.
func (c *Catalog) Namespaces(from string) iter.Seq[*Namespace] {
	return ascend(c.work, &c.namespaces, from)
}

// NamespaceLabels returns the labels attached to a namespace name, if any.
func (c *Catalog) NamespaceLabels(name string) map[string]string {
	if n := c.Namespace(name); n != nil {
		return n.Object.GetLabels()
	}
	return nil
}

func (c *Catalog) replaceNamespace(before, after *Namespace) {
	if after == nil {
		c.namespaces.Delete(before.Object.GetName())
	} else {
		c.namespaces.Set(after.Object.GetName(), after)
	}
}

// Profile returns the named profile, or nil.
func (c *Catalog) Profile(name string) *Profile {
	p, _ := c.profiles.Get(name)
	return p
}

// Profiles yields the profiles whose names are from or later, in order.
func (c *Catalog) Profiles(from string) iter.Seq[*Profile] { return ascend(c.work, &c.profiles, from) }

func (c *Catalog) storedProfile(name string) Object {
	if p := c.Profile(name); p != nil && !p.Builtin() {
		return p
	}
	return nil
}

func (c *Catalog) countKeys(p *Profile, delta int) {
	if p == nil {
		return
	}
	for _, key := range p.Rules.Nodes.Keys() {
		if c.profileKeys[key] += delta; c.profileKeys[key] == 0 {
			delete(c.profileKeys, key)
		}
	}
}

func (c *Catalog) replaceProfile(before, after *Profile) {
	c.countKeys(before, -1)
	c.countKeys(after, 1)
	switch name := cmp.Or(after, before).Object.GetName(); {
	case after != nil:
		c.profiles.Set(name, after)
	case name == model.DefaultProfile:
		c.profiles.Set(name, builtinProfile)
	default:
		c.profiles.Delete(name)
	}
}

// groupKey sorts by namespace and then name, since no name holds a NUL.
func groupKey(namespace, name string) string { return namespace + "\x00" + name }

// Group returns the named group, or nil.
func (c *Catalog) Group(namespace, name string) *Group {
	c.work.addVisits(visitsPerCount)
	return c.groupsByName[[2]string{namespace, name}]
}

// Groups yields the groups from the given one on, by namespace and name.
func (c *Catalog) Groups(namespace, name string) iter.Seq[*Group] {
	return ascend(c.work, &c.groups, groupKey(namespace, name))
}

// EachGroups yields the groups that have each, by namespace and name.
func (c *Catalog) EachGroups() iter.Seq[*Group] { return ascend(c.work, &c.eachGroups, "") }

// Enforcing reports whether any group has enforce.
func (c *Catalog) Enforcing() bool { return c.enforcing > 0 }

// StalledGroups returns how many groups have a rollout that has passed its deadline.
func (c *Catalog) StalledGroups() int { return c.stalled }

func (c *Catalog) countGroup(g *Group, delta int) {
	if g == nil {
		return
	}
	if g.Progress.GetStalled() {
		c.stalled += delta
	}
	if g.Object.GetEnforce() {
		c.enforcing += delta
	}
	if g.Object.GetTogether() {
		c.together += delta
	}
}

func (c *Catalog) replaceGroup(before, after *Group) {
	c.countGroup(before, -1)
	c.countGroup(after, 1)
	key := groupKey(cmp.Or(after, before).Namespace, cmp.Or(after, before).Name)
	c.eachGroups.Delete(key)
	if after == nil {
		c.groups.Delete(key)
		delete(c.groupsByName, [2]string{before.Namespace, before.Name})
		return
	}
	c.groupsByName[[2]string{after.Namespace, after.Name}] = after
	if c.groups.Set(key, after); after.Object.GetEach() != nil {
		c.eachGroups.Set(key, after)
	}
}

func ascend[V any](work *Work, m *btree.Map[string, V], from string) iter.Seq[V] {
	return func(yield func(V) bool) {
		m.Ascend(from, func(_ string, v V) bool {
			work.addVisits(1)
			return yield(v)
		})
	}
}
