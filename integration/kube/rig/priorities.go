//go:build linux

package main

import "fmt"

// This file generates PriorityClasses, gives them to pods, and makes room scarce.

const (
	preemptLower = "PreemptLowerPriority"
	preemptNever = "Never"
)

// addPriorityClasses makes the classes, lowest first. Their names are the world's
// own, so that loadClasses can tell them from those of the world before.
func (w *world) addPriorityClasses() {
	for _, level := range []struct {
		name  string
		value int
	}{{"filler", -10}, {"low", 10}, {"medium", 100}, {"also-medium", 100}, {"high", 1000}, {"top", 1_000_000_000}} {
		class := newObject("scheduling.k8s.io/v1", "PriorityClass", "", w.id+"-"+level.name, nil)
		class["value"] = level.value
		w.maybe(30, class, "preemptionPolicy", preemptLower, preemptNever)
		w.classes = append(w.classes, class)
	}
	if w.chance(30) {
		w.defaultClass = w.classes[w.IntN(3)]
		w.defaultClass["globalDefault"] = true
	}
}

// crowdNodes takes all the CPU of most nodes. Otherwise few probes would need to evict.
func (w *world) crowdNodes() {
	halves := map[string]string{"1": "500m", "1500m": "750m", "2": "1", "4": "2"}
	for _, node := range w.objects[:len(w.nodeNames)] {
		if w.chance(10) {
			continue
		}
		for i := range 2 {
			p := w.newDraft(fmt.Sprintf("on-%s-%d", node.name(), i))
			p.spec["nodeName"] = node.name()
			p.container["resources"] = object{"requests": object{"cpu": halves[node.at("status", "allocatable").text("cpu")]}}
			p.prioritize(w.classes[:3])
			w.objects = append(w.objects, p.pod)
		}
	}
}

// prioritize mostly gives the pod one of some classes, and otherwise leaves it to the default.
func (p *draft) prioritize(classes []object) {
	tag := p.tagUnder("priority")
	class := p.defaultClass
	switch {
	case p.chance(80):
		class = classes[p.IntN(len(classes))]
		p.spec["priorityClassName"] = class.name()
	case class == nil:
		tag("noClass")
		return
	default:
		tag("globalDefault")
	}
	policy := class.text("preemptionPolicy")
	if policy == "" {
		tag("defaultPolicy")
	} else {
		tag(policy)
	}
	// Admission accepts these fields only if they repeat the class.
	if p.chance(15) {
		tag("written")
		p.spec["priority"] = class["value"]
		if policy != "" {
			p.spec["preemptionPolicy"] = policy
		}
	}
}
