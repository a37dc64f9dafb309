//go:build linux

package main

import (
	"fmt"
	"strconv"
)

// This file generates the rules that depend on one node alone.

func expression(key, operator string, values ...string) object {
	e := object{"key": key, "operator": operator}
	if len(values) > 0 {
		e["values"] = values
	}
	return e
}

func (p *draft) nodeSelector() {
	p.tag("nodeSelector")
	selector := p.spec.at("nodeSelector")
	p.maybe(35, selector, zoneKey, p.zones...)
	if len(selector) == 0 || p.chance(30) {
		selector[diskKey] = p.pick(disks...)
	}
}

func (p *draft) nodeAffinity() {
	tag := p.tagUnder("nodeAffinity")
	selector := p.nodeSelectorTerms(tag)
	if p.chance(6) {
		tag("emptyTerm")
		selector.add("nodeSelectorTerms", object{})
	}
	p.spec.at("affinity", "nodeAffinity")[required] = selector
}

func (w *world) nodeSelectorTerms(tag func(string)) object {
	selector, terms := object{}, 1
	if w.chance(35) {
		tag("severalTerms")
		terms = w.between(2, 3)
	}
	for range terms {
		term := object{}
		if w.chance(20) {
			tag("matchFields")
			term.add("matchFields", expression("metadata.name", w.pick("In", "NotIn"), w.pick(w.nodeNames...)))
		}
		if len(term) == 0 || w.chance(30) {
			term.add("matchExpressions", w.nodeExpression(tag))
		}
		if w.chance(10 * terms) {
			term.add("matchExpressions", w.nodeExpression(tag))
		}
		selector.add("nodeSelectorTerms", term)
	}
	return selector
}

func (w *world) nodeExpression(tag func(string)) object {
	operator := w.pick("In", "In", "NotIn", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")
	tag(operator)
	key := w.pick(zoneKey, rackKey, diskKey)
	switch operator {
	case "In", "NotIn":
		values := map[string][]string{zoneKey: w.zones, rackKey: w.racks, diskKey: disks}[key]
		return expression(key, operator, w.some(len(values)-1, values...)...)
	case "Gt", "Lt":
		return expression(generationKey, operator, w.pick("2", "3", "5", "8", "10"))
	}
	return expression(w.pick(key, diskKey, generationKey), operator)
}

func (p *draft) tolerations() {
	p.tag("tolerations")
	for _, key := range p.some(2, taintKeys...) {
		toleration := object{"key": key}
		switch roll := p.IntN(10); {
		case roll == 0:
			p.tag("tolerations.anyKey")
			toleration = object{"operator": "Exists"}
		case roll < 5:
			toleration["operator"] = "Exists"
		default:
			p.maybe(60, toleration, "operator", "Equal")
			p.maybe(80, toleration, "value", "blue", "green")
		}
		p.maybe(55, toleration, "effect", "NoSchedule", "NoSchedule", "NoExecute")
		p.spec.add("tolerations", toleration)
	}
}

// sizes lists quantities to request, in assorted notations.
type sizes struct{ cpu, memory []string }

var (
	small = sizes{[]string{"100m", "250m", "0.5", "500m"}, []string{"128Mi", "256Mi", "500M", "512Mi", "1Gi"}}
	large = sizes{[]string{"0", "500m", "750m", "1", "1.5", "2"}, []string{"1G", "1Gi", "1.5Gi", "2e9", "2Gi", "3Gi"}}
)

func (w *world) amounts(s sizes) object {
	amounts := object{}
	w.maybe(75, amounts, "cpu", s.cpu...)
	if len(amounts) == 0 || w.chance(60) {
		amounts["memory"] = w.pick(s.memory...)
	}
	return amounts
}

func (p *draft) resources() {
	tag := p.tagUnder("resources")
	switch roll := p.IntN(10); {
	case roll < 4:
		p.container["resources"] = object{"requests": p.amounts(small)}
		p.initContainers()
	case roll < 5:
		tag("limitsOnly")
		p.container["resources"] = object{"limits": p.amounts(large)}
	default:
		p.container["resources"] = object{"requests": p.amounts(large)}
	}
	if p.chance(25) {
		tag("severalContainers")
		p.spec.add("containers", object{"name": "extra", "image": image, "resources": object{"requests": p.amounts(small)}})
	}
	if p.chance(20) {
		p.gpus()
	}
}

func (p *draft) initContainers() {
	p.tag("resources.init")
	for i := range p.between(1, 3) {
		container, size := object{"name": fmt.Sprintf("init-%d", i), "image": image}, large
		if p.chance(25) {
			p.tag("resources.sidecar")
			container["restartPolicy"], size = "Always", small
		}
		container["resources"] = object{"requests": p.amounts(size)}
		p.spec.add("initContainers", container)
	}
}

func (p *draft) gpus() {
	p.tag("resources.extended")
	count := strconv.Itoa(p.between(1, 2))
	p.container.at("resources", "requests")[gpuResource] = count
	p.container.at("resources", "limits")[gpuResource] = count
}

func (p *draft) hostPort() {
	tag := p.tagUnder("hostPort")
	port := object{"containerPort": 80, "hostPort": 8080 + p.IntN(4)/3}
	if p.chance(25) {
		tag("protocol")
		port["protocol"] = p.pick("TCP", "UDP", "UDP")
	}
	if p.chance(35) {
		tag("hostIP")
		port["hostIP"] = p.pick("0.0.0.0", "192.0.2.1", "192.0.2.1", "192.0.2.2", "192.0.2.2")
	}
	p.container.add("ports", port)
}
