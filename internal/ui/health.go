package ui

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	healthInterval = 2 * time.Second
	healthTimeout  = 5 * time.Second
	// headStart is how long the given members have to answer before the others are asked too.
	headStart = 500 * time.Millisecond
	// graceChecks is how many checks the mirror has to reach a revision. They outlast the 5 s
	// after which a watch that was not concerned reports its progress.
	graceChecks = 4
)

// A connection says whether what the page shows is current.
type connection string

const (
	connecting connection = "connecting"
	live       connection = "live"
	behind     connection = "behind" // the cluster is well, and the mirror does not keep up
	leaderless connection = "leaderless"
	lost       connection = "lost"
)

type health struct {
	State    connection `json:"state"`
	Problem  string     `json:"problem"`  // why the cluster is lost, or the mirror behind
	Status   message    `json:"status"`   // the last that any member gave
	Revision uint64     `json:"revision"` // the highest of any member

	clusterID string // the last one seen
	// revisions are those of this check and the ones before it, newest first.
	revisions [1 + graceChecks]uint64
}

// currentHealth is the last check's, and is live only while the mirror keeps up.
func (d *dashboard) currentHealth() *health {
	h, m := *d.health.Load(), &d.mirror
	if h.State != live {
		return &h
	}
	// The least is not always the oldest: a cluster that takes another's place counts afresh.
	due := slices.Min(h.revisions[:])
	switch failure := d.nodesFailure.Load(); {
	case failure != nil:
		h.State, h.Problem = behind, fmt.Sprintf("The nodes cannot be listed: %v.", *failure)
	case m.loading():
		h.State = connecting
	case m.revision.Load() < due:
		h.State, h.Problem = behind, "The watch does not keep up with the cluster."
	case m.confined && m.nodesRevision.Load() < due:
		h.State, h.Problem = behind, "The list of nodes does not keep up with the cluster."
	}
	return &h
}

// A healthMonitor asks for the cluster's status, of whichever member can give it.
type healthMonitor struct {
	*dashboard
	members map[string]*client.Client // by address, as of the last status
}

func (d *dashboard) monitorHealth(ctx context.Context) error {
	m := &healthMonitor{d, map[string]*client.Client{}}
	defer m.connectTo(nil)
	for ctx.Err() == nil {
		before := d.health.Load()
		now := m.check(ctx, before)
		if before.clusterID != "" && now.clusterID != before.clusterID {
			select {
			case d.replaced <- struct{}{}:
			default:
			}
		}
		d.health.Store(now)
		wait.Sleep(ctx, healthInterval)
	}
	return ctx.Err()
}

func (m *healthMonitor) check(ctx context.Context, before *health) *health {
	status, err := m.status(ctx, before)
	if err != nil {
		h := *before
		h.State, h.Problem = lost, err.Error()
		return &h
	}
	m.connectTo(status.GetMembers())
	h := &health{State: leaderless, Status: message{status}, clusterID: cmp.Or(status.GetClusterId(), before.clusterID)}
	if hasLeader(status) {
		h.State = live
		m.Cluster.LearnMembers(status) // the watch must outlive the members that it began with
	}
	for _, member := range status.GetMembers() {
		h.Revision = max(h.Revision, member.GetRevision())
	}
	h.revisions[0] = h.Revision
	copy(h.revisions[1:], before.revisions[:])
	return h
}

// hasLeader allows for a member that goes on naming a dead leader until its election timer runs out.
func hasLeader(status *v1.StatusResponse) bool {
	return slices.ContainsFunc(status.GetMembers(), func(m *v1.Member) bool { return m.GetReachable() && m.GetName() == status.GetLeader() })
}

// status returns the first answer that has a leader, or failing that any answer: the
// given members may be dead, hung or cut off while the rest are well.
func (m *healthMonitor) status(ctx context.Context, before *health) (*v1.StatusResponse, error) {
	var (
		calls   sync.WaitGroup
		answers = make(chan *v1.StatusResponse, 1+len(m.members)) // nil for none
		failure error                                             // of the given members
	)
	defer calls.Wait()
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	calls.Go(func() {
		var status *v1.StatusResponse
		status, failure = m.Cluster.Status(ctx, &v1.StatusRequest{})
		answers <- status
	})
	for _, member := range m.members {
		calls.Go(func() {
			wait.Sleep(ctx, headStart)
			// The address may mean another cluster on this machine, as behind a tunnel.
			if status, err := member.Status(ctx, &v1.StatusRequest{}); err == nil && m.sameCluster(before, status) {
				answers <- status
			} else {
				answers <- nil
			}
		})
	}
	var fallback *v1.StatusResponse
	for range cap(answers) {
		status := <-answers
		if hasLeader(status) {
			return status, nil
		}
		fallback = cmp.Or(fallback, status)
	}
	if fallback == nil {
		return nil, failure
	}
	return fallback, nil
}

// sameCluster reports whether a status is of the cluster that was last seen. A member knows no
// id until just after the first election, and then the members' addresses have to do.
func (m *healthMonitor) sameCluster(before *health, status *v1.StatusResponse) bool {
	if before.clusterID != "" {
		return status.GetClusterId() == before.clusterID
	}
	return len(status.GetMembers()) == len(m.members) &&
		!slices.ContainsFunc(status.GetMembers(), func(member *v1.Member) bool { return m.members[member.GetAddress()] == nil })
}

// connectTo keeps a client for each of these members, and for no other. None connects until it is used.
func (m *healthMonitor) connectTo(members []*v1.Member) {
	for address, c := range m.members {
		if !slices.ContainsFunc(members, func(member *v1.Member) bool { return member.GetAddress() == address }) {
			_ = c.Close() // it has no call in flight
			delete(m.members, address)
		}
	}
	for _, member := range members {
		if address := member.GetAddress(); m.members[address] == nil {
			// A failure, as of files that are being replaced, is tried again at the next status.
			if c, err := m.Connect(address); err == nil {
				m.members[address] = c
			}
		}
	}
}
