package ui

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestSearch(t *testing.T) {
	r := newRig(t)
	r.apply(&v1.ApplyRequest{
		Nodes: []*v1.Node{
			{Name: "n10", Labels: pairs{"zone": "east", "gpu": "yes"}}, {Name: "n9", Labels: pairs{"zone": "west"}},
			{Name: "n1", Labels: pairs{"topology.kubernetes.io/region": "eu"}}, {Name: "Host@rack:1"},
		},
		Groups: []*v1.Group{{Name: "web", Replicas: proto.Int32(2), Labels: pairs{"tier": "front"}, Spec: &v1.PodSpec{Labels: pairs{"app": "web"}}}},
		Pods:   []*v1.Pod{{Name: "cobweb"}, {Name: "twin"}, {Namespace: "shop", Name: "twin", Spec: &v1.PodSpec{Labels: pairs{"app": "till"}}}},
	})
	for text, want := range map[string]string{
		"n1":                            "node n1, node n10; opens the node",
		" N9 ":                          "node n9; opens the node",
		"host@rack:1":                   "node Host@rack:1; opens the node",
		"n*":                            "node n1, node n9, node n10",
		"web":                           "group web, pod default/web-0, pod default/web-1, pod default/cobweb; opens the group",
		"twin":                          "pod default/twin, pod shop/twin",
		"shop/twin":                     "pod shop/twin; opens the pod",
		"shop/":                         "pod shop/twin; opens the pod",
		"gpu":                           "node n10; opens the node",
		"topology.kubernetes.io/region": "node n1; opens the node",
		"tier=front":                    "group web; opens the group",
		".group=web":                    "group web, pod default/web-0, pod default/web-1",
		"app!=web":                      "pod default/cobweb, pod default/twin, pod shop/twin",
		"zone!=east":                    "node Host@rack:1, node n1, node n9",
		"zone=west | app=till":          "node n9, pod shop/twin",

		"cobwbe":        "meant cobweb",
		"shop/twni":     "meant shop/twin",
		"shpo/twin":     "meant shop/twin",
		"zoen":          "meant zone",
		"zone=eats":     "meant zone=east",
		"region=eu":     "meant topology.kubernetes.io/region=eu",
		".group=wbe":    "meant .group=web",
		"zone=north":    "",
		"zone=west,gpu": "",
		"unheard-of":    "",
	} {
		f, finds := r.draw("selector="+url.QueryEscape(text)).Found, []string{}
		if f == nil {
			t.Errorf("%q is refused", text)
			continue
		}
		for _, n := range f.Nodes.Rows {
			finds = append(finds, "node "+n.Name)
		}
		for _, g := range f.Groups.Rows {
			finds = append(finds, "group "+g.Name)
		}
		for _, p := range f.Pods.Rows {
			finds = append(finds, "pod "+p.Namespace+"/"+p.Name)
		}
		got := strings.Join(finds, ", ")
		if f.Best != "" {
			got += "; opens the " + f.Best
		}
		if f.Suggestion != "" {
			got += "meant " + f.Suggestion
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestRowsKeepWhatSortingWouldPutFirst(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		items, n := dice.Perm(dice.IntN(30)), 1+dice.IntN(10)
		var got rows[int]
		for _, item := range items {
			got.add(item, n, cmp.Compare)
		}
		if want := firstRows(slices.Sorted(slices.Values(items)), n); fmt.Sprint(got) != fmt.Sprint(want) {
			t.Fatalf("the first %d of %v: got %v, want %v", n, items, got, want)
		}
	}
}

// BenchmarkDrawMap is the work of schedctl for each search or change, with 5,000 nodes and 150,000 pods.
func BenchmarkDrawMap(b *testing.B) {
	state := &v1.WatchResponse{Resync: true}
	for i := range 5000 {
		node := &v1.Node{Name: fmt.Sprint("node-", i), Labels: pairs{"zone": fmt.Sprint(i / 500)}, Capacity: pairs{"cpu": "64", "memory": "256Gi", "pods": "110"}}
		state.Events = append(state.Events, &v1.Event{Object: &v1.Event_Node{Node: node}})
	}
	for i := range 150_000 {
		app := fmt.Sprint("app-", i/50)
		state.Events = append(state.Events, &v1.Event{Object: &v1.Event_Pod{Pod: &v1.Pod{
			Namespace: "default", Name: fmt.Sprint(app, "-", i%50), Status: &v1.PodStatus{Group: app, Node: fmt.Sprint("node-", i%5000)},
			Spec: &v1.PodSpec{Labels: pairs{"app": app}, Requests: pairs{"cpu": "1", "memory": "2Gi"}},
		}}})
	}
	d := newDashboard(Config{})
	d.mirror.apply(state)
	for name, text := range map[string]string{"blank": "", "name": "node-1234", "common": "app", "selector": "app=app-7", "typo": "ndoe-1234"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				must(d.drawMap(b.Context(), url.Values{"selector": {text}}))
			}
		})
	}
}
