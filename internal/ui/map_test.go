package ui

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/quantity"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server"
)

type pairs = map[string]string

// A rig is a dashboard that follows a real member.
type rig struct {
	*dashboard
	t      *testing.T
	client *client.Client
	server http.Handler
}

func newRig(t *testing.T) *rig {
	member := must(server.Start(t.Context(), server.Config{DataDir: t.TempDir(), Listen: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)}))
	c := must(client.New([]string{member.Addr()}))
	d := newDashboard(Config{Cluster: c, Root: "/", Levels: [][]string{{"region"}, {"az", "zone"}}, Timeout: time.Minute})
	done := make(chan error)
	go func() { done <- d.follow(t.Context()) }()
	t.Cleanup(func() {
		if err := <-done; !errors.Is(err, context.Canceled) {
			t.Errorf("the watch ended with %v", err)
		}
		c.Close()
		member.Close()
	})
	return &rig{d, t, c, d.handler(t.Context())}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// apply returns once the mirror has the change, and all before it.
func (r *rig) apply(request *v1.ApplyRequest) {
	mark := fmt.Sprint(rand.Int())
	request.Nodes[0].Annotations = pairs{"mark": mark}
	must(r.client.Apply(r.t.Context(), request))
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if strings.Contains(r.get("node?name="+request.Nodes[0].Name, "").Body.String(), mark) {
			return
		}
	}
	r.t.Fatal("the mirror did not catch up")
}

// get returns once the cluster has answered.
func (r *rig) get(query, tag string) *httptest.ResponseRecorder {
	for {
		request, response := httptest.NewRequest(http.MethodGet, "http://localhost/api/"+query, nil), httptest.NewRecorder()
		request.Header.Set("If-None-Match", tag)
		if r.server.ServeHTTP(response, request); !strings.HasSuffix(response.Body.String(), `"asking":true}`) {
			return response
		}
	}
}

func (r *rig) draw(query string) *clusterMap {
	r.t.Helper()
	var c reply[*clusterMap]
	if body := r.get("map?"+query, "").Body; json.Unmarshal(body.Bytes(), &c) != nil {
		r.t.Fatalf("%s: %s", query, body)
	}
	return c.Value
}

func podOn(node, namespace, name string, labels, requests pairs) *v1.Pod {
	return &v1.Pod{Namespace: namespace, Name: name, Node: node, Adopt: true, Spec: &v1.PodSpec{Labels: labels, Requests: requests}}
}

