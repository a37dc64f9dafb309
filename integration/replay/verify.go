package main

import (
	"cmp"
	"fmt"
	"slices"
)

// verify checks that every job ran once, whole and for its time, and that no node was
// overfull. It knows nothing of the engine.
func (s schedule) verify(m machine, jobs []job) error {
	type step struct {
		at         int64
		node, cpus int
	}
	var steps []step
	for i, j := range jobs {
		if err := verifyJob(j, s[i]); err != nil {
			return fmt.Errorf("job %d %w", j.number, err)
		}
		for _, stay := range s[i] {
			steps = append(steps, step{stay.from, stay.node, j.cpus}, step{stay.to, stay.node, -j.cpus})
		}
	}
	// Within a second, what ends makes room for what starts.
	slices.SortFunc(steps, func(a, b step) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.cpus, b.cpus)) })
	used := make([]int, len(m))
	for _, step := range steps {
		if used[step.node] += step.cpus; used[step.node] > m[step.node] {
			return fmt.Errorf("%s had %d of its %d CPUs in use at second %d", nodeName(step.node), used[step.node], m[step.node], step.at)
		}
	}
	return nil
}

func verifyJob(j job, stays []stay) error {
	if len(stays) != j.nodes {
		return fmt.Errorf("was given a node %d times, and needs %d", len(stays), j.nodes)
	}
	taken := map[int]bool{}
	for _, s := range stays {
		switch {
		case s.from < j.submit:
			return fmt.Errorf("started at second %d, and was submitted at %d", s.from, j.submit)
		case s.from != stays[0].from:
			return fmt.Errorf("started in parts, at seconds %d and %d", stays[0].from, s.from)
		case s.to-s.from != j.run:
			return fmt.Errorf("ran for %d s, and needs %d", s.to-s.from, j.run)
		case taken[s.node]:
			return fmt.Errorf("has two pods on %s", nodeName(s.node))
		}
		taken[s.node] = true
	}
	return nil
}
