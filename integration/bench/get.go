//go:build linux

package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/cespare/xxhash/v2"
)

const (
	getSpeedup   = 3
	getMostBytes = 300e6
)

// A listFormat is a value of --output.
type listFormat struct {
	name string
	// beforeName starts the line that has a pod's name, and afterName follows the name unless the line ends there.
	beforeName, afterName string
}

var listFormats = []listFormat{{"table", "", " "}, {"json", `      "name": "`, `"`}, {"yaml", "name: ", " "}}

// A listCost is what one run of `schedctl get pods` took.
type listCost struct{ seconds, peakBytes float64 }

// listCosts has a cost for each of listFormats, at two sizes.
type listCosts struct{ few, many []listCost }

// get measures `schedctl get pods` in each format as a cluster grows fourfold.
func (b *bench) get(ctx context.Context) error {
	few := b.scaled(250_000)
	many := 4 * few
	today, err := b.getAsItGrows(ctx, b.today(), few, many, listFormats)
	if err != nil {
		return err
	}
	measure := func(f listFormat, pods int) string {
		return fmt.Sprintf("`schedctl get pods -o %s` of %s", f.name, count(pods))
	}
	for _, side := range b.sides()[1:] {
		// The release takes minutes and many gigabytes for the larger list in the other formats.
		earlier, err := b.getAsItGrows(ctx, side, few, many, listFormats[:1])
		if err != nil {
			return fmt.Errorf("%s: %w", side.name, err)
		}
		for i, f := range listFormats {
			pods, now, then := few, today.few[i], earlier.few[i]
			if i < len(earlier.many) {
				pods, now, then = many, today.many[i], earlier.many[i]
			}
			b.compare(measure(f, pods)+"; the ratio is of speeds", duration(now.seconds)+" in "+size(now.peakBytes),
				side.name+" "+duration(then.seconds)+" in "+size(then.peakBytes), then.seconds/now.seconds, target{atLeast: getSpeedup})
		}
	}
	for i, f := range listFormats {
		small, large := today.few[i], today.many[i]
		b.compare(measure(f, many)+"; the ratio is per pod", duration(large.seconds),
			count(few)+" pods "+duration(small.seconds), large.seconds/4/small.seconds, target{atMost: linearGrowth})
		b.judge(measure(f, many)+": peak resident memory", size(large.peakBytes), "≤ "+size(getMostBytes), large.peakBytes <= getMostBytes)
	}
	return nil
}

// getAsItGrows lists few pods in every format, and then many in some.
func (b *bench) getAsItGrows(ctx context.Context, side build, few, many int, formatsOfMany []listFormat) (costs listCosts, err error) {
	c, err := b.startClusterOf(ctx, side, makeNodes(b.scaled(20_000)), few)
	if err != nil {
		return costs, err
	}
	defer c.close()
	if costs.few, err = c.getPodsIn(ctx, listFormats); err != nil {
		return costs, err
	}
	if err := c.fill(ctx, many-few); err != nil {
		return costs, err
	}
	if costs.many, err = c.getPodsIn(ctx, formatsOfMany); err != nil {
		return costs, err
	}
	return costs, c.verify(ctx, 0)
}

func (c *cluster) getPodsIn(ctx context.Context, formats []listFormat) (costs []listCost, _ error) {
	if err := c.awaitMembers(ctx); err != nil {
		return nil, err
	}
	for _, f := range formats {
		cost, err := c.getPods(ctx, f)
		if err != nil {
			return nil, fmt.Errorf("schedctl get pods -o %s: %w", f.name, err)
		}
		costs = append(costs, cost)
	}
	return costs, nil
}

// getPods fails unless schedctl lists just the pods of the ledger.
func (c *cluster) getPods(ctx context.Context, f listFormat) (listCost, error) {
	var stderr bytes.Buffer
	cmd := command(ctx, c.build.program("schedctl"), "--servers", c.members[0].address, "get", "pods", "-o", f.name)
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return listCost{}, err
	}
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return listCost{}, err
	}
	peak := followPeak(cmd)
	listed, err := f.read(stdout)
	_ = stdout.Close() // or after an error, schedctl would wait for a reader
	if err := errors.Join(err, cmd.Wait()); err != nil {
		return listCost{}, fmt.Errorf("%w\n%s", err, &stderr)
	}
	cost := listCost{seconds: time.Since(start).Seconds()}

	var want nameSet
	for name := range c.ledger {
		want.add([]byte(name))
	}
	if listed != want {
		return cost, fmt.Errorf("it listed %d pods, which are not the %d that were placed", listed.size, want.size)
	}
	cost.peakBytes, err = peak()
	return cost, err
}

// A nameSet can be compared with another without holding the names.
type nameSet struct {
	size int
	sum  uint64
}

func (s *nameSet) add(name []byte) { s.size, s.sum = s.size+1, s.sum+xxhash.Sum64(name) }

// read returns the pods that a listing names.
func (f listFormat) read(listing io.Reader) (names nameSet, _ error) {
	lines := bufio.NewScanner(bufio.NewReaderSize(listing, 64<<10))
	before, after := []byte(f.beforeName), []byte(f.afterName)
	for lines.Scan() {
		if rest, ok := bytes.CutPrefix(lines.Bytes(), before); ok {
			if name, _, _ := bytes.Cut(rest, after); string(name) != "NAME" { // a table's header
				names.add(name)
			}
		}
	}
	return names, lines.Err()
}