func TestTiles(t *testing.T) {
	r := newRig(t)
	nodes := []*v1.Node{
		{Name: "bare"},
		{Name: "few-slots", Capacity: pairs{"cpu": "8", "pods": "2", "gpu": "0"}},
		{Name: "idle", Capacity: pairs{"cpu": "8"}, Cordoned: proto.Bool(true)},
		{Name: "over", Capacity: pairs{"cpu": "8", "memory": "1Gi"}},
	}
	r.apply(&v1.ApplyRequest{
		Nodes:      nodes,
		Namespaces: []*v1.Namespace{{Name: "shop", Labels: pairs{"team": "sales"}}},
		Pods: []*v1.Pod{
			podOn("bare", "", "p", nil, pairs{"gpu": "1"}),
			podOn("few-slots", "shop", "web-0", pairs{"app": "web"}, pairs{"cpu": "1"}),
			podOn("over", "shop", "web-1", pairs{"app": "web"}, pairs{"cpu": "1", "memory": "512Mi"}),
			podOn("over", "", "db", pairs{"app": "db"}, pairs{"memory": "1Gi"}),
		},
	})
	want := []*tile{
		{nodeState: nodeState{Name: "bare", Pods: 1, Over: []string{"gpu"}}, Matched: 1, Load: 50, Slices: [][2]float64{{2, 50}}},
		{nodeState: nodeState{Name: "few-slots", Pods: 1}, Matched: 1, Resource: "pods", Load: 50, Slices: [][2]float64{{0, 50}}},
		{nodeState: nodeState{Name: "idle", Cordoned: true}},
		{nodeState: nodeState{Name: "over", Pods: 2, Over: []string{"memory"}}, Matched: 2, Resource: "memory", Load: 150, Slices: [][2]float64{{0, 50}, {1, 100}}},
	}
	whole := r.draw("")
	if diff := cmp.Diff(want, whole.Root.Tiles, cmp.AllowUnexported(tile{}, nodeState{})); diff != "" {
		t.Errorf("tiles (-want +got):\n%s", diff)
	}

	for text, want := range map[string]int{whole.Legend[0].Selector: 2, whole.Legend[1].Selector: 1, ".namespace/team=sales": 2, "app": 3, "x=y": 0} {
		if c := r.draw("selector=" + url.QueryEscape(text)); c.Found == nil || c.Root.Matched != want {
			t.Errorf("%s matches %d pods with the error %q, want %d", text, c.Root.Matched, c.SearchError, want)
		}
	}
	for text, want := range map[string]string{"app in (": "column 9", "same(app)": "give the value", strings.Repeat("x", maxSearchBytes+1): "at most"} {
		if c := r.draw("selector=" + url.QueryEscape(text)); c.Found != nil || c.Root.Nodes != 4 || !strings.Contains(c.SearchError, want) {
			t.Errorf("%s gives %d nodes and the error %q, want them all and %q", text, c.Root.Nodes, c.SearchError, want)
		}
	}
	for query, want := range map[string]int{
		"map?by=a|b": 400, "map?by=a,b,c,d,e": 400, "node?name=gone": 404, "explain?name=gone": 404, "explain": 400, "failure": 400, "failure?nodes=(": 400,
		"failure?nodes=.name&rows=0": 400, "list?only=x": 400, "list?only=all&rows=5001": 400, "list?only=all&selector=(": 400,
		"pod?name=gone": 404, "group?name=gone": 404, "history?name=x": 400, "history?kind=Profile&name=x": 400, "history?kind=Pod&name=gone": 200,
	} {
		if got := r.get(query, ""); got.Code != want {
			t.Errorf("%s: got %d %s, want %d", query, got.Code, got.Body, want)
		}
	}

	tag := r.get("map", "").Header().Get("ETag")
	if got := r.get("map", tag).Code; got != http.StatusNotModified {
		t.Errorf("with no change: got %d", got)
	}
	r.apply(&v1.ApplyRequest{Nodes: nodes})
	if got := r.get("map", tag).Code; got != http.StatusOK {
		t.Errorf("after a change: got %d", got)
	}
}

