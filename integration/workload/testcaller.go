package workload

import (
	"context"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A TestCaller makes a test's own calls in one of the contenders' namespaces. They
// become part of the history. Each method reports whether there was an answer.
type TestCaller struct {
	w         *Workload
	namespace string
}

// TestCaller returns one for the namespace that the contenders are in now. It must
// not be used once a later Restore has begun.
func (w *Workload) TestCaller() TestCaller { return TestCaller{w, w.namespace()} }

// Place asks for a slot for a new pod.
func (d TestCaller) Place(ctx context.Context, api v1.SchedulerServiceClient) (placed, answered bool) {
	rep, answered := d.w.call(ctx, testCallerID, api, request{place, d.namespace, d.w.newName()})
	return len(rep.pods) > 0, answered
}

// Release releases a pod that List has named.
func (d TestCaller) Release(ctx context.Context, api v1.SchedulerServiceClient, name string) (answered bool) {
	_, answered = d.w.call(ctx, testCallerID, api, request{release, d.namespace, name})
	return answered
}

// List returns the names of the pods.
func (d TestCaller) List(ctx context.Context, api v1.SchedulerServiceClient) (names []string, answered bool) {
	rep, answered := d.w.call(ctx, testCallerID, api, request{verb: list, namespace: d.namespace})
	for _, p := range rep.pods {
		names = append(names, p.name)
	}
	return names, answered
}
