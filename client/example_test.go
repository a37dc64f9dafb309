package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/schedd-project/schedd/client"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func Example() {
	address, stop := startServer() // a cluster of one, in this process
	defer stop()

	c, err := client.New([]string{address})
	if err != nil {
		log.Panic(err)
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	if _, err := c.Apply(ctx, &v1.ApplyRequest{Nodes: []*v1.Node{{Name: "n1"}, {Name: "n2"}}}); err != nil {
		log.Panic(err)
	}

	// No two of these share a node.
	spec := &v1.PodSpec{
		Labels:    map[string]string{"app": "zk"},
		Conflicts: []*v1.Conflict{{Pods: "app=zk"}},
	}
	for _, name := range []string{"zk-0", "zk-1", "zk-2", "zk 3"} {
		resp, err := c.Place(ctx, &v1.PlaceRequest{Pods: []*v1.Pod{{Name: name, Spec: spec}}})
		var refusal *client.Error
		switch {
		case errors.As(err, &refusal):
			fmt.Println(name, "is refused:", refusal.Reason)
		case errors.Is(err, client.ErrOutcomeUnknown):
			fmt.Println(name, "may be placed; ask again with request id", client.RequestID(err))
		case err != nil:
			fmt.Println(name, "is not placed:", err)
		case resp.GetPods()[0].GetStatus().GetNode() == "":
			fmt.Println(name, "waits")
		default:
			fmt.Println(name, "goes to", resp.GetPods()[0].GetStatus().GetNode())
		}
	}
	// Output:
	// zk-0 goes to n1
	// zk-1 goes to n2
	// zk-2 waits
	// zk 3 is refused: ERROR_REASON_INVALID
}
