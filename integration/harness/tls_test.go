//go:build unix

package harness

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestClusterWithTLS(t *testing.T) {
	t.Parallel()
	for name, newCluster := range map[string]func(testing.TB, int, ...string) *Cluster{"direct": NewCluster, "proxied": NewProxiedCluster} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster, ctx := newCluster(t, 3), Context(t)
			cluster.UseTLS()
			cluster.Start()
			if _, err := cluster.Client().Apply(ctx, &v1.ApplyRequest{Nodes: []*v1.Node{{Name: "n1"}}}); err != nil {
				t.Fatal(err)
			}

			if nodes := cluster.Schedctl(filepath.Join(Binaries(t), "schedctl"), "get", "nodes").Wait(); !strings.Contains(nodes, "n1") {
				t.Errorf("schedctl lists %q", nodes)
			}

			joiner := cluster.Add("--join", strings.Join(cluster.Addresses(), ","))
			joiner.Start()
			Eventually(t, "the new member to vote", func() error {
				if !joiner.Status().GetVoter() {
					return errors.New("it does not")
				}
				return nil
			})

			get := &v1.GetNodeRequest{Name: "n1"}
			for _, m := range cluster.Members {
				for _, api := range []v1.SchedulerServiceClient{m.Client(), v1.NewSchedulerServiceClient(m.Conn())} {
					Eventually(t, "an answer from member "+m.Name, func() error {
						_, err := api.GetNode(ctx, get)
						return err
					})
				}
				if _, err := NewClient(t, []string{m.listen}).GetNode(ctx, get); status.Code(err) != codes.Unauthenticated {
					t.Errorf("without a certificate, member %s answers %v", m.Name, err)
				}
			}
		})
	}
}
