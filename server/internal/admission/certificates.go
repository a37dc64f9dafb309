package admission

import (
	"net"
	"sync"
	"time"

	"github.com/schedd-project/schedd/internal/access"
	"github.com/schedd-project/schedd/internal/apierror"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/outcome"
)

// deniedCallers has the one account of all denied certificates. In their own names they would
// use up the limits of those that have replaced them, and a member's would have none.
var deniedCallers = &access.Identity{Role: "denied"}

// checkDenyList looks at the certificate of the connection, and at the caller's if a member vouches for one.
func (c *Call) checkDenyList() error {
	for _, holder := range [...]*access.Identity{c.conn.peer, c.Caller} {
		if holder == nil || !c.controller.Denies(holder.Certificate.ID) {
			continue
		}
		if !c.conn.denied {
			return outcome.NewlyDenied(c.controller.Member, holder.Certificate.ID)
		}
		return apierror.New(v1.ErrorReason_ERROR_REASON_UNAUTHENTICATED,
			"the certificate %s is on the cluster's deny list, so a new one is needed", holder.Certificate.ID)
	}
	return nil
}

const (
	// sightingInterval is short enough that a log which is rotated still has the certificates in use.
	sightingInterval = 24 * time.Hour
	maxSightings     = 1 << 16
)

// sightings are the certificates that have been logged lately.
type sightings struct {
	mu    sync.Mutex
	since time.Time
	ids   map[string]bool
}

func (s *sightings) add(id string) (fresh bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.since) >= sightingInterval || len(s.ids) == maxSightings {
		s.since, s.ids = time.Now(), map[string]bool{}
	}
	fresh, s.ids[id] = !s.ids[id], true
	return fresh
}

// logCertificate tells an operator the id of a certificate whose file may be lost.
func (c *Controller) logCertificate(peer *access.Identity, from net.Addr) {
	if c.sightings.add(peer.Certificate.ID) {
		c.Log.Info("a certificate connected", "certificate", peer.Certificate.ID, "from", from.String())
	}
}
