package validate

import (
	"maps"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/schedd-project/schedd/internal/quantity"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Namespace checks a namespace.
func Namespace(f Field, n *v1.Namespace) {
	Name(f.Field("name"), n.GetName())
	Labels(f.Field("labels"), n.GetLabels())
	ceilings(f.Field("quota"), n.GetQuota())
	if weight := n.GetWeight(); n.Weight != nil && (weight < 1 || weight > maxWeight) {
		f.Field("weight").Fail("is %d; it must be between 1 and %d. To remove it, write unset: [weight]", weight, maxWeight)
	}
	given := map[string]bool{"quota": len(n.GetQuota()) > 0, "weight": n.Weight != nil, "maxPriority": n.MaxPriority != nil}
	for i, field := range n.GetUnset() {
		if set, known := given[field]; !known {
			f.Field("unset").Index(i).Fail("is %q; it must be quota, weight or maxPriority", field)
		} else if set {
			f.Field("unset").Index(i).Fail("removes %s, which is also given; leave one of them out", field)
		}
	}
}

// ceilings checks a node's capacity or a namespace's quota.
func ceilings(f Field, amounts map[string]string) {
	if pods, ok := resources(f, amounts)[quantity.Pods]; ok && pods%quantity.One != 0 {
		f.Key(quantity.Pods).Fail("must be a whole number")
	}
}

// Node checks a node.
func Node(f Field, n *v1.Node) {
	Name(f.Field("name"), n.GetName())
	Labels(f.Field("labels"), n.GetLabels())
	annotations(f.Field("annotations"), n.GetAnnotations())
	ceilings(f.Field("capacity"), n.GetCapacity())
	Taints(f.Field("taints"), n.GetTaints())
	ttl(f.Field("ttl"), n.GetTtl())
	address(f.Field("address"), n.GetAddress())
	if n.GetDeclaredCordon() && n.Cordoned != nil && !n.GetCordoned() {
		f.Field("declaredCordon").Fail("cordons the node, and cordoned is false; remove one of them")
	}
}

// NodeGrowth checks that an edit has not given a stored node too much. The rest of it is
// not checked again, or one that an earlier release took could never be mended.
func NodeGrowth(f Field, before, after *v1.Node) {
	f.Field("labels").atMost(len(after.GetLabels()), max(maxLabels, len(before.GetLabels())), "labels")
	f.Field("taints").atMost(len(after.GetTaints()), max(maxListItems, len(before.GetTaints())), "taints")
}

func ttl(f Field, d *durationpb.Duration) {
	if d != nil && (!d.IsValid() || d.AsDuration() < minTTL || d.AsDuration() > maxTTL) {
		f.Fail("must be between %v and a year; leave it out for none", minTTL)
	}
}

// resources returns the amounts that it could read.
func resources(f Field, quantities map[string]string) map[string]quantity.Amount {
	f.atMost(len(quantities), maxResources, "resources")
	amounts := map[string]quantity.Amount{}
	for _, name := range slices.Sorted(maps.Keys(quantities)) {
		entry := f.Key(name)
		LabelKey(entry, name)
		if amount, err := quantity.Parse(quantities[name]); err != nil {
			entry.Fail("%v", err)
		} else {
			amounts[name] = amount
		}
	}
	return amounts
}

const effects = "NoSchedule, PreferNoSchedule or NoExecute"

// Taints checks the taints of one node.
func Taints(f Field, taints []*v1.Taint) {
	f.atMost(len(taints), maxListItems, "taints")
	seen := Unique{}
	for i, t := range taints {
		item := f.Index(i)
		LabelKey(item.Field("key"), t.GetKey())
		labelValue(item.Field("value"), t.GetValue())
		if t.GetEffect() == v1.Taint_EFFECT_UNSPECIFIED || v1.Taint_Effect_name[int32(t.GetEffect())] == "" {
			item.Field("effect").Fail("must be %s", effects)
		}
		seen.Check(f, i, t.GetKey()+":"+t.GetEffect().String())
	}
}

func tolerations(f Field, tolerations []*v1.Toleration) {
	f.atMost(len(tolerations), maxListItems, "tolerations")
	for i, t := range tolerations {
		item, exists := f.Index(i), t.GetOperator() == v1.Toleration_Exists
		switch {
		case v1.Toleration_Operator_name[int32(t.GetOperator())] == "":
			item.Field("operator").Fail("must be Equal or Exists")
		case t.GetKey() == "" && !exists:
			item.Field("key").Fail("is required; to tolerate every key, set operator to Exists")
		case t.GetValue() != "" && exists:
			item.Field("value").Fail("has no meaning with operator Exists; remove one of them")
		}
		if t.GetKey() != "" {
			LabelKey(item.Field("key"), t.GetKey())
		}
		labelValue(item.Field("value"), t.GetValue())
		if v1.Taint_Effect_name[int32(t.GetEffect())] == "" {
			item.Field("effect").Fail("must be %s, or left out", effects)
		}
		switch d := t.GetDuration(); {
		case d == nil:
		case t.GetEffect() != v1.Taint_NoExecute:
			item.Field("duration").Fail("needs effect: NoExecute, since no other taint makes a pod leave")
		case !d.IsValid() || d.AsDuration() < 0 || d.AsDuration() > maxTTL:
			item.Field("duration").Fail("must be between 0s and a year; leave it out for no limit")
		}
	}
}

// Pod checks a pod, apart from its spec.
func Pod(f Field, p *v1.Pod) {
	Ref(f, p)
	OptionalName(f.Field("node"), p.GetNode())
	OptionalName(f.Field("group"), p.GetGroup())
	if p.GetAdopt() && p.GetNode() == "" {
		f.Field("adopt").Fail("needs node: say where the pod already runs")
	}
}

// Own checks what a pod has beyond its spec.
func Own(f Field, own *v1.Own) {
	Labels(f.Field("labels"), own.GetLabels())
	NodeSelector(f.Field("nodes"), own.GetNodes())
}

// A Reference is a message that names a pod or group.
type Reference interface {
	GetNamespace() string
	GetName() string
}

// Ref checks a reference.
func Ref(f Field, ref Reference) {
	OptionalName(f.Field("namespace"), ref.GetNamespace())
	Name(f.Field("name"), ref.GetName())
}

// Group checks a group, apart from its spec.
func Group(f Field, g *v1.Group) {
	Ref(f, g)
	if len(g.GetName()) <= maxNameBytes {
		f.Field("name").atMost(len(g.GetName()), maxNameBytes-len("-1000000000"), "bytes")
	}
	Labels(f.Field("labels"), g.GetLabels())
	annotations(f.Field("annotations"), g.GetAnnotations())
	f.Field("firstNumber").between(new(g.GetFirstNumber()), 0, maxFirstNumber)
	if g.GetKeepReplicas() && g.GetEach() != nil {
		f.Field("keepReplicas").Fail("needs replicas, not each")
	}
	if g.GetEnforce() && g.GetSticky() {
		f.Field("enforce").Fail("moves pods, and sticky forbids that; remove one of them")
	}
	if g.GetTogether() {
		together(f, g)
	}
	rollout(f.Field("rollout"), g.GetRollout())
	if g != nil {
		most := int32(math.MaxInt32)
		if g.GetEach() != nil {
			most = maxEachCompletions
		}
		f.Field("completions").between(g.Completions, 1, most)
		ownBudgets(f.Field("spec").Field("budgets"), g)
		runInGroup(f, g)
	}
	switch hasReplicas := g != nil && g.Replicas != nil; {
	case hasReplicas && g.GetEach() != nil:
		f.Field("each").Fail("cannot be combined with replicas")
	case hasReplicas:
		Replicas(f.Field("replicas"), g.Replicas)
	case g.GetEach() != nil:
		eachDomain(f.Field("each"), g.GetEach())
	default:
		f.Field("replicas").Fail("is required, or else each; each: {} keeps one pod on every node")
	}
}

func together(f Field, g *v1.Group) {
	if g.GetEach() != nil {
		f.Field("together").Fail("needs replicas, not each")
	}
	SetSize(f.Field("replicas"), g.GetReplicas(), proto.Size(g.GetSpec()))
}

// SetMember checks the spec of a pod against that of the first pod that it is to be placed together with.
func SetMember(f Field, spec, first *v1.PodSpec) {
	if spec.GetPreempt() != first.GetPreempt() {
		f.Field("preempt").Fail("differs from that of the first pod, and a set preempts as one; set it on all its pods or on none")
	}
}

// SetSize checks that the pods of a `together` group fit one log entry.
func SetSize(f Field, replicas int32, specBytes int) {
	if most := min(maxSetPods, maxSetBytes/max(1, specBytes)); int(replicas) > most {
		f.Fail("is %d; with together and a spec of this size the most is %d", replicas, most)
	}
}

// Replicas checks a group's number of replicas.
func Replicas(f Field, replicas *int32) {
	if replicas == nil {
		f.Fail("is required")
	}
	f.between(replicas, 0, maxReplicas)
}

func eachDomain(f Field, e *v1.Each) {
	per(f.Field("per"), e.GetPer())
	f.Field("count").between(e.Count, 0, maxEachCount)
	if len(e.GetOverrides()) > 0 && len(e.GetPer()) > 0 {
		f.Field("overrides").Fail("apply to single nodes, so they cannot be combined with per")
	}
	each(f.Field("overrides"), e.GetOverrides(), func(f Field, override *v1.Each_Override) {
		if NodeSelector(f.Field("nodes"), override.GetNodes()); Blank(override.GetNodes()) {
			f.Field("nodes").Fail("is required: say which nodes get this count, such as size=big")
		}
		if f.Field("count").between(override.Count, 0, maxEachCount); override.Count == nil {
			f.Field("count").Fail("is required")
		}
	})
}

// An Owner is whose spec is being checked, which decides what it may leave out.
type Owner uint8

// The owners.
const (
	BarePod Owner = iota
	EachGroup
	ReplicasGroup
)

// PodSpec checks a spec.
func PodSpec(f Field, spec *v1.PodSpec, owner Owner) {
	Labels(f.Field("labels"), spec.GetLabels())
	annotations(f.Field("annotations"), spec.GetAnnotations())
	requests := f.Field("requests")
	if _, ok := resources(requests, spec.GetRequests())[quantity.Pods]; ok {
		requests.Key(quantity.Pods).Fail("cannot be requested: every pod takes one; use another name, such as slots")
	}
	tolerations(f.Field("tolerations"), spec.GetTolerations())
	OptionalName(f.Field("profile"), spec.GetProfile())
	if PodSelector(f.Field("victims"), spec.GetVictims()); !Blank(spec.GetVictims()) && !spec.GetPreempt() {
		f.Field("victims").Fail("needs preempt: true")
	}
	if spec.GetPreemptWithinNamespace() && (!spec.GetPreempt() || !Blank(spec.GetVictims())) {
		f.Field("preemptWithinNamespace").Fail("needs preempt: true, and no victims")
	}
	ttl(f.Field("ttl"), spec.GetTtl())
	if d := spec.GetTimeLimit(); d != nil && (!d.IsValid() || d.AsDuration() < time.Second || d.AsDuration() > maxTTL) {
		f.Field("timeLimit").Fail("must be between 1s and a year; leave it out for none")
	}
	f.Field("gates").atMost(len(spec.GetGates()), maxListItems, "gates")
	for i, gate := range spec.GetGates() {
		LabelKey(f.Field("gates").Index(i), gate)
	}
	if spec.GetRun() != nil {
		run(f.Field("run"), spec.GetRun())
	}
	labelOfName(f.Field("nameLabel"), spec.GetNameLabel(), owner)
	labelOfName(f.Field("numberLabel"), spec.GetNumberLabel(), owner)

	pod := newRuleChecker(f, spec, owner)
	pod.sharedRules(f, spec)
	pod.affinities(f.Field("affinities"), spec.GetAffinities())
	pod.spreads(f.Field("spreads"), spec.GetSpreads())
}

func labelOfName(f Field, key string, owner Owner) {
	if key == "" {
		return
	}
	if LabelKey(f, key); owner == BarePod {
		f.Fail("is for the spec of a group; give a bare pod the label itself")
	}
}

// Profile checks a profile.
func Profile(f Field, p *v1.Profile) {
	Name(f.Field("name"), p.GetName())
	if v1.Profile_Strategy_name[int32(p.GetStrategy())] == "" {
		f.Field("strategy").Fail("must be SPREAD or PACK")
	}
	if d := p.GetHoldAfter(); d != nil && (!d.IsValid() || d.AsDuration() < 0 || d.AsDuration() > maxTTL) {
		f.Field("holdAfter").Fail("must be between 0s and a year; leave it out for an hour")
	}
	var profile ruleChecker
	profile.sharedRules(f, p)
	profile.spreads(f.Field("defaultSpreads"), p.GetDefaultSpreads())
}
