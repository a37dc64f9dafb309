package await

import (
	"context"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/cli/render"
	"github.com/schedd-project/schedd/internal/cli/session"
	"github.com/schedd-project/schedd/internal/wait"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// No watch tells of a pod's place in line, so it is read. That is done ever less often, since
// thousands may be waiting for hours.
const firstLinePoll, lastLinePoll = 500 * time.Millisecond, 15 * time.Second

// TellPlaceInLine notes how a waiting pod stands whenever that changes, until stop is called.
func TellPlaceInLine(ctx context.Context, s *session.Session, pod *v1.Pod) (stop func()) {
	var polls sync.WaitGroup
	ctx, cancel := context.WithCancel(ctx)
	request := &v1.GetPodRequest{Namespace: pod.Namespace, Name: pod.Name}
	polls.Go(func() {
		var told *v1.QueueStatus
		for pause := firstLinePoll; wait.Sleep(ctx, pause); pause = min(pause+pause/4, lastLinePoll) {
			r, _ := s.Client().GetPod(ctx, request) // the wait itself reports what is wrong
			if q := r.GetPod().GetStatus().GetQueue(); q.GetPosition() > 0 && !proto.Equal(q, told) {
				told = q
				s.Out.Notef("Waiting: %s", render.Standing(q))
			}
		}
	})
	return func() {
		cancel()
		polls.Wait()
	}
}

// LostNode returns the index of the first of some placed pods whose task shows that its node is lost.
// Their tasks began after revision.
func LostNode(ctx context.Context, s *session.Session, pods []*v1.Pod, revision uint64) (int, error) {
	index := make(map[string]int, len(pods))
	for i, pod := range pods {
		index[pod.Status.Uid] = i
	}
	for r, err := range follow(ctx, s, watchOf(pods, revision)) {
		if err != nil {
			return 0, err
		}
		for _, e := range r.Events {
			t := e.GetTask()
			if i, known := index[t.GetUid()]; known && t.NodeLost && t.Generation == pods[i].Status.Generation {
				return i, nil
			}
		}
	}
	return 0, ctx.Err()
}
