//go:build linux

package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
)

// answer is one line of a recording.
type answer struct {
	ID      string   `json:"id"`
	Cluster []object `json:"cluster"`
	Probes  []probe  `json:"probes"`
}

// rejectionTags maps phrases of the scheduler's message to the filter that uses them.
var rejectionTags = map[string]string{
	"were unschedulable":                   "rejected.unschedulable",
	"untolerated taint":                    "rejected.taint",
	"Pod's node affinity/selector":         "rejected.nodeAffinity",
	"satisfy plugin(s) [NodeAffinity]":     "rejected.nodeAffinity",
	"pod affinity terms conflict":          "rejected.nodeAffinity",
	"scheduler-enforced node affinity":     "rejected.addedAffinity",
	"free ports":                           "rejected.hostPort",
	"Insufficient":                         "rejected.resources",
	"Too many pods":                        "rejected.podCount",
	"topology spread constraints":          "rejected.spread",
	"didn't match pod affinity rules":      "rejected.podAffinity",
	"didn't match pod anti-affinity rules": "rejected.podAntiAffinity",
	"satisfy existing pods anti-affinity":  "rejected.symmetry",
	"PersistentVolume's node affinity":     "rejected.volumeAffinity",
	"no available volume zone":             "rejected.volumeZone",
}

func recordCommand(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("record", flag.ExitOnError)
	bin := binFlag(flags)
	seed := flags.Uint64("seed", 1, "seed of the random worlds")
	worlds := flags.Int("worlds", 100, "number of worlds")
	plain := flags.Bool("plain", false, "leave out volumes and priorities")
	out := flags.String("out", "", "file to write, gzipped JSON lines (required)")
	_ = flags.Parse(args) // exits on an error
	if *out == "" {
		return errors.New("-out is required")
	}
	cp, err := startControlPlane(ctx, *bin)
	if err != nil {
		return err
	}
	defer cp.stop()

	var recording bytes.Buffer
	compressor := gzip.NewWriter(&recording)
	for i := range *worlds {
		w := newWorld(*seed, i, *plain)
		if err := judge(ctx, cp, w); err != nil {
			return fmt.Errorf("%s: %w", w.id, err)
		}
		if err := json.NewEncoder(compressor).Encode(answer{w.id, w.cluster(), w.probes}); err != nil {
			return err
		}
		log.Printf("recorded %s", w.id)
	}
	if err := compressor.Close(); err != nil {
		return err
	}
	return os.WriteFile(*out, recording.Bytes(), 0o644)
}

// judge loads a world, has a fresh scheduler try every probe, and empties the cluster again.
func judge(ctx context.Context, cp *controlPlane, w *world) error {
	objects := slices.Clone(w.objects)
	for _, p := range w.probes {
		objects = append(objects, p.Pod)
	}
	if err := loadClasses(ctx, cp, w.classes); err != nil {
		return err
	}
	if err := load(ctx, cp, w.namespaces, objects); err != nil {
		return err
	}
	ext, err := startExtender()
	if err != nil {
		return err
	}
	defer ext.stop()
	scheduler, _, err := cp.startScheduler(oracleConfig(w.profiles, ext))
	if err != nil {
		return err
	}
	for i := 0; err == nil && i < len(w.probes); i++ {
		err = scheduler.await(ctx, func() error { return readVerdict(ctx, cp.api, ext, &w.probes[i]) })
	}
	scheduler.stop()
	if err != nil {
		return err
	}
	return cp.api.remove(ctx, slices.Concat(objects, w.classes))
}

// loadClasses stores PriorityClasses and waits until admission, which gives pods their
// priority from a cache, knows them. It has then also seen the earlier ones go.
func loadClasses(ctx context.Context, cp *controlPlane, classes []object) error {
	for _, class := range classes {
		// A global default is refused while the cache still has that of the world before.
		if err := cp.apiserver.await(ctx, func() error { return cp.api.create(ctx, []object{class}) }); err != nil {
			return err
		}
		pod, _ := newPod("default", "canary", nil)
		pod.at("spec")["priorityClassName"] = class.name()
		err := cp.apiserver.await(ctx, func() error { return cp.api.do(ctx, http.MethodPost, pod.collection()+"?dryRun=All", pod, nil) })
		if err != nil {
			return err
		}
	}
	return nil
}

