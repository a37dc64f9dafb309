//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
)

const (
	diskKey       = "example.com/disk"
	generationKey = "example.com/generation"
	gpuResource   = "example.com/gpu"

	defaultProfile = "default-scheduler"
	poolProfile    = "pool-scheduler"

	// foundedGroup is a value of the label "group" that the first bound pod carries.
	foundedGroup = "founded"

	probesPerWorld = 20
)

var (
	apps      = []string{"web", "db", "cache"}
	tiers     = []string{"front", "back"}
	disks     = []string{"ssd", "hdd"}
	taintKeys = []string{"dedicated", "maintenance"}
)

// world is a small random cluster and the probes to judge against it.
type world struct {
	dice
	id string
	// plain worlds have no volumes and no priorities, and roll no dice for them.
	plain bool

	profiles   []object // empty when the scheduler runs unconfigured
	namespaces []object
	classes    []object // PriorityClasses
	objects    []object // Nodes, Services, ReplicaSets, volumes, claims and bound Pods
	probes     []probe

	// What the generator remembers, so that rules mostly refer to things that exist.
	namespaceNames, nodeNames, zones, racks []string
	tainted, hostPorts, pooled, crowded     bool
	spreadProfile                           string // the profile with default constraints, if any
	replicaSets                             []object
	defaultClass                            object
	claimTags                               map[claimID][]string
}

// newWorld depends only on its arguments, so a shorter recording is a prefix of a longer one.
func newWorld(seed uint64, index int, plain bool) *world {
	w := &world{dice: dice{rand.New(rand.NewPCG(seed, uint64(index)))}, id: fmt.Sprintf("world-%03d", index), plain: plain}
	w.tainted, w.hostPorts = w.chance(50), w.chance(40)
	w.addNamespaces()
	w.addNodes()
	w.addProfiles()
	if w.spreadProfile != "" || w.chance(10) {
		w.addPodGroups()
	}
	if !plain {
		w.addVolumes()
		w.addPriorityClasses()
	}
	w.addBoundPods()
	if w.crowded = !plain && w.chance(60); w.crowded {
		w.crowdNodes()
	}
	for i := range probesPerWorld {
		w.probes = append(w.probes, w.newProbe(fmt.Sprintf("probe-%02d", i)))
	}
	return w
}

// cluster returns the world as a user would write it.
func (w *world) cluster() []object {
	var config []object
	if len(w.profiles) > 0 {
		config = append(config, newSchedulerConfig(w.profiles))
	}
	return slices.Concat(config, w.namespaces, w.classes, w.objects)
}

func (w *world) addNamespaces() {
	w.namespaceNames = []string{"default", "team-a", "team-b"}[:w.between(2, 3)]
	for _, name := range w.namespaceNames {
		labels := object{"env": w.pick("prod", "dev")}
		w.maybe(40, labels, "audited", "yes")
		w.namespaces = append(w.namespaces, newObject("v1", "Namespace", "", name, labels))
	}
}

