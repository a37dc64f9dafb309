//go:build linux

package sim

import (
	"context"
	"fmt"
	"time"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// operations are what an operator or a caller does to a cluster.
var operations = []fault{
	{"transfer", func(r *run, _ *member) func() {
		r.askToLead(pick(r.rng, r.members...))
		return func() {}
	}},
	{"long-decisions", func(r *run, m *member) func() {
		longest := pick(r.rng, 300*time.Millisecond, 2*time.Second, 8*time.Second)
		return m.decisions.add(func(ctx context.Context) {
			if r.rng.IntN(3) == 0 {
				wait.Sleep(ctx, between(r.rng, 0, longest))
			}
		})
	}},
	{"restore", func(r *run, _ *member) func() {
		r.once(func(ctx context.Context) error { return r.load.Restore(ctx) })
		return func() {}
	}},
	{"change-members", func(r *run, m *member) func() {
		if len(r.members) < 3 || len(r.members) == 3 && r.rng.IntN(2) == 0 {
			r.join()
		} else {
			r.remove(m)
		}
		return func() {}
	}},
}

// askToLead does not wait, and does not mind a refusal.
func (r *run) askToLead(m *member) {
	c := r.client
	r.backgroundCalls.Go(func() {
		ctx, cancel := context.WithTimeout(r.t.Context(), 3*time.Second)
		defer cancel()
		for wait.Sleep(ctx, between(r.rng, 0, 300*time.Millisecond)) {
			if _, err := c.TransferLeadership(ctx, &v1.TransferLeadershipRequest{To: m.name}); err == nil {
				return
			}
		}
	})
}

// once runs an operation beside the faults that follow, unless one is under way.
func (r *run) once(operation func(context.Context) error) {
	if r.operating.Swap(true) {
		return
	}
	ctx := r.deadline()
	r.backgroundCalls.Go(func() {
		defer r.operating.Store(false)
		if err := operation(ctx); err != nil {
			r.fail(err)
		}
	})
}

// join starts a new member, which is open to faults at once.
func (r *run) join() {
	if r.changingMembers {
		return
	}
	r.changingMembers = true
	addresses := r.addresses()
	m := r.add()
	m.config.Join = addresses
	r.log.printf("    member %s joins", m.name)
	m.start()
}

// remove asks until a member has been removed. It is open to faults until the next recovery.
func (r *run) remove(m *member) {
	view, err := m.status()
	if err != nil || r.changingMembers {
		return
	}
	request := &v1.RemoveMemberRequest{Name: m.name}
	for _, own := range view.GetMembers() {
		if own.GetName() == m.name {
			request.Id = own.GetId()
		}
	}
	r.changingMembers, r.leaving = true, m
	ctx, c := r.deadline(), r.client
	r.removal.Go(func() {
		// It is refused while the faults leave no majority without the member.
		for {
			_, err := c.RemoveMember(ctx, request)
			if failure, _ := apierror.Decode(err); failure.Reason == v1.ErrorReason_ERROR_REASON_INTERNAL || ctx.Err() != nil {
				r.fail(fmt.Errorf("remove member %s: %w", m.name, err))
			} else if err != nil && wait.Sleep(ctx, 200*time.Millisecond) {
				continue
			}
			return
		}
	})
}

// settleMembers waits for a change of members to end.
func (r *run) settleMembers() {
	r.removal.Wait()
	if m := r.leaving; m != nil {
		select {
		case <-m.process.done:
		case <-time.After(patience):
			r.must(fmt.Errorf("member %s was removed, and has not stopped", m.name))
		}
		m.kill()
		r.members, r.leaving = r.others(m), nil
	}
}
