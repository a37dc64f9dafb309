//go:build linux

package main

// This file generates the rules that depend on where other pods are.

func (p *draft) podAffinity() {
	tag := p.tagUnder("podAffinity")
	require := func(key, value, topologyKey string) {
		p.spec.at("affinity", "podAffinity").add(required, object{
			"labelSelector": object{"matchLabels": object{key: value}}, "topologyKey": topologyKey,
		})
	}
	switch roll := p.IntN(100); {
	case roll < 10:
		// No other pod has this label, so the pod can only be the first of its group.
		tag("newGroup")
		p.labels["group"] = p.pod.name()
		require("group", p.pod.name(), p.pick(zoneKey, rackKey))
		if p.chance(30) {
			tag("severalTerms")
			require("app", p.pick(apps...), zoneKey)
		}
	case roll < 22:
		// The group's founder may be on a node that lacks the topology label.
		tag("joinGroup")
		p.labels["group"] = foundedGroup
		require("group", foundedGroup, p.pick(zoneKey, rackKey, diskKey))
	case roll < 34:
		// Different pods of the app may supply the zone and the rack.
		tag("severalTerms")
		app := p.pick(apps...)
		require("app", app, zoneKey)
		require("app", app, rackKey)
	default:
		p.affinityTerms("podAffinity", tag, zoneKey, zoneKey, rackKey, hostKey)
	}
}

func (p *draft) podAntiAffinity() {
	p.affinityTerms("podAntiAffinity", p.tagUnder("podAntiAffinity"), hostKey, hostKey, rackKey, zoneKey)
}

func (p *draft) affinityTerms(kind string, tag func(string), topologyKeys ...string) {
	terms := 1
	if p.chance(25) {
		tag("severalTerms")
		terms = 2
	}
	for i := range terms {
		term := object{"topologyKey": p.pick(topologyKeys...)}
		// The second term looks at another label, so that one pod can match both.
		p.selectPods(term, []string{"app", "tier"}[i], tag)
		if term["labelSelector"] != nil && p.chance(12) {
			tag("mismatchLabelKeys")
			term["mismatchLabelKeys"] = []string{"tenant"}
		}
		if p.chance(20) {
			tag("namespaces")
			term["namespaces"] = p.some(2, p.namespaceNames...)
		}
		if p.chance(22) {
			tag("namespaceSelector")
			term["namespaceSelector"] = p.namespaceSelector(tag)
		}
		p.spec.at("affinity", kind).add(required, term)
	}
}

func (p *draft) namespaceSelector(tag func(string)) object {
	switch p.IntN(8) {
	case 0, 1:
		tag("namespaceSelector.empty")
		return object{}
	case 2:
		tag("namespaceSelector.byName")
		return object{"matchLabels": object{"kubernetes.io/metadata.name": p.pick(p.namespaceNames...)}}
	case 3:
		tag("namespaceSelector.negative")
		choices := []object{expression("env", "NotIn", "prod"), expression("audited", "DoesNotExist")}
		return object{"matchExpressions": []object{choices[p.IntN(2)]}}
	case 4:
		return object{"matchExpressions": []object{expression("audited", "Exists")}}
	}
	return object{"matchLabels": object{"env": p.pick("prod", "dev")}}
}

// selectPods gives an affinity term or a spread constraint its selector, on the label key.
func (p *draft) selectPods(rule object, key string, tag func(string)) {
	values := map[string][]string{"app": apps, "tier": tiers}[key]
	switch roll := p.IntN(100); {
	case roll < 4:
		tag("nilSelector")
		return
	case roll < 12:
		tag("emptySelector")
		rule["labelSelector"] = object{}
	case roll < 35:
		tag("matchExpressions")
		choices := []object{
			expression(key, "In", p.some(2, values...)...),
			expression(key, "NotIn", p.pick(values...)),
			expression("tier", "NotIn", p.pick(tiers...)),
			expression("tier", p.pick("Exists", "DoesNotExist")),
		}
		rule["labelSelector"] = object{"matchExpressions": []object{choices[p.IntN(len(choices))]}}
	case roll < 75 && p.labels[key] != nil:
		rule["labelSelector"] = object{"matchLabels": object{key: p.labels[key]}}
	default:
		rule["labelSelector"] = object{"matchLabels": object{key: p.pick(values...)}}
	}
	if p.chance(18) {
		tag("matchLabelKeys")
		rule["matchLabelKeys"] = []string{"version"}
	}
}

func (p *draft) spread() {
	tag := p.tagUnder("spread")
	keys := []string{p.pick(zoneKey, zoneKey, rackKey, hostKey)}
	if p.chance(40) {
		keys = p.some(3, zoneKey, rackKey, hostKey)
	}
	if len(keys) > 1 {
		tag("severalConstraints")
	}
	for _, key := range keys {
		constraint := object{"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
		p.selectPods(constraint, p.pick("app", "app", "tier"), tag)
		if p.chance(20) {
			tag("maxSkewAbove1")
			constraint["maxSkew"] = p.between(2, 3)
		}
		if p.chance(25) {
			tag("minDomains")
			constraint["minDomains"] = p.between(2, 5)
		}
		if p.chance(45) {
			tag("nodeAffinityPolicy")
			constraint["nodeAffinityPolicy"] = p.pick("Ignore", "Ignore", "Honor")
		}
		if p.tainted && p.chance(60) {
			tag("nodeTaintsPolicy")
			constraint["nodeTaintsPolicy"] = p.pick("Honor", "Honor", "Honor", "Ignore")
		}
		p.spec.add("topologySpreadConstraints", constraint)
	}
}