func TestADomainsSelectorFailsExactlyItsNodes(t *testing.T) {
	r := newRig(t)
	nodes := []*v1.Node{{Name: "unlabeled"}}
	for i, zone := range []string{"a", "", "a,rack", "a | zone", `"a"`, `a\`, "*", "!a", "a b", "in", "東京"} {
		nodes = append(nodes,
			&v1.Node{Name: fmt.Sprint("racked-", i), Labels: pairs{"zone": zone, "rack": "r1"}},
			&v1.Node{Name: fmt.Sprint("loose-", i), Labels: pairs{"zone": zone}})
	}
	r.apply(&v1.ApplyRequest{Nodes: nodes})
	if by := r.draw("").By; !slices.Equal(by, []string{"zone"}) {
		t.Errorf("the levels are %q by default, want zone", by)
	}
	seen := 0
	for _, zone := range r.draw("by=zone,rack").Root.Domains {
		for _, rack := range zone.Domains {
			f := must(r.simulateFailure(t.Context(), url.Values{"nodes": {rack.Selector}}))
			if seen++; !slices.Equal(f.FailedNodes, []string{rack.Tiles[0].Name}) {
				t.Errorf("%s fails %q, want only %s", rack.Selector, f.FailedNodes, rack.Tiles[0].Name)
			}
		}
	}
	if seen != len(nodes) {
		t.Errorf("there are %d racks, want %d", seen, len(nodes))
	}
}

func TestMirrorAgreesWithTheCluster(t *testing.T) {
	r, dice, ctx := newRig(t), rand.New(rand.NewPCG(1, 2)), t.Context()
	for range 40 {
		name := fmt.Sprint("n", dice.IntN(5))
		if dice.IntN(3) == 0 {
			must(r.client.Delete(ctx, &v1.DeleteRequest{Nodes: []string{name}}))
		}
		r.apply(&v1.ApplyRequest{
			Nodes: []*v1.Node{{Name: fmt.Sprint("n", dice.IntN(5)), Capacity: pairs{"cpu": "8"}}},
			Groups: []*v1.Group{{
				Name: fmt.Sprint("g", dice.IntN(3)), Replicas: proto.Int32(dice.Int32N(8)),
				Spec: &v1.PodSpec{Requests: pairs{"cpu": fmt.Sprint(1 + dice.IntN(4))}},
			}},
		})
		diff := r.disagreement()
		for deadline := time.Now().Add(time.Minute); diff != "" && time.Now().Before(deadline); diff = r.disagreement() {
			time.Sleep(time.Millisecond) // groups may go on changing after the call
		}
		if diff != "" {
			t.Fatalf("(-cluster +map):\n%s", diff)
		}
	}
}

func (r *rig) disagreement() string {
	want, got := map[string][2]float64{}, map[string][2]float64{}
	for _, n := range must(r.client.AllNodes(r.t.Context(), &v1.ListNodesRequest{})).Nodes {
		cpu, _ := quantity.Parse(n.Status.Allocated["cpu"]) // none is 0
		want[n.Name] = [2]float64{float64(n.Status.Pods), percent(float64(cpu) / 8000)}
	}
	want["pending"] = [2]float64{float64(len(must(r.client.AllPods(r.t.Context(), &v1.ListPodsRequest{Pending: true})).Pods))}
	c := r.draw("")
	for _, t := range c.Root.Tiles {
		got[t.Name] = [2]float64{float64(t.Pods), t.Load}
	}
	got["pending"] = [2]float64{float64(c.Totals.Pending)}
	return cmp.Diff(want, got)
}

func TestANodeIsOverCapacityByAnyAmount(t *testing.T) {
	r := newRig(t)
	r.apply(&v1.ApplyRequest{
		Nodes: []*v1.Node{
			{Name: "exactly-full", Capacity: pairs{"memory": "64Gi", "pods": "1"}},
			{Name: "none-declared", Capacity: pairs{"gpu": "0", "pods": "0"}},
			{Name: "one-byte", Capacity: pairs{"memory": "64Gi"}},
		},
		Pods: []*v1.Pod{
			podOn("exactly-full", "", "a", nil, pairs{"memory": "64Gi", "gpu": "0"}),
			podOn("none-declared", "", "b", nil, pairs{"gpu": "1"}),
			podOn("one-byte", "", "c", nil, pairs{"memory": fmt.Sprint(64<<30 + 1)}),
		},
	})
	c, got := r.draw(""), map[string][]string{}
	for _, tile := range c.Root.Tiles {
		got[tile.Name] = tile.Over
	}
	want := map[string][]string{"exactly-full": nil, "none-declared": {"gpu", "pods"}, "one-byte": {"memory"}}
	if diff := cmp.Diff(want, got); diff != "" || c.Totals.Over != 2 {
		t.Errorf("%d nodes are over capacity, want 2; (-want +got):\n%s", c.Totals.Over, diff)
	}
}

// A dashboard that starts while the cluster has no leader stays in this state.
func TestNothingIsKnownUntilTheClusterIsRead(t *testing.T) {
	d := newDashboard(Config{Root: "/"})
	r := &rig{dashboard: d, t: t, server: d.handler(t.Context())}
	for _, query := range []string{"map", "queue", "rollouts", "node?name=n1"} {
		if got := r.get(query, "").Body.String(); !strings.HasPrefix(got, `{"value":null`) {
			t.Errorf("%s before the state has come: got %s", query, got)
		}
	}
	r.mirror.apply(&v1.WatchResponse{Resync: true})
	if got := r.get("rollouts", "").Body.String(); !strings.Contains(got, `"total":0`) {
		t.Errorf("for an empty cluster: got %s", got)
	}
}
