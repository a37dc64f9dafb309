package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// ErrMixedClusters matches the error of a call that had no effect because the
// addresses given to [New] lead to members of different clusters.
var ErrMixedClusters = errors.New("the addresses lead to different clusters")

var errUnvetted = errors.New("the member has not said which cluster it belongs to")

// rollCallPatience is how long the first call waits to hear from a given address
// that its cluster does not list. Such an address is vetted later, if it is needed.
const rollCallPatience = time.Second

// A witness is a member's word on which cluster it belongs to.
type witness struct{ address, cluster string }

func (w witness) contradicts(other witness) error {
	if w.cluster == other.cluster {
		return nil
	}
	return fmt.Errorf("%w: %s belongs to cluster %s, and %s to cluster %s", ErrMixedClusters, w.address, w.cluster, other.address, other.cluster)
}

// vet returns nil if calls may go to l: it is the only address given, the client's
// cluster has named it, or it has named that cluster.
//
// The asking is bound to no call, or calls with short deadlines would never get
// past it. Dropping the link ends it.
func (m *members) vet(ctx context.Context, l *link) error {
	m.mu.Lock()
	unvetted := m.unvetted[l.address]
	m.mu.Unlock()
	if !unvetted {
		return nil
	}
	select {
	case result := <-m.vetting.DoChan(l.address, func() (any, error) { return nil, m.examine(l) }):
		return result.Err
	case <-time.After(firstPatience):
	case <-ctx.Done():
	}
	return errUnvetted
}

// examine asks l's member for its cluster. The first to answer decides which is the
// client's, unless another given address contradicts it.
func (m *members) examine(l *link) error {
	status, err := l.status(lastPatience)
	if err != nil {
		if e, _ := decode(err); interrupted(e.Code) || judgeReason(e.Reason) == deferred {
			return errUnvetted
		}
		return nil // such as for want of a certificate, which the call itself will report
	}
	said := witness{l.address, status.GetClusterId()}
	others := rollCall(m.unlisted(status, l))
	for _, other := range others {
		if err := said.contradicts(other); err != nil {
			return err
		}
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if m.home != nil {
		if err := m.home.contradicts(said); err != nil {
			return err
		}
	}
	m.learn(status, l)
	for _, other := range others {
		delete(m.unvetted, other.address)
	}
	return nil
}

func (m *members) hasHome() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.home != nil
}

// unlisted returns the other given links that a status does not account for, or
// none once the client has a cluster.
func (m *members) unlisted(status *v1.StatusResponse, from *link) (links []*link) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.home != nil {
		return nil
	}
	for _, address := range m.given {
		listed := slices.ContainsFunc(status.GetMembers(), func(member *v1.Member) bool { return member.GetAddress() == address })
		if address != from.address && (!listed || onlyThere(address, from)) {
			links = append(links, m.links[address])
		}
	}
	return links
}

// rollCall returns the word of those links that answer.
func rollCall(links []*link) []witness {
	said := make([]witness, len(links))
	var asking sync.WaitGroup
	for i, l := range links {
		asking.Go(func() {
			if status, err := l.status(rollCallPatience); err == nil {
				said[i] = witness{l.address, status.GetClusterId()}
			}
		})
	}
	asking.Wait()
	return slices.DeleteFunc(said, func(w witness) bool { return w == witness{} })
}
