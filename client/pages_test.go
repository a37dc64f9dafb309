package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server"
)

// startServer starts a real cluster of one. It takes no testing.T, because the
// example has none.
func startServer() (address string, stop func()) {
	dir, err := os.MkdirTemp("", "schedd-client-")
	if err != nil {
		log.Panic(err)
	}
	s, err := server.Start(context.Background(), server.Config{Name: "a", DataDir: dir, Listen: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		log.Panic(err)
	}
	return s.Addr(), func() {
		if err := errors.Join(s.Close(), os.RemoveAll(dir)); err != nil {
			log.Panic(err)
		}
	}
}

func TestAllJoinsPages(t *testing.T) {
	t.Parallel()
	address, stop := startServer()
	defer stop()
	c, ctx := connect(t, []string{address}), patient(t)

	var want []string
	apply := &v1.ApplyRequest{}
	for i := range 7 {
		name := fmt.Sprint("x", i)
		want = append(want, name)
		apply.Nodes = append(apply.Nodes, &v1.Node{Name: name})
		apply.Groups = append(apply.Groups, &v1.Group{Name: name, Replicas: proto.Int32(0)})
		apply.Profiles = append(apply.Profiles, &v1.Profile{Name: name})
		apply.Namespaces = append(apply.Namespaces, &v1.Namespace{Name: name})
		apply.Pods = append(apply.Pods, &v1.Pod{Name: name}, &v1.Pod{Name: name + "-unselected"})
	}
	applied, err := c.Apply(ctx, apply)
	if err != nil {
		t.Fatal(err)
	}
	check := func(kind string, got, want []string, page interface {
		GetNextPageToken() string
		GetRevision() uint64
	}, err error) {
		t.Helper()
		if err != nil || !slices.Equal(got, want) || page.GetNextPageToken() != "" || page.GetRevision() != applied.GetRevision() {
			t.Errorf("%s: got %v, %v; want %q at revision %d and no token", kind, page, err, want, applied.GetRevision())
		}
	}

	req := &v1.ListPodsRequest{PageSize: 2, Selector: ".name!~*-unselected"}
	original := proto.CloneOf(req)
	if first, err := c.ListPods(ctx, req); err != nil || first.GetNextPageToken() == "" {
		t.Fatalf("the first page is %v, %v; want one of several", first, err)
	}
	pods, err := c.AllPods(ctx, req)
	check("pods", names(pods.GetPods()), want, pods, err)
	if !proto.Equal(req, original) {
		t.Errorf("the caller's request became %v", req)
	}
	nodes, err := c.AllNodes(ctx, &v1.ListNodesRequest{PageSize: 3})
	check("nodes", names(nodes.GetNodes()), want, nodes, err)
	groups, err := c.AllGroups(ctx, &v1.ListGroupsRequest{PageSize: 5})
	check("groups", names(groups.GetGroups()), want, groups, err)
	profiles, err := c.AllProfiles(ctx, &v1.ListProfilesRequest{PageSize: 4})
	check("profiles", names(profiles.GetProfiles()), append([]string{"default"}, want...), profiles, err)
	namespaces, err := c.AllNamespaces(ctx, &v1.ListNamespacesRequest{PageSize: 1})
	check("namespaces", names(namespaces.GetNamespaces()), want, namespaces, err)
}

func names[T interface{ GetName() string }](objects []T) []string {
	var all []string
	for _, o := range objects {
		all = append(all, o.GetName())
	}
	return all
}
