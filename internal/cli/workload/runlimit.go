package workload

import (
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/cli/locate"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// --time-limit is the command's. The pods' limit is what others are promised their room by, so it also covers
// the wait for permission before the command, and the grace after it.

var errTimeLimit = errors.New("the time limit ran out")

// negligibleWait is a wait for permission that is not worth a write.
const negligibleWait = 500 * time.Millisecond

// coverGrace takes the command's limit from the wanted pods, and adds the grace to theirs.
func (c *runCommand) coverGrace() {
	// The cluster refuses a shorter one, and says why.
	if c.timeLimit = c.wanted[0].Spec.GetTimeLimit().AsDuration(); c.timeLimit >= time.Second {
		for _, pod := range c.wanted {
			pod.Spec = proto.CloneOf(pod.Spec) // which others may share
			pod.Spec.TimeLimit = durationpb.New(c.timeLimit + c.grace)
		}
	}
}

// coverWait keeps extending the pods' limit by the time that they have had their nodes, until stop is called.
func (c *runCommand) coverWait(ctx context.Context, granted *lease) (stop func()) {
	var extender sync.WaitGroup
	waiting, cancel := context.WithCancel(ctx)
	extender.Go(func() {
		for c.timeLimit > 0 && wait.Sleep(waiting, c.timeLimit/2) {
			// stop lets this finish, so that it cannot overtake a later one.
			c.extend(ctx, granted)
		}
	})
	return func() {
		cancel()
		extender.Wait()
	}
}

// extend asks for a limit under which a command that starts now has all its time. If that is refused, as
// when it would delay a pod that holds the node, the old end stands.
func (c *runCommand) extend(ctx context.Context, granted *lease) {
	limit := time.Since(granted.placed) + c.timeLimit + c.grace
	if c.timeLimit == 0 || limit-granted.podLimit < negligibleWait {
		return
	}
	limit = limit.Truncate(time.Second) + time.Second
	request := &v1.UpdatePodsRequest{}
	for _, pod := range granted.pods {
		// Others may have changed the spec meanwhile.
		now, err := c.reread(ctx, pod)
		if err != nil {
			return
		}
		spec := proto.CloneOf(now.Pod.Spec)
		spec.TimeLimit = durationpb.New(limit)
		request.Updates = append(request.Updates, &v1.UpdatePodsRequest_Update{Pod: object.RefTo(pod), Spec: spec, Revision: now.Pod.Status.Revision})
	}
	if _, err := session.Send(ctx, c.conn, (*client.Client).UpdatePods, request, locate.None); err == nil {
		granted.podLimit = limit
	}
}

// timeLeft returns how long a command that starts now may run.
func (c *runCommand) timeLeft(granted lease) time.Duration {
	return min(c.timeLimit, granted.podLimit-c.grace-time.Since(granted.placed))
}

// outOfTime reports whether a pod that is gone may have reached its time limit. The cluster counts
// from the whole second in which it placed the pod, which is a little before that was seen here.
func (l lease) outOfTime() bool {
	const head = 2 * time.Second
	end, extension := l.pods[0].Status.GetEndTime(), l.podLimit-l.pods[0].Spec.GetTimeLimit().AsDuration()
	return l.podLimit > 0 && !l.placed.IsZero() && (time.Since(l.placed) > l.podLimit-head || end != nil && time.Since(end.AsTime()) > extension)
}