func (w *world) addNodes() {
	w.zones = []string{"zone-a", "zone-b", "zone-c", "zone-d"}[:w.between(2, 4)]
	w.racks = []string{"rack-1", "rack-2", "rack-3", "rack-4", "rack-5"}[:w.between(2, 5)]
	labelled := []int{100, 85, 75}[w.IntN(3)]
	cordons := w.chance(40)
	for i := range w.between(4, 14) {
		name := fmt.Sprintf("node-%02d", i)
		labels := object{hostKey: name}
		w.maybe(labelled, labels, zoneKey, w.zones...)
		w.maybe(labelled, labels, rackKey, w.racks...)
		w.maybe((100-labelled)/4, labels, rackKey, "")
		w.maybe(80, labels, diskKey, disks...)
		w.maybe(80, labels, generationKey, "1", "2", "3", "5", "8", "10", "12", "next")
		if !w.plain {
			w.addVolumeTopology(labels)
		}
		node := newObject("v1", "Node", "", name, labels)
		if w.tainted && w.chance(35) {
			for _, key := range w.some(2, taintKeys...) {
				taint := object{"key": key, "effect": w.pick("NoSchedule", "NoSchedule", "NoExecute", "PreferNoSchedule")}
				w.maybe(75, taint, "value", "blue", "green")
				node.at("spec").add("taints", taint)
			}
		}
		if cordons && w.chance(20) {
			// The node controller of a real cluster adds this taint.
			node.at("spec")["unschedulable"] = true
			node.at("spec").add("taints", object{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"})
		}
		allocatable := node.at("status", "allocatable")
		allocatable["cpu"] = w.pick("1", "1500m", "2", "4")
		allocatable["memory"] = w.pick("2G", "2Gi", "4Gi", "8Gi")
		allocatable["pods"] = w.pick("3", "6", "10", "20", "110", "110")
		w.maybe(50, allocatable, gpuResource, "1", "2", "4")
		w.nodeNames = append(w.nodeNames, name)
		w.objects = append(w.objects, node)
	}
}

func (w *world) addProfiles() {
	profiles := []object{{"schedulerName": defaultProfile}}
	if w.pooled = w.chance(35); w.pooled {
		added := object{required: w.nodeSelectorTerms(func(string) {})}
		profiles = append(profiles, object{
			"schedulerName": poolProfile,
			"pluginConfig":  []object{{"name": "NodeAffinity", "args": object{"addedAffinity": added}}},
		})
	}
	if w.chance(35) {
		args := object{"defaultingType": "List"}
		for _, key := range w.some(2, zoneKey, rackKey, hostKey) {
			args.add("defaultConstraints", object{
				"topologyKey": key, "maxSkew": 1 + w.IntN(4)/3, "whenUnsatisfiable": "DoNotSchedule",
			})
		}
		profile := profiles[w.IntN(len(profiles))]
		profile.add("pluginConfig", object{"name": "PodTopologySpread", "args": args})
		w.spreadProfile = profile.text("schedulerName")
	}
	if w.pooled || w.spreadProfile != "" {
		w.profiles = profiles
	}
}

// addPodGroups adds the Services and ReplicaSets from which default constraints get their selector.
func (w *world) addPodGroups() {
	addService := func(namespace, key, value string) {
		service := newObject("v1", "Service", namespace, value, nil)
		service["spec"] = object{"selector": object{key: value}, "ports": []object{{"port": 80}}}
		w.objects = append(w.objects, service)
	}
	for _, app := range apps {
		if w.chance(55) {
			addService(w.namespace(), "app", app)
		}
	}
	if w.chance(35) {
		addService(w.namespace(), "tier", w.pick(tiers...))
	}
	for _, app := range w.some(2, apps...) {
		labels := object{"app": app}
		w.maybe(40, labels, "version", "v1", "v2")
		set := newObject("apps/v1", "ReplicaSet", w.namespace(), app, nil)
		set.at("spec")["replicas"] = 0
		set.at("spec", "selector")["matchLabels"] = labels
		set.at("spec", "template", "metadata")["labels"] = labels
		set.at("spec", "template", "spec").add("containers", object{"name": "main", "image": image})
		w.replicaSets = append(w.replicaSets, set)
		w.objects = append(w.objects, set)
	}
}

// addBoundPods ignores the pods' own rules and the nodes' room, as spec.nodeName does.
func (w *world) addBoundPods() {
	count := min(30, w.between(len(w.nodeNames), 4*len(w.nodeNames)))
	if w.chance(10) {
		count = w.between(0, 3)
	}
	repellent := []int{0, 10, 20}[w.IntN(3)]
	for i := range count {
		p := w.newDraft("bound-" + strconv.Itoa(i))
		p.spec["nodeName"] = w.pick(w.nodeNames...)
		if i == 0 {
			p.labels["group"] = foundedGroup
		}
		if w.chance(60) {
			p.container["resources"] = object{"requests": w.amounts(small)}
		}
		if w.chance(5) {
			p.initContainers()
		}
		if w.chance(8) {
			p.gpus()
		}
		if w.hostPorts && w.chance(35) {
			p.hostPort()
		}
		if w.chance(repellent) {
			p.podAntiAffinity()
		}
		// These two must have no effect on other pods.
		if w.chance(4) {
			p.affinityTerms("podAffinity", p.tag, zoneKey, hostKey)
		}
		if w.chance(4) {
			p.spread()
		}
		if !w.plain {
			p.prioritize(w.classes[:len(w.classes)-1])
			if w.chance(10) {
				p.mountClaims()
			}
		}
		w.objects = append(w.objects, p.pod)
	}
}

// namespace picks a namespace, mostly the same one so that pods meet.
func (w *world) namespace() string {
	if w.chance(60) {
		return w.namespaceNames[0]
	}
	return w.pick(w.namespaceNames...)
}
