//go:build linux

package main

import "strings"

const (
	hostKey = "kubernetes.io/hostname"
	zoneKey = "topology.kubernetes.io/zone"
	rackKey = "example.com/rack"

	// required is the field that holds the hard rules of each kind of affinity.
	required = "requiredDuringSchedulingIgnoredDuringExecution"

	image = "example.com/app:1"
)

// object is a JSON object. Its keys are encoded in order, so output is reproducible.
type object map[string]any

// at returns the nested object at path, creating the missing steps.
func (o object) at(path ...string) object {
	for _, key := range path {
		next, ok := o[key].(object)
		if !ok {
			next = object{}
			o[key] = next
		}
		o = next
	}
	return o
}

// add appends item to the list of objects under key.
func (o object) add(key string, item object) {
	items, _ := o[key].([]object)
	o[key] = append(items, item)
}

func (o object) text(key string) string {
	s, _ := o[key].(string)
	return s
}

func (o object) name() string      { return o.at("metadata").text("name") }
func (o object) namespace() string { return o.at("metadata").text("namespace") }

// collection is the API path that o is created under.
func (o object) collection() string {
	path := "/api/v1"
	if version := o.text("apiVersion"); version != "v1" {
		path = "/apis/" + version
	}
	if ns := o.namespace(); ns != "" {
		path += "/namespaces/" + ns
	}
	kind := strings.ToLower(o.text("kind"))
	if strings.HasSuffix(kind, "s") {
		kind += "e"
	}
	return path + "/" + kind + "s"
}

func (o object) path() string { return o.collection() + "/" + o.name() }

func newObject(apiVersion, kind, namespace, name string, labels object) object {
	meta := object{"name": name}
	if namespace != "" {
		meta["namespace"] = namespace
	}
	if len(labels) > 0 {
		meta["labels"] = labels
	}
	return object{"apiVersion": apiVersion, "kind": kind, "metadata": meta}
}

// newPod returns a pod and its only container.
func newPod(namespace, name string, labels object) (pod, container object) {
	pod = newObject("v1", "Pod", namespace, name, labels)
	container = object{"name": "main", "image": image}
	pod.at("spec").add("containers", container)
	return pod, container
}

func newSchedulerConfig(profiles []object) object {
	return object{
		"apiVersion": "kubescheduler.config.k8s.io/v1",
		"kind":       "KubeSchedulerConfiguration",
		"profiles":   profiles,
	}
}
