//go:build unix

package docs_test

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/integration/harness"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// TestClientPage runs the Go of docs/client.md, which this file repeats.
func TestClientPage(t *testing.T) {
	t.Parallel()
	source, err := os.ReadFile("client_test.go")
	if err != nil {
		t.Fatal(err)
	}
	words := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	for _, b := range readPage(t, "docs/client.md").blocks {
		if b.language == "go" && b.body[0] != "import (" && !strings.Contains(words(string(source)), words(strings.Join(b.body, "\n"))) {
			t.Errorf("docs/client.md:%d: client_test.go does not have this code", b.line)
		}
	}

	// Starting the cluster may build the binaries, which is not to count against the calls.
	members := harness.StartCluster(t, 1).Addresses()
	ctx := harness.Context(t)
	c, err := client.New(members)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if _, err := c.Apply(ctx, &v1.ApplyRequest{Nodes: []*v1.Node{{Name: "n1"}}}); err != nil {
		t.Fatal(err)
	}
	if node, err := placeSnippet(ctx, members); err != nil || node != "n1" {
		t.Fatalf("placed on %q: %v", node, err)
	}

	// The watch releases the leased pod on seeing it, which ends the lease, which ends the watch.
	watching, stop := context.WithCancel(ctx)
	defer stop()
	lease := make(chan error, 1)
	go func() {
		defer stop()
		lease <- leaseSnippet(ctx, c, &v1.Pod{Name: "leased", Spec: &v1.PodSpec{Ttl: durationpb.New(10 * time.Second)}})
	}()
	known := map[string]bool{}
	err = watchSnippet(watching, c, known, func(known map[string]bool, event *v1.Event) {
		name := event.GetPod().GetName()
		if name == "leased" && !known[name] {
			if _, err := c.Release(ctx, &v1.ReleaseRequest{Pods: []*v1.PodRef{{Name: name}}}); err != nil {
				t.Error(err)
			}
		}
		known[name] = true
	})
	if !errors.Is(err, context.Canceled) || !known["web"] {
		t.Errorf("the watch saw %v and ended with %v", slices.Sorted(maps.Keys(known)), err)
	}
	if err := <-lease; !errors.Is(err, client.ErrGone) {
		t.Errorf("the lease ended with %v", err)
	}

	web, err := c.GetPod(ctx, &v1.GetPodRequest{Name: "web"})
	if err != nil {
		t.Fatal(err)
	}
	held, stopped := make(chan error, 1), false
	go func() {
		held <- holderSnippet(ctx, c, web.Pod, func() (int32, func()) { return 8080, func() { stopped = true } })
	}()
	for endpoints, err := range c.FollowEndpoints(ctx, nil) {
		if err != nil {
			t.Fatal(err)
		}
		if len(endpoints.Tasks) == 1 && endpoints.Tasks[0].Ports["http"] == 8080 {
			break
		}
	}
	if _, err := c.Release(ctx, &v1.ReleaseRequest{Pods: []*v1.PodRef{{Name: "web"}}}); err != nil {
		t.Fatal(err)
	}
	if err := <-held; err != nil || !stopped {
		t.Errorf("the holder ended with %v, and stopped its work: %v", err, stopped)
	}
	if left, err := c.AllTasks(ctx, &v1.ListTasksRequest{}); err != nil || len(left.Tasks) > 0 {
		t.Errorf("the tasks left are %v: %v", left, err)
	}
}

func placeSnippet(ctx context.Context, members []string) (node string, err error) {
	err = func() error {
		c, err := client.New(members) // such as []string{"10.0.0.1:7070", "10.0.0.2:7070", "10.0.0.3:7070"}
		if err != nil {
			return err
		}
		defer c.Close()

		ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
		defer cancel()
		placed, err := c.Place(ctx, &v1.PlaceRequest{Pods: []*v1.Pod{{Name: "web"}}})
		if err != nil {
			return err
		}
		node = placed.Pods[0].Status.Node // empty while the pod waits
		return nil
	}()
	return node, err
}

func watchSnippet(ctx context.Context, c *client.Client, known map[string]bool, record func(map[string]bool, *v1.Event)) error {
	for changes, err := range c.Follow(ctx, &v1.WatchRequest{Node: "n1"}) {
		if err != nil {
			return err
		}
		if changes.Resync {
			clear(known) // the events are the whole current state
		}
		for _, event := range changes.Events {
			record(known, event)
		}
	}
	return nil
}

func leaseSnippet(ctx context.Context, c *client.Client, podWithTTL *v1.Pod) error {
	sent := time.Now()
	placed, err := c.Place(ctx, &v1.PlaceRequest{Pods: []*v1.Pod{podWithTTL}})
	if err != nil {
		return err
	}
	err = c.KeepPod(ctx, placed.Pods[0], sent) // blocks; stop the work when it returns
	return err
}

func holderSnippet(ctx context.Context, c *client.Client, pod *v1.Pod, start func() (int32, func())) error {
	h := c.Hold(pod) // a placed pod, from Place or a watch
	err := h.AwaitStart(ctx, nil)
	if err == nil {
		port, stop := start()
		_, err = h.Report(ctx, &v1.Report{State: v1.Task_STATE_READY, Ports: map[string]int32{"http": port}})
		if err == nil {
			err = h.AwaitStop(ctx)
		}
		stop() // returns once nothing of the work is left
	}
	if errors.Is(err, client.ErrStop) {
		_, err = h.Report(ctx, &v1.Report{State: v1.Task_STATE_STOPPED})
	}
	return err
}
