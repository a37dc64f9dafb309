//go:build linux

package main

import (
	"fmt"
	"strings"
)

// This file generates PersistentVolumes, the claims bound to them, and mounts.

const (
	regionKey     = "topology.kubernetes.io/region"
	betaZoneKey   = "failure-domain.beta.kubernetes.io/zone"
	betaRegionKey = "failure-domain.beta.kubernetes.io/region"

	claimsPerNamespace = 4
)

var regions = []string{"north", "south"}

// claimID names a claim. Every namespace has the same names, bound to other volumes.
type claimID struct{ namespace, name string }

func claimName(i int) string { return fmt.Sprintf("data-%d", i) }

// addVolumeTopology gives a node the other labels that those of a volume are compared with.
func (w *world) addVolumeTopology(labels object) {
	w.maybe(60, labels, regionKey, regions...)
	w.maybe(20, labels, betaZoneKey, w.zones...)
	w.maybe(15, labels, betaRegionKey, regions...)
}

// addVolumes binds each claim to a volume as the controller would.
func (w *world) addVolumes() {
	w.claimTags = map[claimID][]string{}
	for _, namespace := range w.namespaceNames {
		for i := range claimsPerNamespace {
			id := claimID{namespace, claimName(i)}
			modes, size := []string{w.pick("ReadWriteOnce", "ReadWriteOnce", "ReadWriteMany")}, object{"storage": "1Gi"}

			volume := w.newVolume(namespace+"-"+id.name, func(detail string) { w.claimTags[id] = append(w.claimTags[id], detail) })
			spec := volume.at("spec")
			spec["accessModes"], spec["capacity"] = modes, size
			spec["claimRef"] = object{"namespace": namespace, "name": id.name}

			claim := newObject("v1", "PersistentVolumeClaim", namespace, id.name, nil)
			claim.at("metadata", "annotations")["pv.kubernetes.io/bind-completed"] = "yes"
			claim["spec"] = object{"accessModes": modes, "resources": object{"requests": size}, "volumeName": volume.name()}
			w.objects = append(w.objects, volume, claim)
		}
	}
}

func (w *world) newVolume(name string, tag func(string)) object {
	labels, spec := object{}, object{"csi": object{"driver": "disk.example.com", "volumeHandle": name}}
	requireOneOf := func(key string, values []string) {
		spec.at("nodeAffinity", "required").add("nodeSelectorTerms", object{"matchExpressions": []object{expression(key, "In", values...)}})
	}
	switch roll := w.IntN(100); {
	case roll < 15:
		tag("local")
		spec = object{"local": object{"path": "/mnt/" + name}}
		requireOneOf(hostKey, w.some(2, w.nodeNames...))
	case roll < 35:
		tag("zonal")
		requireOneOf(zoneKey, w.some(2, w.zones...))
	case roll < 60:
		tag("nodeAffinity")
		spec.at("nodeAffinity")["required"] = w.nodeSelectorTerms(func(detail string) { tag("nodeAffinity." + detail) })
		if w.chance(25) {
			labels = w.zoneLabels(tag)
		}
	case roll < 92:
		labels = w.zoneLabels(tag)
	default:
		tag("anywhere")
	}
	volume := newObject("v1", "PersistentVolume", "", name, labels)
	volume["spec"] = spec
	return volume
}

func (w *world) zoneLabels(tag func(string)) object {
	tag("labels")
	labels := object{}
	for range 1 + w.IntN(4)/3 {
		key, choices := w.pick(zoneKey, zoneKey, betaZoneKey), w.zones
		if w.chance(25) {
			tag("labels.region")
			key, choices = w.pick(regionKey, betaRegionKey), regions
		}
		if key == betaZoneKey || key == betaRegionKey {
			tag("labels.beta")
		}
		values := w.some(2, choices...)
		if len(values) > 1 {
			tag("labels.severalValues")
		}
		labels[key] = strings.Join(values, "__")
	}
	return labels
}

// mountClaims comes after whatever may change the pod's namespace.
func (p *draft) mountClaims() {
	tag := p.tagUnder("volume")
	count := 1
	if p.chance(20) {
		tag("severalClaims")
		count = 2
	}
	for _, i := range p.Perm(claimsPerNamespace)[:count] {
		name := claimName(i)
		for _, detail := range p.claimTags[claimID{p.pod.namespace(), name}] {
			tag(detail)
		}
		p.spec.add("volumes", object{"name": name, "persistentVolumeClaim": object{"claimName": name}})
		p.container.add("volumeMounts", object{"name": name, "mountPath": "/" + name})
	}
}
