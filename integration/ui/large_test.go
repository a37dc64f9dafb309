//go:build unix

package ui

import (
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/cdproto/performance"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/integration/harness"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// BenchmarkLargeCluster uses the dashboard on 5,000 nodes with 150,000 pods. For each
// action it reports how long the user waits, and the processor time of the page's
// main thread, which a busy machine distorts less.
func BenchmarkLargeCluster(b *testing.B) {
	p := newPage(b)
	cluster := harness.StartCluster(b, 1)
	fillLargeCluster(b, cluster)
	ctl := schedctlFor(b, cluster)
	url := ctl.ui().url
	if _, err := chromedp.Call(p.ctx, performance.Enable, performance.EnableParams{TimeDomain: "threadTicks"}); err != nil {
		b.Fatal(err)
	}
	p.do(chromedp.Navigate(url))
	p.awaitText("#totals", "150,000 pods placed", "0 violations")
	_, body := get(b, url+"api/map")
	b.Logf("the map is %d kB", len(body)/1000)

	round := 0
	measure := func(name string, action func()) {
		b.Run(name, func(b *testing.B) {
			p.tb = b
			before := p.busy()
			for b.Loop() {
				round++
				action()
				run(p, chromedp.Evaluate[bool](`new Promise((done) => requestAnimationFrame(() => setTimeout(done, 0, true)))`, chromedp.EvalAwaitPromise))
			}
			b.ReportMetric(float64((p.busy()-before).Milliseconds())/float64(b.N), "page-ms/op")
		})
		p.tb = b
	}
	measure("select", func() {
		p.do(chromedp.Evaluate[chromedp.Void](fmt.Sprintf(`location.hash = 'selector=app=app-%d'`, round)))
		p.awaitText("#found", fmt.Sprintf("app-%d-0", round))
	})
	p.press(kb.Escape)
	p.awaitText("#legend", "others")
	measure("change", func() {
		ctl.run("node", "cordon", fmt.Sprint("node-", round))
		p.await(fmt.Sprintf(`document.querySelector('[title^="node-%d:"]').className`, round), "cordoned")
	})
	for _, kind := range []struct{ name, format, shows string }{{"node", "node-%d", "pods"}, {"pod", "app-%d-7", "It fits on"}, {"group", "app-%d", "50 of 50 placed"}} {
		measure("open-"+kind.name, func() {
			name := fmt.Sprintf(kind.format, 1000+round)
			p.search(name + kb.Enter)
			p.awaitText("#details h2", name)
			p.awaitText("#details", kind.shows)
		})
	}
	measure("typo", func() {
		p.search(fmt.Sprint("ndoe-", 1000+round))
		p.awaitText("#matches", fmt.Sprint("Did you mean node-", 1000+round))
	})
	p.press(kb.Escape, kb.Escape)
	p.awaitText("#legend", "others")
	p.do(chromedp.Focus(chromedp.CSS(".tile")))
	measure("key", func() { p.press(kb.ArrowDown) })
	measure("fail", func() {
		p.do(chromedp.Evaluate[chromedp.Void](fmt.Sprintf(`document.querySelectorAll('.outer > .heading')[%d].click()`, round%10)))
		p.awaitText("#failure", fmt.Sprint("zone-", round%10), "500 nodes fail")
	})
}

func (p *page) busy() time.Duration {
	result, err := chromedp.Call(p.ctx, performance.GetMetrics, struct{}{})
	if err != nil {
		p.tb.Fatal(err)
	}
	for _, metric := range result.Metrics {
		if metric.Name == "TaskDuration" {
			return time.Duration(metric.Value * float64(time.Second))
		}
	}
	p.tb.Fatal("the browser reports no TaskDuration")
	return 0
}

// fillLargeCluster makes 10 zones of 10 racks of 50 nodes, and 3,000 groups of 50 pods.
func fillLargeCluster(tb testing.TB, cluster *harness.Cluster) {
	c := cluster.Client()
	apply := func(request *v1.ApplyRequest) {
		if _, err := c.Apply(harness.Context(tb), request); err != nil {
			tb.Fatal(err)
		}
	}
	var nodes []*v1.Node
	for i := range 5000 {
		nodes = append(nodes, &v1.Node{
			Name:     fmt.Sprint("node-", i),
			Labels:   map[string]string{"zone": fmt.Sprint("zone-", i/500), "rack": fmt.Sprint("rack-", i/50)},
			Capacity: map[string]string{"cpu": []string{"32", "48", "64"}[i/50%3], "memory": "256Gi", "pods": "110"},
		})
	}
	apply(&v1.ApplyRequest{Nodes: nodes})
	var groups []*v1.Group
	for i := range 3000 {
		app := fmt.Sprint("app-", i)
		groups = append(groups, &v1.Group{Name: app, Replicas: proto.Int32(50), Spec: &v1.PodSpec{
			Labels:   map[string]string{"app": app},
			Requests: map[string]string{"cpu": []string{"250m", "500m", "1", "2"}[i%4], "memory": "2Gi"},
		}})
	}
	apply(&v1.ApplyRequest{Groups: groups})
}
