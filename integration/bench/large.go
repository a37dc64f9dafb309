//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"go.etcd.io/bbolt"

	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/store/boltfile"
)

const mostResidentWithTasks = 2.5e9

// largeFigures are those of one build.
type largeFigures struct {
	podsPerSecond, resident, anonymous, disk, decoding, restarting float64
	// residentWithTasks is 0 for an earlier build, which may have no tasks.
	residentWithTasks float64
}

// large fills a cluster of each build in turn, and then kills and restarts a follower.
func (b *bench) large(ctx context.Context) error {
	nodes, pods := b.scaled(100_000), b.scaled(2_000_000)
	var sides []largeFigures
	for _, side := range b.sides() {
		figures, err := b.measureLarge(ctx, side, nodes, pods)
		if err != nil {
			return fmt.Errorf("%s: %w", side.name, err)
		}
		sides = append(sides, figures)
	}
	compare := func(measure string, format func(float64) string, t target, figure func(largeFigures) float64) {
		var figures []float64
		for _, side := range sides {
			figures = append(figures, figure(side))
		}
		b.compareSides(measure, figures, format, t)
	}
	today := sides[0]
	compare(fmt.Sprintf("Batched Place of %s pods on %s nodes, `mixed`", count(pods), count(nodes)), perSecond, target{atLeast: 1},
		func(f largeFigures) float64 { return f.podsPerSecond })
	compare("Peak resident memory of a member at that size", size, target{atMost: 1}, func(f largeFigures) float64 { return f.resident })
	compare("The same without mapped files, while it fills", size, target{atMost: 1}, func(f largeFigures) float64 { return f.anonymous })
	b.judge("Peak resident memory with a task for each pod", size(today.residentWithTasks), "≤ "+size(mostResidentWithTasks), today.residentWithTasks <= mostResidentWithTasks)
	compare("Its data directory, without tasks", size, target{}, func(f largeFigures) float64 { return f.disk })
	const restart = "Its restart after SIGKILL, until it serves the last revision"
	if len(sides) > 1 {
		compare(restart, duration, target{atMost: 1}, func(f largeFigures) float64 { return f.restarting })
	}
	b.compare(restart, duration(today.restarting), "decoding its records "+duration(today.decoding), today.restarting/today.decoding, target{atMost: 4})
	return nil
}

func (b *bench) measureLarge(ctx context.Context, side build, nodes, pods int) (f largeFigures, err error) {
	c, err := b.startClusterOf(ctx, side, makeNodes(nodes), 0)
	if err != nil {
		return f, err
	}
	defer c.close()
	f.anonymous, err = anonymousDuring(c.members, func() error {
		filling, err := timed(func() error { return c.fill(ctx, pods) })
		f.podsPerSecond = float64(pods) / filling
		return err
	})
	if err != nil {
		return f, err
	}
	if err := c.verify(ctx, 0); err != nil {
		return f, err
	}
	// The ledger would slow this process's collections, and so the decoding.
	c.ledger = nil
	runtime.GC()
	if f.disk, err = largest(c.members, (*member).diskBytes); err != nil {
		return f, err
	}
	restarts, err := c.restartFollower(ctx, b.rounds)
	if err != nil {
		return f, err
	}
	f.resident, f.decoding, f.restarting = restarts.resident, median(restarts.decodings), median(restarts.seconds)
	if side != b.today() {
		return f, nil
	}
	if err := c.reportAllReady(ctx, pods); err != nil {
		return f, err
	}
	restarts, err = c.restartFollower(ctx, 1)
	f.residentWithTasks = restarts.resident
	return f, err
}

// reportAllReady gives each pod a task, as the agent of its node would.
func (c *cluster) reportAllReady(ctx context.Context, pods int) error {
	for request := (&v1.ListPodsRequest{PageSize: 10_000}); ; {
		page, err := c.ListPods(ctx, request)
		if err != nil {
			return err
		}
		err = inBatches(ctx, len(page.Pods), func(ctx context.Context, from, to int) error {
			var reports []*v1.Report
			for _, pod := range page.Pods[from:to] {
				r := reportOn(pod, v1.Task_STATE_UNREADY)
				r.Holder, r.Address = "agent-of-"+pod.Status.Node, pod.Status.Node+".example"
				reports = append(reports, r)
			}
			return c.flip(ctx, reports)
		})
		if err != nil {
			return err
		}
		if pods, request.PageToken = pods-len(page.Pods), page.NextPageToken; request.PageToken == "" {
			break
		}
	}
	if pods != 0 {
		return fmt.Errorf("%d pods got no report", pods)
	}
	return nil
}

// restarts are the figures of some restarts of a follower.
type restarts struct {
	decodings, seconds []float64
	// resident is the most that any member has had, before or during them.
	resident float64
}

func (c *cluster) restartFollower(ctx context.Context, times int) (r restarts, err error) {
	if err := c.awaitMembers(ctx); err != nil {
		return r, err
	}
	if r.resident, err = largest(c.members, (*member).peakResidentBytes); err != nil {
		return r, err
	}
	_, follower, err := c.roles(ctx)
	if err != nil {
		return r, err
	}
	last, err := c.revision(ctx)
	if err != nil {
		return r, err
	}
	for range times {
		decoding, restarting, err := timeRestart(ctx, follower, last)
		if err != nil {
			return r, err
		}
		resident, err := follower.peakResidentBytes()
		if err != nil {
			return r, err
		}
		r.decodings, r.seconds, r.resident = append(r.decodings, decoding), append(r.seconds, restarting), max(r.resident, resident)
	}
	return r, nil
}

// timeRestart kills a member, and returns the seconds to decode its records and to restart it.
func timeRestart(ctx context.Context, m *member, revision uint64) (decoding, restarting float64, err error) {
	m.kill()
	state := filepath.Join(m.dataDir, "state.db")
	if err := cache(state); err != nil {
		return 0, 0, err
	}
	if decoding, err = timed(func() error { return decodeRecords(state) }); err != nil {
		return 0, 0, err
	}
	restarting, err = timed(func() error { return restart(ctx, m, revision) })
	return decoding, restarting, err
}

// cache brings a file into the page cache, or decoding would pay for the disk and
// the restart after it would not.
func cache(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(io.Discard, file)
	return err
}

// decodeRecords reads a state file on one core and keeps nothing.
func decodeRecords(path string) error {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true, Timeout: boltfile.LockTimeout})
	if err != nil {
		return err
	}
	defer db.Close()
	return db.View(func(tx *bbolt.Tx) error {
		for _, kind := range storagev1.Kind_name {
			if bucket := tx.Bucket([]byte(kind)); bucket != nil {
				err := bucket.ForEach(func(_, value []byte) error {
					return boltfile.Unseal(value, &storagev1.Record{})
				})
				if err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// restart returns once the member answers from its own state, at the revision.
func restart(ctx context.Context, m *member, revision uint64) error {
	if err := m.start(); err != nil {
		return err
	}
	return m.awaitRevision(ctx, revision)
}

// awaitRevision returns once the member's own state has the revision.
func (m *member) awaitRevision(ctx context.Context, revision uint64) error {
	return await(ctx, "member "+m.name, []*member{m}, func() error {
		conn, err := connect(m) // anew each time, or gRPC would back off
		if err != nil {
			return err
		}
		defer conn.Close()
		list, err := v1.NewSchedulerServiceClient(conn).ListPods(ctx, &v1.ListPodsRequest{PageSize: 1, Stale: true})
		if err == nil && list.Revision < revision {
			err = fmt.Errorf("it is at revision %d of %d", list.Revision, revision)
		}
		return err
	})
}
