//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
)

const (
	zoneCount = 10
	rackSize  = 40
	appSize   = 50
)

// appRule adds one kind of placement rule to a replica's spec; self selects the app's replicas.
type appRule func(spec, self object)

// workloads lists the rules that each workload's apps take in turn.
var workloads = map[string][]appRule{
	"basic":     {noRule},
	"conflict":  {onePerHost},
	"spread":    {evenZones},
	"preferred": {preferApart},
	"mixed":     {noRule, onePerHost, evenZones, preferApart},
}

func noRule(_, _ object) {}

func onePerHost(spec, self object) {
	spec.at("affinity", "podAntiAffinity").add(required, object{"labelSelector": self, "topologyKey": hostKey})
}

func evenZones(spec, self object) {
	spec.add("topologySpreadConstraints", object{
		"labelSelector": self, "topologyKey": zoneKey, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule",
	})
}

func preferApart(spec, self object) {
	for _, key := range []string{zoneKey, hostKey} {
		spec.at("affinity", "podAntiAffinity").add("preferredDuringSchedulingIgnoredDuringExecution",
			object{"weight": 50, "podAffinityTerm": object{"labelSelector": self, "topologyKey": key}})
	}
}

type workload struct {
	Name     string `json:"workload"`
	Nodes    int    `json:"nodes"`
	Existing int    `json:"existing"`
	Pods     int    `json:"pods"`
}

func workloadFlags(flags *flag.FlagSet) *workload {
	w := &workload{}
	flags.StringVar(&w.Name, "name", "basic", "basic, conflict, spread, preferred or mixed")
	flags.IntVar(&w.Nodes, "nodes", 5000, "number of nodes")
	flags.IntVar(&w.Existing, "existing", 20000, "number of pods already bound")
	flags.IntVar(&w.Pods, "pods", 2000, "number of pods to place")
	return w
}

// generate returns the nodes followed by the bound pods, and the pods to place.
func (w workload) generate() (cluster, pending []object, err error) {
	switch {
	case workloads[w.Name] == nil:
		return nil, nil, fmt.Errorf("unknown workload %q", w.Name)
	case w.Nodes < appSize || w.Existing < 0 || w.Pods < 1:
		return nil, nil, fmt.Errorf("need -nodes >= %d, -existing >= 0 and -pods >= 1", appSize)
	case w.Existing+w.Pods > 50*w.Nodes:
		return nil, nil, errors.New("more than 50 pods per node may not fit")
	}
	var zones [zoneCount][]string
	for i := range w.Nodes {
		name, z := fmt.Sprintf("node-%05d", i), i%zoneCount
		node := newObject("v1", "Node", "", name, object{
			hostKey: name,
			zoneKey: fmt.Sprintf("zone-%d", z),
			rackKey: fmt.Sprintf("rack-%d-%02d", z, len(zones[z])/rackSize),
		})
		node.at("status")["allocatable"] = object{"cpu": "64", "memory": "256Gi", "pods": "110"}
		cluster = append(cluster, node)
		zones[z] = append(zones[z], name)
	}
	// Dealing replicas round the zones, and round each zone's nodes, obeys every hard rule.
	rng := rand.New(rand.NewPCG(1, 1))
	for _, names := range zones {
		rng.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	}
	for i := range w.Existing {
		pod, names := w.replica("old", i), zones[i%zoneCount]
		pod.at("spec")["nodeName"] = names[i/zoneCount%len(names)]
		cluster = append(cluster, pod)
	}
	for i := range w.Pods {
		pending = append(pending, w.replica("new", i))
	}
	return cluster, pending, nil
}

// replica returns the i-th pod of a series that is cut into apps of appSize.
func (w workload) replica(series string, i int) object {
	n := i / appSize
	app := fmt.Sprintf("%s-%04d", series, n)
	pod, container := newPod("default", fmt.Sprintf("%s-%02d", app, i%appSize), object{"app": app})
	container.at("resources")["requests"] = object{
		"cpu":    []string{"100m", "250m", "500m", "750m", "1"}[n%5],
		"memory": []string{"256Mi", "1Gi", "2Gi"}[n%3],
	}
	rules := workloads[w.Name]
	rules[n%len(rules)](pod.at("spec"), object{"matchLabels": object{"app": app}})
	return pod
}

func workloadCommand(_ context.Context, args []string) error {
	flags := flag.NewFlagSet("workload", flag.ExitOnError)
	w := workloadFlags(flags)
	out := flags.String("out", "", "directory for cluster.json and pods.json (required)")
	_ = flags.Parse(args) // exits on an error
	if *out == "" {
		return errors.New("-out is required")
	}
	cluster, pending, err := w.generate()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(*out, 0o755); err != nil {
		return err
	}
	return errors.Join(
		writeList(filepath.Join(*out, "cluster.json"), cluster),
		writeList(filepath.Join(*out, "pods.json"), pending),
	)
}

func writeList(path string, items []object) error {
	data, err := json.Marshal(object{"apiVersion": "v1", "kind": "List", "items": items})
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o644)
}
