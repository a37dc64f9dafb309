//go:build linux

package main

import "maps"

// probe is a pending pod and the scheduler's verdict on it.
type probe struct {
	Pod      object   `json:"pod"`
	Feasible []string `json:"feasible"`
	// Candidates are the other nodes that evictions would open, each with the top priority of its victims.
	Candidates map[string]int32 `json:"candidates,omitempty"`
	Tags       []string         `json:"tags"`
	Message    string           `json:"message,omitempty"`
}

// draft is a pod under construction; each rule added to it leaves tags.
type draft struct {
	*world
	pod, spec, labels, container object
	tags                         []string
}

func (w *world) newDraft(name string) *draft {
	labels := object{"app": w.pick(apps...)}
	w.maybe(75, labels, "tier", tiers...)
	w.maybe(75, labels, "version", "v1", "v2")
	w.maybe(60, labels, "tenant", "red", "gold")
	pod, container := newPod(w.namespace(), name, labels)
	return &draft{world: w, pod: pod, spec: pod.at("spec"), labels: labels, container: container}
}

func (p *draft) tag(tag string) { p.tags = append(p.tags, tag) }

// tagUnder returns a function that adds tags of the form "parent.detail".
func (p *draft) tagUnder(parent string) func(detail string) {
	p.tag(parent)
	return func(detail string) { p.tag(parent + "." + detail) }
}

// newProbe gives a pod one main rule and sometimes more: with many, no node would be left.
func (w *world) newProbe(name string) probe {
	p := w.newDraft(name)
	rules := map[string]func(){
		"nodeSelector":    p.nodeSelector,
		"nodeAffinity":    p.nodeAffinity,
		"resources":       p.resources,
		"hostPort":        p.hostPort,
		"podAffinity":     p.podAffinity,
		"podAntiAffinity": p.podAntiAffinity,
		"spread":          p.spread,
		"soft":            p.softRules,
	}
	menu := []string{
		"nodeSelector", "nodeAffinity", "nodeAffinity", "resources", "resources", "soft",
		"podAffinity", "podAffinity", "podAffinity",
		"podAntiAffinity", "podAntiAffinity", "podAntiAffinity",
		"spread", "spread", "spread", "spread",
	}
	if w.hostPorts {
		menu = append(menu, "hostPort", "hostPort", "hostPort")
	}
	apply := func(rule string) {
		if add := rules[rule]; add != nil {
			add()
			delete(rules, rule)
		}
	}

	if w.pooled && w.chance(30) {
		p.spec["schedulerName"] = poolProfile
	}
	if w.spreadProfile != "" && w.chance(35) {
		p.leanOnDefaultSpread()
	} else {
		apply(w.pick(menu...))
	}
	if w.chance(25) {
		apply(w.pick(menu...))
	}
	// Node rules change which nodes a spread constraint counts.
	if rules["spread"] == nil && w.chance(40) {
		apply(w.pick("nodeSelector", "nodeAffinity"))
	}
	if w.tainted && w.chance(45) {
		p.tolerations()
	}
	if w.chance(6) {
		p.tag("tolerations.unschedulable")
		p.spec.add("tolerations", object{"key": "node.kubernetes.io/unschedulable", "operator": "Exists", "effect": "NoSchedule"})
	}
	if !w.plain {
		p.prioritize(w.classes[1:])
		if w.crowded && rules["resources"] != nil && w.chance(70) {
			p.container["resources"] = object{"requests": object{"cpu": w.pick("250m", "500m", "1")}}
		}
		if w.chance(35) {
			p.mountClaims()
		}
	}

	profile := defaultProfile
	if p.spec.text("schedulerName") == poolProfile {
		profile = poolProfile
		p.tag("addedAffinity")
	}
	if profile == w.spreadProfile {
		p.tag("defaultSpread")
	}
	return probe{Pod: p.pod, Tags: p.tags}
}

// leanOnDefaultSpread picks the profile with default constraints, and sometimes an owning ReplicaSet.
func (p *draft) leanOnDefaultSpread() {
	p.spec["schedulerName"] = p.spreadProfile
	if p.chance(50) {
		return
	}
	p.tag("defaultSpread.replicaSet")
	set := p.replicaSets[p.IntN(len(p.replicaSets))]
	maps.Copy(p.labels, set.at("spec", "selector", "matchLabels"))
	meta := p.pod.at("metadata")
	meta["namespace"] = set.namespace()
	meta.add("ownerReferences", object{
		"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": set.name(), "controller": true,
		"uid": "00000000-0000-0000-0000-000000000001",
	})
}

// softRules adds preferences, which reject no node.
func (p *draft) softRules() {
	const preferred = "preferredDuringSchedulingIgnoredDuringExecution"
	p.tag("soft")
	self := object{"matchLabels": object{"app": p.labels["app"]}}
	switch p.IntN(3) {
	case 0:
		p.spec.at("affinity", "nodeAffinity").add(preferred, object{"weight": 100, "preference": object{
			"matchExpressions": []object{expression(diskKey, "In", "ssd")},
		}})
	case 1:
		p.spec.at("affinity", p.pick("podAffinity", "podAntiAffinity")).add(preferred, object{
			"weight": 100, "podAffinityTerm": object{"labelSelector": self, "topologyKey": zoneKey},
		})
	case 2:
		p.spec.add("topologySpreadConstraints", object{
			"labelSelector": self, "topologyKey": rackKey, "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway",
		})
	}
}
