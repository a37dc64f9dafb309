package admission

import (
	"cmp"
	"math"
	"sync"
	"sync/atomic"

	"github.com/schedd-project/schedd/internal/access"
	"github.com/schedd-project/schedd/internal/apierror"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Resource is something of a member's that callers use up.
type Resource int

// The resources.
const (
	Connections Resource = iota
	OpenCalls
	// BufferedBytes are requests being received or served, and answers not yet sent.
	BufferedBytes
	resources
)

func (r Resource) String() string {
	return [resources]string{"connections", "open calls", "bytes of requests and unread answers"}[r]
}

// Limits are how much of each resource may be used.
type Limits [resources]int64

// DefaultLimits are those of a member.
var DefaultLimits = Limits{Connections: 32768, OpenCalls: 131072, BufferedBytes: 512 << 20}

// shares is the fewest callers that can use up a resource, unless they are allowed more.
const shares = 4

// largestShare keeps what one caller may use from growing with the number of agents.
var largestShare = Limits{Connections: 4096, OpenCalls: 8192, BufferedBytes: math.MaxInt64}

// share returns how much one caller may use: what is given, or else a part of l.
func (l Limits) share(given Limits) (share Limits) {
	for r := range resources {
		share[r] = cmp.Or(given[r], min(max(l[r]/shares, 1), largestShare[r]))
	}
	return share
}

// A pool limits what all callers use together, and each of them to a share.
type pool struct {
	limit, share Limits
	used         [resources]atomic.Int64

	mu       sync.Mutex
	accounts map[string]*account
}

// An account is one caller's use of a pool. A caller is a role and a name, or
// without TLS a connection.
type account struct {
	pool *pool
	name string // empty without TLS
	// exempt is set for members. What they forward has passed their own limits, and
	// they must get through when clients do not.
	exempt bool
	used   [resources]atomic.Int64
}

// connect counts a connection, and returns the account for it and its calls. The
// caller is nil without TLS.
func (p *pool) connect(caller *access.Identity) (*account, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	a := &account{pool: p}
	if caller != nil {
		if a.name, a.exempt = caller.String(), caller.IsMember(); p.accounts[a.name] != nil {
			a = p.accounts[a.name]
		}
	}
	if err := a.take(Connections, 1); err != nil {
		return nil, err
	}
	if a.name != "" {
		p.accounts[a.name] = a
	}
	return a, nil
}

func (a *account) disconnect() {
	a.pool.mu.Lock()
	defer a.pool.mu.Unlock()
	if a.add(Connections, -1); a.used[Connections].Load() == 0 {
		delete(a.pool.accounts, a.name)
	}
}

// take adds to what is used unless the limit has been reached. It may overshoot,
// so that nothing is too large ever to be taken.
func (a *account) take(r Resource, n int64) error {
	own, all := a.add(r, n)
	err := a.checkUse(r, own-n, all-n)
	if err != nil {
		a.add(r, -n)
	}
	return err
}

func (a *account) add(r Resource, n int64) (own, all int64) {
	return a.used[r].Add(n), a.pool.used[r].Add(n)
}

// check returns an error if nothing more can be taken.
func (a *account) check(r Resource) error {
	return a.checkUse(r, a.used[r].Load(), a.pool.used[r].Load())
}

func (a *account) checkUse(r Resource, own, all int64) error {
	whose, limit := "the member", a.pool.limit[r]
	switch {
	case a.exempt:
		return nil
	case own >= a.pool.share[r]:
		whose, limit = "this caller", a.pool.share[r]
	case all < limit:
		return nil
	}
	return apierror.New(v1.ErrorReason_ERROR_REASON_OVERLOADED, "%s is at its limit of %d %v; retry after a pause", whose, limit, r)
}
