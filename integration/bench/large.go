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

// large fills a cluster, and then kills and restarts a follower.
func (b *bench) large(ctx context.Context) error {
	nodes, pods := b.scaled(100_000), b.scaled(2_000_000)
	c, err := b.startCluster(ctx, makeNodes(nodes), 0)
	if err != nil {
		return err
	}
	defer c.close()
	filling, err := timed(func() error { return c.fill(ctx, pods) })
	if err != nil {
		return err
	}
	if err := c.verify(ctx, 0); err != nil {
		return err
	}
	resident, err := largest(c.members, (*member).peakResidentBytes)
	if err != nil {
		return err
	}
	disk, err := largest(c.members, (*member).diskBytes)
	if err != nil {
		return err
	}

	_, follower, err := c.roles(ctx)
	if err != nil {
		return err
	}
	last, err := c.revision(ctx)
	if err != nil {
		return err
	}
	// The ledger would slow this process's collections, and so the decoding.
	c.ledger = nil
	runtime.GC()
	var decodings, restarts []float64
	for range b.rounds {
		decoding, restarting, err := timeRestart(ctx, follower, last)
		if err != nil {
			return err
		}
		restarted, err := follower.peakResidentBytes()
		if err != nil {
			return err
		}
		decodings, restarts, resident = append(decodings, decoding), append(restarts, restarting), max(resident, restarted)
	}
	decoding, restarting := median(decodings), median(restarts)
	b.state(fmt.Sprintf("Batched Place of %s pods on %s nodes, `mixed`", count(pods), count(nodes)), perSecond(float64(pods)/filling))
	b.judge("Peak resident memory of a member at that size", size(resident), "≤ 2.5 GB", resident <= 2.5e9)
	b.state("Its data directory", size(disk))
	b.compare("Its restart after SIGKILL, until it serves the last revision", duration(restarting),
		"decoding its records "+duration(decoding), restarting/decoding, target{atMost: 4})
	return nil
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
