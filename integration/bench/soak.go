//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	soakSamples = 300
	// levelGrowth is how far the last third's peak may be above the middle third's.
	levelGrowth = 1.1
)

// soak keeps a cluster at one size while callers replace its apps, oldest first,
// as fast as it lets them.
func (b *bench) soak(ctx context.Context) error {
	nodes := makeNodes(b.scaled(standardNodes))
	c, err := b.startCluster(ctx, nodes, 0)
	if err != nil {
		return err
	}
	defer c.close()
	before, err := c.Status(ctx, &v1.StatusRequest{})
	if err != nil {
		return err
	}
	checker, living := newChecker(nodes), make(chan []placement, b.scaled(150_000)/appSize)
	var pods atomic.Int64
	replace := func(ctx context.Context) error {
		app, err := c.place(ctx, c.apps.next(appSize))
		if err == nil {
			// An app's rules are about itself, and it may be gone by the end.
			err = checker.checkRules(app)
		}
		pods.Add(appSize)
		for err == nil {
			select {
			case living <- app:
				return nil
			default:
			}
			select {
			case oldest := <-living:
				err = c.release(ctx, oldest)
			default:
			}
		}
		return err
	}

	var memory, disk []float64
	snapshots := map[string]bool{}
	sample := func(context.Context) error {
		time.Sleep(b.soakTime / soakSamples)
		resident, err1 := largest(c.members, (*member).residentBytes)
		stored, err2 := largest(c.members, (*member).diskBytes)
		memory, disk = append(memory, resident), append(disk, stored)
		found, err3 := filepath.Glob(filepath.Join(c.members[0].dataDir, "snapshots", "*[0-9]"))
		for _, name := range found {
			snapshots[name] = true
		}
		return errors.Join(err1, err2, err3)
	}
	seconds, err := timed(func() error {
		return during(ctx, 0, func(ctx context.Context) error {
			_, err := repeat(ctx, batchCallers, b.soakTime, replace)
			return err
		}, sample)
	})
	if err != nil {
		return err
	}
	after, err := c.Status(ctx, &v1.StatusRequest{})
	if err != nil {
		return err
	}
	b.state(fmt.Sprintf("%v of Place and Release at %s pods, %d per call", b.soakTime, count(cap(living)*appSize), appSize),
		perSecond(float64(pods.Load())/seconds))
	b.levelsOff("resident memory", memory)
	b.levelsOff("data directory", disk)
	elections := after.Term - before.Term
	b.judge("Elections and snapshots meanwhile", fmt.Sprintf("%d, %d", elections, len(snapshots)), "none, some", elections == 0 && len(snapshots) > 0)
	b.checked += int(pods.Load()) - len(c.ledger)
	return c.verify(ctx, 0)
}

func (r *report) levelsOff(what string, samples []float64) {
	third := len(samples) / 3
	middle, last := slices.Max(samples[third:2*third+1]), slices.Max(samples[2*third:])
	r.compare("A member's peak "+what+" in the last third of that", size(last), "middle third "+size(middle), last/middle, target{atMost: levelGrowth})
}
