package main

import (
	"bufio"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
)

const maxNodes, maxNodeCPUs = 100_000, 1_000_000

// A machine has the CPUs of each of its nodes.
type machine []int

// parseMachine reads a list such as 12x80,29x12.
func parseMachine(text string, fraction float64) (m machine, err error) {
	for kind := range strings.SplitSeq(text, ",") {
		nodes, cpus, _ := strings.Cut(kind, "x")
		if m, err = m.with(nodes, cpus, fraction); err != nil {
			return nil, fmt.Errorf("-nodes: %q: %w; write NODESxCPUS, as in 12x80,29x12", kind, err)
		}
	}
	return m, nil
}

// readMachine reads a file whose lines are an id, a name, nodes and CPUs a node, and then anything.
func readMachine(path string, fraction float64) (m machine, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	err = eachLine(path, bufio.NewReader(file), func(fields []string) (err error) {
		if len(fields) < 4 {
			return errors.New("a line needs an id, a name, the number of nodes and the CPUs of each")
		}
		m, err = m.with(fields[2], fields[3], fraction)
		return err
	})
	return m, err
}

// with adds a fraction of some nodes, to the nearest whole one.
func (m machine) with(nodesText, cpusText string, fraction float64) (machine, error) {
	nodes, err := strconv.Atoi(nodesText)
	if err != nil || nodes < 1 {
		return nil, fmt.Errorf("the number of nodes is %q, and must be a whole number above 0", nodesText)
	}
	cpus, err := strconv.Atoi(cpusText)
	if err != nil || cpus < 1 || cpus > maxNodeCPUs {
		return nil, fmt.Errorf("the CPUs of a node are %q, and must be from 1 to %d", cpusText, maxNodeCPUs)
	}
	kept := math.Round(float64(nodes) * fraction)
	if kept > float64(maxNodes-len(m)) {
		return nil, fmt.Errorf("a machine can have at most %d nodes", maxNodes)
	}
	return append(m, slices.Repeat([]int{cpus}, int(kept))...), nil
}

func (m machine) cpus() (sum int) {
	for _, cpus := range m {
		sum += cpus
	}
	return sum
}

// fits reports whether the job could run if nothing else did.
func (m machine) fits(j job) bool {
	nodes := 0
	for _, cpus := range m {
		if cpus >= j.cpus {
			nodes++
		}
	}
	return nodes >= j.nodes
}

// split shares processors evenly among as few nodes as the machine allows, rounding up. If
// there are too many, it returns a shape that does not fit.
func (m machine) split(processors int) (nodes, cpus int) {
	for i, has := range slices.Backward(slices.Sorted(slices.Values(m))) {
		nodes = len(m) - i
		if cpus = (processors + nodes - 1) / nodes; cpus <= has {
			return nodes, cpus
		}
	}
	return 1, processors
}
