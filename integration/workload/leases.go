package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/schedd-project/schedd/client"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A leaseOwner has two pods with a ttl. It renews one for as long as it can, and
// leaves the other to lapse. It replaces each once it is gone.
type leaseOwner struct {
	w                  *Workload
	renewed, abandoned lease
}

type lease struct {
	pod *v1.Pod // nil if there is none
	// since is when the last acknowledged Place or Renew was first sent.
	since time.Time
}

func (*leaseOwner) String() string { return "the owner of the leases" }

func (o *leaseOwner) turn(ctx context.Context, _ *rand.Rand) error {
	if err := o.look(ctx); err != nil {
		return err
	}
	for _, l := range []*lease{&o.renewed, &o.abandoned} {
		if l.pod != nil {
			continue
		}
		sent, spec := time.Now(), leased.spec(0)
		spec.Ttl = durationpb.New(o.w.ttl())
		resp, err := callUntilAnswered(ctx, o.w, (*client.Client).Place, &v1.PlaceRequest{RequestId: newRequestID(), Pods: []*v1.Pod{o.w.newPod(spec)}})
		if err != nil {
			return err
		}
		*l = lease{resp.GetPods()[0], sent}
	}
	sent := time.Now()
	resp, err := callUntilAnswered(ctx, o.w, (*client.Client).Renew, &v1.RenewRequest{Pods: []*v1.PodRef{refOf(o.renewed.pod)}})
	if err != nil {
		return err
	}
	if len(resp.GetGone()) > 0 {
		return o.ended(&o.renewed)
	}
	o.renewed.since = sent
	o.w.count(LeaseRenewed, 1)
	return nil
}

// look forgets the leases that have ended. One that has must not come back.
func (o *leaseOwner) look(ctx context.Context) error {
	pods, err := o.w.podsOf(ctx, leased)
	if err != nil {
		return err
	}
	unexplained := map[string]bool{}
	for _, p := range pods {
		unexplained[p.GetStatus().GetUid()] = true
	}
	for _, l := range []*lease{&o.renewed, &o.abandoned} {
		if uid := l.pod.GetStatus().GetUid(); unexplained[uid] {
			delete(unexplained, uid)
		} else if l.pod != nil {
			if err := o.ended(l); err != nil {
				return err
			}
		}
	}
	if len(unexplained) > 0 {
		return fmt.Errorf("of the pods %v, those with the uids %v should not exist", brief(pods), sortedKeys(unexplained))
	}
	return nil
}

func (o *leaseOwner) ended(l *lease) error {
	if held := time.Since(l.since); held < o.w.ttl() {
		return fmt.Errorf("pod %s is gone after %v of a ttl of %v", l.pod.GetName(), held, o.w.ttl())
	}
	o.w.count(LeaseLapsed, 1)
	*l = lease{}
	return nil
}

func (o *leaseOwner) settle(ctx context.Context) error {
	return o.w.await(ctx, func() error {
		err := o.look(ctx)
		if err == nil && (o.renewed.pod != nil || o.abandoned.pod != nil) {
			return fmt.Errorf("%w: a lease that is not renewed has not lapsed", errNotYet)
		}
		return err
	})
}
