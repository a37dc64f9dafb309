//go:build linux

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"math"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"
)

type benchResult struct {
	workload
	Version         string                  `json:"version"`
	Cores           int                     `json:"cores"`
	StartupSeconds  float64                 `json:"startupSeconds"`
	Seconds         float64                 `json:"seconds"`
	PodsPerSecond   float64                 `json:"podsPerSecond"`
	Attempts        int                     `json:"attempts"`
	AlgorithmMeanMs float64                 `json:"algorithmMeanMs"`
	Processes       map[string]processUsage `json:"processes"`
}

type processUsage struct {
	CPUSeconds float64 `json:"cpuSeconds"` // spent while pods were being placed
	RSSMiB     int     `json:"rssMiB"`     // when the last pod was bound
}

func benchCommand(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	bin, w := binFlag(flags), workloadFlags(flags)
	timeout := flags.Duration("timeout", 10*time.Minute, "limit for the whole run")
	stopAfter := flags.Duration("stop-after", 0, "end the measurement after this long, with the pods bound so far (default: never)")
	_ = flags.Parse(args) // exits on an error
	ctx, cancel := context.WithTimeout(ctx, *timeout)
	defer cancel()

	cluster, pending, err := w.generate()
	if err != nil {
		return err
	}
	cp, err := startControlPlane(ctx, *bin)
	if err != nil {
		return err
	}
	defer cp.stop()
	log.Printf("loading %d objects", len(cluster)+len(pending))
	if err := cp.api.create(ctx, append(cluster, pending...)); err != nil {
		return err
	}
	log.Print("scheduling")
	result, err := measure(ctx, cp, *w, *stopAfter)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(result)
}

// measure starts the scheduler on a loaded cluster and times it from ready to all
// bound, or for stopAfter if that is positive and sooner.
func measure(ctx context.Context, cp *controlPlane, w workload, stopAfter time.Duration) (*benchResult, error) {
	var version struct{ GitVersion string }
	if err := cp.api.get(ctx, "/version", &version); err != nil {
		return nil, err
	}
	var loaded versioned
	if err := cp.api.get(ctx, "/api/v1/pods?limit=1", &loaded); err != nil {
		return nil, err
	}

	launched := time.Now()
	scheduler, endpoint, err := cp.startScheduler(newSchedulerConfig([]object{{"schedulerName": "default-scheduler"}}))
	if err != nil {
		return nil, err
	}
	defer scheduler.stop()
	if err := scheduler.await(ctx, func() error { return endpoint.get(ctx, "/readyz", nil) }); err != nil {
		return nil, err
	}
	ready := time.Now()
	processes := []*process{cp.etcd, cp.apiserver, scheduler}
	cpuAtReady := make([]time.Duration, len(processes))
	for i, p := range processes {
		if cpuAtReady[i], _, err = p.usage(); err != nil {
			return nil, err
		}
	}
	watching, stop := context.WithCancel(ctx)
	defer stop()
	if stopAfter > 0 {
		defer time.AfterFunc(stopAfter, stop).Stop()
	}
	unbound, err := awaitBindings(watching, cp.api, loaded.Metadata.ResourceVersion, w.Pods)
	if stopped := watching.Err() != nil && ctx.Err() == nil; err != nil && (!stopped || unbound == w.Pods) {
		return nil, err
	}
	w.Pods -= unbound
	seconds := time.Since(ready).Seconds()

	result := &benchResult{
		workload:       w,
		Version:        version.GitVersion,
		Cores:          runtime.NumCPU(),
		StartupSeconds: round(ready.Sub(launched).Seconds()),
		Seconds:        round(seconds),
		PodsPerSecond:  round(float64(w.Pods) / seconds),
		Processes:      map[string]processUsage{},
	}
	for i, p := range processes {
		cpu, rss, err := p.usage()
		if err != nil {
			return nil, err
		}
		result.Processes[p.name] = processUsage{CPUSeconds: round((cpu - cpuAtReady[i]).Seconds()), RSSMiB: rss}
	}
	sum, count, err := histogram(ctx, endpoint, "scheduler_scheduling_algorithm_duration_seconds")
	if err != nil {
		return nil, err
	}
	result.Attempts, result.AlgorithmMeanMs = int(count), round(1000*sum/count)
	return result, nil
}

// awaitBindings returns when n pods have been bound since the given resource version.
// It watches the unbound pods, which a pod leaves with a DELETED event, and resumes
// the watch if the API server closes it.
func awaitBindings(ctx context.Context, api client, since string, n int) (unbound int, err error) {
	for n > 0 {
		body, err := api.open(ctx, http.MethodGet, "/api/v1/pods?watch=true&fieldSelector=spec.nodeName%3D&resourceVersion="+since, nil)
		if err != nil {
			return n, fmt.Errorf("%d pods are still unbound: %w", n, err)
		}
		for events := json.NewDecoder(body); n > 0; {
			var event struct {
				Type   string
				Object versioned
			}
			if events.Decode(&event) != nil {
				break
			}
			switch event.Type {
			case "ERROR":
				body.Close()
				return n, fmt.Errorf("the watch failed with %d pods unbound", n)
			case "DELETED":
				n--
			}
			since = event.Object.Metadata.ResourceVersion
		}
		body.Close()
	}
	return 0, nil
}

// histogram returns the sum and count of an unlabelled Prometheus histogram.
func histogram(ctx context.Context, endpoint client, name string) (sum, count float64, err error) {
	body, err := endpoint.open(ctx, http.MethodGet, "/metrics", nil)
	if err != nil {
		return 0, 0, err
	}
	defer body.Close()
	lines := bufio.NewScanner(body)
	for err == nil && lines.Scan() {
		switch series, value, _ := strings.Cut(lines.Text(), " "); series {
		case name + "_sum":
			sum, err = strconv.ParseFloat(value, 64)
		case name + "_count":
			count, err = strconv.ParseFloat(value, 64)
		}
	}
	if err == nil {
		err = lines.Err()
	}
	if err == nil && count == 0 {
		err = fmt.Errorf("metric %s has no samples", name)
	}
	return sum, count, err
}

func round(x float64) float64 { return math.Round(x*100) / 100 }
