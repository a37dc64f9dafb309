//go:build linux

package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

const (
	applySpeedup = 4
	// mostPerYAMLByte bounds the peak resident memory of schedctl.
	mostPerYAMLByte = 10
)

// A dump is a file with a Kubernetes List of nodes and their pods.
type dump struct {
	path  string
	bytes float64
	pods  int
}

// An applyCost is what one run of `schedctl apply` took.
type applyCost struct{ seconds, peakBytes float64 }

// apply measures `schedctl apply` of a Kubernetes dump: the time for JSON, also at a quarter
// of the size, and the time and memory for that quarter in YAML. The release needs over 1 GB for it.
func (b *bench) apply(ctx context.Context) error {
	const nodes = 5200 // with their pods, about 100 MB
	small, err := b.writeDump(ctx, b.scaled(nodes/4))
	if err != nil {
		return err
	}
	quarter, err := b.applyDump(ctx, small, b.today())
	if err != nil {
		return err
	}
	list, err := small.inYAML()
	if err != nil {
		return err
	}
	ofYAML, err := b.applyDump(ctx, list, b.sides()...)
	if err != nil {
		return err
	}
	large, err := b.writeDump(ctx, b.scaled(nodes))
	if err != nil {
		return err
	}
	whole, err := b.applyDump(ctx, large, b.sides()...)
	if err != nil {
		return err
	}

	measure, seconds := fmt.Sprintf("`schedctl apply` of a %s dump in JSON, of apps of %d replicas", size(large.bytes), appSize), whole[0].seconds
	inYAML := fmt.Sprintf("`schedctl apply` of a %s List in YAML, of apps of %d replicas", size(list.bytes), appSize)
	against := "the file"
	if len(whole) > 1 {
		b.compare(measure+"; the ratio is of speeds", duration(seconds),
			b.earlier.name+" "+duration(whole[1].seconds), whole[1].seconds/seconds, target{atLeast: applySpeedup})
		b.compare(inYAML+"; the ratio is of speeds", duration(ofYAML[0].seconds),
			b.earlier.name+" "+duration(ofYAML[1].seconds), ofYAML[1].seconds/ofYAML[0].seconds, target{})
		against = fmt.Sprintf("%s %s, %s×", b.earlier.name, size(ofYAML[1].peakBytes), number(ofYAML[1].peakBytes/list.bytes))
	}
	b.compare(measure+"; the ratio is per byte", duration(seconds), size(small.bytes)+" "+duration(quarter[0].seconds),
		seconds/large.bytes/(quarter[0].seconds/small.bytes), target{atMost: linearGrowth})
	b.compare(inYAML+": peak resident memory; the ratio is to the file",
		size(ofYAML[0].peakBytes), against, ofYAML[0].peakBytes/list.bytes, target{atMost: mostPerYAMLByte})
	return nil
}

// writeDump overwrites the last one.
func (b *bench) writeDump(ctx context.Context, nodes int) (d dump, err error) {
	d.pods = 45 * nodes
	if d.path, _, err = b.writeWorkload(ctx, []string{"-name", "mixed", "-nodes", fmt.Sprint(nodes), "-existing", fmt.Sprint(d.pods)}, 1); err != nil {
		return d, err
	}
	return d.measured()
}

func (d dump) measured() (dump, error) {
	info, err := os.Stat(d.path)
	if err == nil {
		d.bytes = float64(info.Size())
	}
	return d, err
}

// inYAML writes the dump again as kubectl does: with sorted keys, and lists that are not indented.
func (d dump) inYAML() (dump, error) {
	data, err := os.ReadFile(d.path)
	if err != nil {
		return d, err
	}
	var list struct{ Items []map[string]any }
	if err := json.Unmarshal(data, &list); err != nil {
		return d, err
	}
	d.path = strings.TrimSuffix(d.path, ".json") + ".yaml"
	file, err := os.Create(d.path)
	if err != nil {
		return d, err
	}
	defer file.Close()
	text := bufio.NewWriter(file)
	fmt.Fprint(text, "apiVersion: v1\nitems:\n")
	for i := range list.Items { // one at a time, since an encoder keeps all that it has written
		encoder := yaml.NewEncoder(text)
		encoder.SetIndent(2)
		encoder.CompactSeqIndent()
		if err := errors.Join(encoder.Encode(list.Items[i:i+1]), encoder.Close()); err != nil {
			return d, err
		}
	}
	fmt.Fprint(text, "kind: List\n")
	if err := text.Flush(); err != nil {
		return d, err
	}
	return d.measured()
}

// applyDump applies a dump to a new cluster of each side.
func (b *bench) applyDump(ctx context.Context, d dump, sides ...build) (costs []applyCost, _ error) {
	for _, side := range sides {
		c, err := b.startClusterOf(ctx, side, nil, 0)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", side.name, err)
		}
		cost, err := c.applyDump(ctx, d)
		if c.close(); err != nil {
			return nil, fmt.Errorf("%s: schedctl apply: %w", side.name, err)
		}
		costs = append(costs, cost)
	}
	return costs, nil
}

// applyDump fails unless the cluster then has all the dump's pods.
func (c *cluster) applyDump(ctx context.Context, d dump) (applyCost, error) {
	var stdout, stderr bytes.Buffer
	cmd := command(ctx, c.build.program("schedctl"), "--servers", c.members[0].address, "apply", "-f", d.path)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return applyCost{}, err
	}
	peak := followPeak(cmd)
	if err := cmd.Wait(); err != nil {
		return applyCost{}, fmt.Errorf("%w\n%s", err, &stderr)
	}
	seconds := time.Since(start).Seconds()
	peakBytes, err := peak()
	if err != nil {
		return applyCost{}, err
	}
	cost := applyCost{seconds, peakBytes}
	if told := bytes.Count(stdout.Bytes(), []byte(" adopted on ")); told != d.pods {
		return cost, fmt.Errorf("it told of %d of the %d pods", told, d.pods)
	}
	return cost, c.verify(ctx, d.pods)
}