// load stores a world and waits until the API server's caches, which a starting
// scheduler lists from, show exactly that world.
func load(ctx context.Context, cp *controlPlane, namespaces, objects []object) error {
	// Without a controller manager namespaces cannot be deleted, so they are relabelled.
	for _, ns := range namespaces {
		method, path := http.MethodPut, ns.path()
		if cp.api.get(ctx, path, nil) != nil {
			method, path = http.MethodPost, ns.collection()
		}
		if err := cp.api.do(ctx, method, path, ns, nil); err != nil {
			return err
		}
	}
	if err := cp.api.create(ctx, objects); err != nil {
		return err
	}
	for _, path := range []string{
		"/api/v1/namespaces", "/api/v1/nodes", "/api/v1/pods", "/api/v1/services", "/apis/apps/v1/replicasets",
		"/api/v1/persistentvolumes", "/api/v1/persistentvolumeclaims",
	} {
		err := cp.apiserver.await(ctx, func() error {
			var stored, cached struct{ Items []versioned }
			if err := errors.Join(cp.api.get(ctx, path, &stored), cp.api.get(ctx, path+"?resourceVersion=0", &cached)); err != nil {
				return err
			}
			if !slices.Equal(stored.Items, cached.Items) {
				return fmt.Errorf("the cache of %s is behind", path)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// oracleConfig makes the scheduler filter every node and ask the extender. By default it
// looks for up to 100 candidates for preemption, which is more than a world has nodes.
func oracleConfig(profiles []object, ext *extender) object {
	if len(profiles) == 0 {
		profiles = []object{{"schedulerName": defaultProfile}}
	}
	config := newSchedulerConfig(nil)
	for _, profile := range profiles {
		profile = maps.Clone(profile)
		profile.at("plugins", "postFilter").add("disabled", object{"name": "*"})
		profile.at("plugins", "postFilter").add("enabled", object{"name": "DefaultPreemption"})
		config.add("profiles", profile)
	}
	config["percentageOfNodesToScore"] = 100
	config["extenders"] = ext.config()
	return config
}

// readVerdict completes p once the scheduler has given up on it. The scheduler's
// message and the extender's notes must agree on the number of feasible nodes, and on
// whether there are candidates for preemption.
func readVerdict(ctx context.Context, api client, ext *extender, p *probe) error {
	var pod struct {
		Status struct {
			Conditions []struct{ Reason, Message string }
		}
	}
	if err := api.get(ctx, p.Pod.path(), &pod); err != nil {
		return err
	}
	conditions := pod.Status.Conditions
	if len(conditions) != 1 || conditions[0].Reason != "Unschedulable" {
		return fmt.Errorf("%s has no verdict: %v", p.Pod.name(), conditions)
	}
	message, preemption, _ := strings.Cut(conditions[0].Message, " preemption: ")
	candidates, steady := ext.proposed(p.Pod.name())
	if !steady || preemption == "" || (len(candidates) > 0) != strings.Contains(preemption, candidatesRefused) {
		return fmt.Errorf("%s has conflicting verdicts on preemption: %v and %q", p.Pod.name(), candidates, conditions[0].Message)
	}
	p.Candidates = candidates
	nodes, agreed := ext.offered(p.Pod.name())
	if len(nodes) == 0 {
		agreed = !strings.Contains(message, extenderReason)
	} else if !strings.Contains(message, fmt.Sprintf(" %d %s", len(nodes), extenderReason)) {
		agreed = false
	}
	if !agreed {
		return fmt.Errorf("%s has conflicting verdicts: %v and %q", p.Pod.name(), nodes, message)
	}
	if p.Feasible = nodes; len(nodes) == 0 {
		p.Message = message
	}
	tags := append([]string{}, p.Tags...)
	for phrase, tag := range rejectionTags {
		if strings.Contains(message, phrase) {
			tags = append(tags, tag)
		}
	}
	slices.Sort(tags)
	p.Tags = slices.Compact(tags)
	return nil
}
