// Package naive is the reference that tests hold the scheduler against.
//
// It restates docs/rules.md as plainly as possible: every rule is judged by
// scanning all pods and all nodes, on the API's own messages. It shares nothing
// with the scheduler but the parsers of selectors and quantities, and expects
// valid input.
package naive

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/schedd-project/schedd/internal/quantity"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A World is a cluster's objects. A pod is where its status says. Make one with NewWorld.
// Once it has been asked anything, only its list of pods, their nodes and Basis may change.
type World struct {
	Nodes      []*v1.Node
	Pods       []*v1.Pod
	Groups     []*v1.Group
	Profiles   []*v1.Profile
	Namespaces []*v1.Namespace
	// Basis has, by uid, the replicas that a pod's maxPercent is a share of.
	Basis map[string]int32
	// Overstayed has, by uid, the pods whose tolerations have run out.
	Overstayed map[string]bool
	// Cohort has, by uid, a number that bare pods share if they were placed together.
	Cohort map[string]uint64
	// Idle has, by uid, pods that hold their resources and count for no rule.
	Idle map[string]bool

	// knownRules saves working out every pod's rules again for each pod that is judged.
	knownRules map[carrier][]rule
}

// NewWorld returns an empty world. Its copies share what it has worked out.
func NewWorld() *World {
	return &World{Basis: map[string]int32{}, Overstayed: map[string]bool{}, Cohort: map[string]uint64{}, knownRules: map[carrier][]rule{}}
}

func named[T interface{ GetName() string }](objects []T, name string) T {
	for _, object := range objects {
		if object.GetName() == name {
			return object
		}
	}
	var none T
	return none
}

// Node returns the named node, or nil.
func (w *World) Node(name string) *v1.Node { return named(w.Nodes, name) }

// Pod returns the named pod, or nil.
func (w *World) Pod(namespace, name string) *v1.Pod {
	at := slices.IndexFunc(w.Pods, func(p *v1.Pod) bool { return p.GetNamespace() == namespace && p.GetName() == name })
	if at < 0 {
		return nil
	}
	return w.Pods[at]
}

// Counterpart returns the other pod of a pair of which one is a kept copy, or nil.
func (w *World) Counterpart(p *v1.Pod) *v1.Pod {
	at := slices.IndexFunc(w.Pods, func(o *v1.Pod) bool { return copies(p, o) || copies(o, p) })
	if at < 0 {
		return nil
	}
	return w.Pods[at]
}

func replaces(p, old *v1.Pod) bool {
	return p.GetStatus().GetReplaces() != nil && p.GetStatus().GetReplaces().GetUid() == old.GetStatus().GetUid()
}

func copies(p, original *v1.Pod) bool { return p.GetStatus().GetKeep() && replaces(p, original) }

func (w *World) profile(p *v1.Pod) *v1.Profile {
	return named(w.Profiles, cmp.Or(p.GetSpec().GetProfile(), "default"))
}

// portLabels returns the keys of the labels that a pod has for its fixed ports.
func portLabels(p *v1.Pod) (keys []string) {
	for _, port := range slices.Sorted(maps.Values(p.GetSpec().GetRun().GetPorts())) {
		if port != 0 {
			keys = append(keys, fmt.Sprint("hostport.schedd/tcp-", port))
		}
	}
	return keys
}

func (w *World) labels(p *v1.Pod) *selector.Labels {
	own := p.GetSpec().GetLabels()
	if keys := portLabels(p); keys != nil {
		own = map[string]string{}
		maps.Copy(own, p.GetSpec().GetLabels())
		for _, key := range keys {
			own[key] = "all"
		}
	}
	return &selector.Labels{
		Name: p.GetName(), Namespace: p.GetNamespace(), Group: p.GetStatus().GetGroup(),
		Own: own, OfNamespace: named(w.Namespaces, p.GetNamespace()).GetLabels(),
	}
}

func nodeLabels(n *v1.Node) *selector.Labels {
	return &selector.Labels{Name: n.GetName(), Own: n.GetLabels()}
}

// Selectors and quantities are parsed once each, or tests would do little else.
var selectors, amounts sync.Map

func once[T any](cache *sync.Map, text string, parse func(string) (T, error)) T {
	if known, ok := cache.Load(text); ok {
		return known.(T)
	}
	value, err := parse(text)
	if err != nil {
		panic(err)
	}
	cache.Store(text, value)
	return value
}

func parse(text string) selector.Selector { return once(&selectors, text, selector.Parse) }

func amount(text string) int64 { return int64(once(&amounts, cmp.Or(text, "0"), quantity.Parse)) }

// domain names a node's domain, if it has all the keys.
func domain(n *v1.Node, per []string) (string, bool) {
	if len(per) == 0 {
		return n.GetName(), true
	}
	var name string
	for _, key := range per {
		value, ok := nodeLabels(n).Get(key)
		if !ok {
			return "", false
		}
		name += "\n=" + value
	}
	return name[1:], true
}

// tolerates leaves out the tolerations with a duration if those have run out.
func tolerates(p *v1.Pod, t *v1.Taint, runOut bool) bool {
	for _, o := range p.GetSpec().GetTolerations() {
		switch {
		case o.GetEffect() != 0 && o.GetEffect() != t.GetEffect():
		case o.GetKey() != "" && o.GetKey() != t.GetKey():
		case o.GetOperator() == v1.Toleration_Exists, o.GetValue() == t.GetValue():
			return o.GetDuration() == nil || o.GetDuration().AsDuration() > 0 && !runOut
		}
	}
	return false
}

func (w *World) overstayed(p *v1.Pod) bool { return w.Overstayed[p.GetStatus().GetUid()] }

func toleratesNode(p *v1.Pod, n *v1.Node, runOut bool) bool {
	if n.GetCordoned() && !tolerates(p, &v1.Taint{Key: "node.kubernetes.io/unschedulable", Effect: v1.Taint_NoSchedule}, runOut) {
		return false
	}
	for _, t := range n.GetTaints() {
		if t.GetEffect() != v1.Taint_PreferNoSchedule && !tolerates(p, t, runOut) {
			return false
		}
	}
	return true
}
