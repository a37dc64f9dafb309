package server

import (
	"sync"
	"sync/atomic"

	"github.com/schedd-project/schedd/internal/access"
	"github.com/schedd-project/schedd/internal/apierror"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A resource is something of a member's that callers use up.
type resource int

const (
	connections resource = iota
	openCalls
	// heldBytes are requests being received or served, and answers not yet sent.
	heldBytes
	resources
)

func (r resource) String() string {
	return [resources]string{"connections", "open calls", "bytes of requests and unread answers"}[r]
}

// An allowance is an amount of each resource.
type allowance [resources]int64

var defaultAllowance = allowance{connections: 16384, openCalls: 32768, heldBytes: 512 << 20}

// shares is how many callers it takes to use up a resource.
const shares = 4

// A budget limits what all callers use together, and each of them to a share.
type budget struct {
	limit allowance
	used  [resources]atomic.Int64

	mu       sync.Mutex
	accounts map[string]*account
}

func newBudget(limit allowance) *budget {
	return &budget{limit: limit, accounts: map[string]*account{}}
}

// An account is one caller's use of a budget. A caller is a role and a name, or
// without TLS a connection.
type account struct {
	budget *budget
	name   string // empty without TLS
	// exempt is set for members. What they forward has passed their own budget, and
	// they must get through when clients do not.
	exempt bool
	used   [resources]atomic.Int64
}

// connect counts a connection, and returns the account for it and its calls. The
// caller is nil without TLS.
func (b *budget) connect(caller *access.Identity) (*account, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	a := &account{budget: b}
	if caller != nil {
		if a.name, a.exempt = caller.String(), caller.IsMember(); b.accounts[a.name] != nil {
			a = b.accounts[a.name]
		}
	}
	if err := a.take(connections, 1); err != nil {
		return nil, err
	}
	if a.name != "" {
		b.accounts[a.name] = a
	}
	return a, nil
}

func (a *account) disconnect() {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	if a.add(connections, -1); a.used[connections].Load() == 0 {
		delete(a.budget.accounts, a.name)
	}
}

// take adds to what is used unless the limit has been reached. It may overshoot,
// so that nothing is too large ever to be taken.
func (a *account) take(r resource, n int64) error {
	own, all := a.add(r, n)
	err := a.judge(r, own-n, all-n)
	if err != nil {
		a.add(r, -n)
	}
	return err
}

func (a *account) add(r resource, n int64) (own, all int64) {
	return a.used[r].Add(n), a.budget.used[r].Add(n)
}

// check returns an error if nothing more can be taken.
func (a *account) check(r resource) error {
	return a.judge(r, a.used[r].Load(), a.budget.used[r].Load())
}

func (a *account) judge(r resource, own, all int64) error {
	whose, limit := "the member", a.budget.limit[r]
	switch {
	case a.exempt:
		return nil
	case own >= limit/shares:
		whose, limit = "this caller", limit/shares
	case all < limit:
		return nil
	}
	return apierror.New(v1.ErrorReason_ERROR_REASON_OVERLOADED, "%s is at its limit of %d %v; retry after a pause", whose, limit, r)
}
