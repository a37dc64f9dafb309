//go:build linux

package main

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A timing is one result of a Go benchmark.
type timing struct {
	name    string
	seconds float64
}

// goBenchmark runs one of the engine's, and returns a metric of each of its cases.
func goBenchmark(ctx context.Context, name string, iterations int, metric string) ([]timing, error) {
	out, err := output(ctx, "go", "test", module+"/internal/engine", "-run", "^$", "-bench", "^Benchmark"+name+"$",
		"-benchtime", fmt.Sprint(iterations, "x"), "-timeout", "1h")
	if err != nil {
		return nil, err
	}
	return parseBenchmarks(string(out), metric)
}

// The suffix is GOMAXPROCS.
var benchmarkName = regexp.MustCompile(`^Benchmark(\S+?)(-\d+)?$`)

func parseBenchmarks(output, metric string) (timings []timing, err error) {
	for line := range strings.Lines(output) {
		fields := strings.Fields(line)
		for i := 3; i < len(fields); i += 2 {
			if name := benchmarkName.FindStringSubmatch(fields[0]); name != nil && fields[i] == metric {
				nanoseconds, err := strconv.ParseFloat(fields[i-1], 64)
				if err != nil {
					return nil, err
				}
				timings = append(timings, timing{name[1], nanoseconds / 1e9})
			}
		}
	}
	if len(timings) == 0 {
		return nil, fmt.Errorf("no benchmark reported %s:\n%s", metric, output)
	}
	return timings, nil
}

// decisions times choosing a node, in process.
func (b *bench) decisions(ctx context.Context) error {
	seconds := map[string][]float64{}
	for _, name := range append(slices.Repeat([]string{"Decision"}, b.rounds), "LargeDecision") {
		timings, err := goBenchmark(ctx, name, 100_000, "choose-ns/op")
		if err != nil {
			return err
		}
		for _, t := range timings {
			name := strings.TrimPrefix(t.name, "Decision/")
			seconds[name] = append(seconds[name], t.seconds)
		}
	}
	var err error
	of := func(name string) float64 {
		if rounds := seconds[name]; rounds != nil {
			return median(rounds)
		}
		err = fmt.Errorf("there is no benchmark of %s", name)
		return 0
	}
	const small, standard = "/nodes=5000/pods=15000", "/nodes=5000/pods=150000"
	for _, name := range workloads {
		measure, took := fmt.Sprintf("A decision at 5,000 nodes and 150,000 pods, `%s`", name), of(name+standard)
		if b.kubeDecision == 0 {
			b.state(measure, duration(took))
		} else {
			b.compare(measure, duration(took), "kube-scheduler "+duration(b.kubeDecision), b.kubeDecision/took, target{atLeast: 400})
		}
	}
	growth := func(measure, larger, smaller string, atMost float64) {
		b.compare(measure, duration(of(larger)), duration(of(smaller)), of(larger)/of(smaller), target{atMost: atMost})
	}
	for _, name := range workloads {
		growth(fmt.Sprintf("The same against 15,000 pods, `%s`", name), name+standard, name+small, 1.5)
	}
	growth("A decision with 30,000 distinct rules against 3,000", "rules=30000", "rules=3000", 1.5)
	for _, name := range workloads {
		growth(fmt.Sprintf("A decision at 100,000 nodes and 2,000,000 pods against 5,000 and 150,000, `%s`", name), "LargeDecision/"+name, name+standard, 15)
	}
	return err
}

// shapes times requests that could hit a cliff, in process.
func (b *bench) shapes(ctx context.Context) error {
	shapes, err := goBenchmark(ctx, "Shape", 1000, "ns/op")
	if err != nil {
		return err
	}
	zoneLoss, err := goBenchmark(ctx, "ZoneLoss", 3, "ns/op")
	for _, t := range append(shapes, zoneLoss...) {
		b.shaped = append(b.shaped, [2]string{"`" + strings.TrimPrefix(t.name, "Shape/") + "`", duration(t.seconds)})
	}
	return err
}
