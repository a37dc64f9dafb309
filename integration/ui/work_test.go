//go:build unix

package ui

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/schedd-project/schedd/integration/harness"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func reportAllReady(t *testing.T, cluster *harness.Cluster) {
	t.Helper()
	c, request := cluster.Client(), &v1.ReportRequest{}
	list, err := c.AllPods(harness.Context(t), &v1.ListPodsRequest{AllNamespaces: true})
	for _, p := range list.GetPods() {
		if p.Status.Node != "" {
			request.Reports = append(request.Reports, &v1.Report{Namespace: p.Namespace, Name: p.Name, State: v1.Task_STATE_READY})
		}
	}
	if err == nil {
		_, err = c.Report(harness.Context(t), request)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestARolloutShowsItsProgressAndWhyItStalls(t *testing.T) {
	p, cluster := newPage(t), harness.StartCluster(t, 1)
	ctl := schedctlFor(t, cluster)
	web := func(version, deadline string) string {
		return fmt.Sprintf("{kind: Group, name: web, replicas: 3, rollout: {deadline: %s}, spec: {annotations: {version: %s}}}", deadline, version)
	}
	ctl.run("node", "add", "n1", "n2", "n3")
	ctl.apply(web("v1", "1h"))
	reportAllReady(t, cluster)
	p.do(chromedp.Navigate(ctl.ui().url))
	p.awaitText("#totals", "3 ready")
	p.awaitNone("#rollouts h2")

	ctl.apply(web("v2", "1h"))
	p.awaitText("#rollouts", "web version 2 rolling", "1 of 3 updated 2 ready", "web-0 waits for the task of web-0 on n1 to stop")
	ctl.run("report", "web-0", "stopped")
	ctl.run("report", "web-0", "unready", "--message", "<b>no database</b>")
	ctl.apply(web("v2", "1s"))
	p.awaitText("#rollouts", "stalled", "<b>no database</b>")
	p.awaitText("#totals", "2 ready", "1 not ready", "1 rollout stalled")
	p.awaitTiles(".tile.unready", "n1")

	t.Log("the group, and its pod that is not ready, each have their history")
	p.clickOn("#rollouts a", "web")
	p.awaitText("#details", "3 of 3 placed, 2 ready, 2 outdated", "web-0 unready web-1 ready", "2 current", "1 complete")
	p.awaitText("#details .history", "stalled", "task of web-0 unready")
	p.clickOn("#totals a", "not ready")
	p.awaitText("#details", "1 pod web-0 unready n1")
	p.clickOn("#details a", "web-0")
	p.awaitText("#details", "Generation 2 on n1 unready <b>no database</b>")
	p.awaitText("#details .history", "task 2 unready on n1", "placed on n1")

	t.Log("a rollout that has ended leaves the list, and a pod that is gone keeps its history")
	ctl.run("scale", "web", "0")
	ctl.run("delete", "group", "web")
	p.awaitNone("#rollouts h2")
	p.awaitText("#details .verdict.bad", "web-0")
	p.awaitText("#details .history", "released")
}

func TestADrainShowsWhatItWaitsFor(t *testing.T) {
	p, cluster := newPage(t), harness.StartCluster(t, 1)
	ctl := schedctlFor(t, cluster)
	ctl.apply("[{kind: Node, name: old}, {kind: Group, name: web, replicas: 2}]")
	reportAllReady(t, cluster)
	ctl.run("node", "add", "new")
	ctl.run("node", "drain", "old")
	p.do(chromedp.Navigate(ctl.ui().url))
	p.awaitTiles(".tile.draining", "old")
	p.clickOn("#totals a", "1 draining")
	p.awaitText("#drains", "old 1 pod to move, 1 task to stop", "The task of web-0 serves until its successor is ready", "web-1: it is to leave old")
	p.clickOn("#drains a", "old")
	p.awaitText("#details", "Draining: 1 pod to move", "web-1 ready leaving", "1 outgoing task")
	p.awaitText("#details .history", "web-0 moved from old to new", "cordoned")

	for _, pod := range []string{"web-0", "web-1"} {
		p.awaitText("#drains", "The task of "+pod)
		ctl.run("report", pod, "ready")
		ctl.run("report", pod, "stopped")
	}
	p.awaitText("#details", "Cordoned", "0 pods")
	p.awaitNone("#drains h2, .tile.draining")
}

func TestPodsThatHoldUpADrainAreShown(t *testing.T) {
	p, ctl := visit(t, `
- {kind: Node, name: full, labels: {gpu: a}}
- {kind: Node, name: idle}
- {kind: Group, name: agent, each: {}}
- {kind: Group, name: web, replicas: 2, spec: {nodes: gpu}}`)
	ctl.run("node", "drain", "full", "idle")
	p.awaitTiles(".tile.cordoned", "full", "idle")
	p.awaitText("#drains", "full 2 pods stay", "No move is planned for web-0 and 1 more")
	p.awaitNone("#drains .item + .item")

	ctl.run("scale", "web", "0")
	p.awaitText("#totals", "2 pods placed")
	p.awaitNone("#drains h2")
}

func TestDetailsShowTheAgeAndTheApplySet(t *testing.T) {
	p, ctl := newPage(t), schedctlFor(t, harness.StartCluster(t, 1))
	ctl.apply("[{kind: Node, name: n1}, {kind: Group, name: web, replicas: 1}, {kind: Pod, name: bare}]", "--set", "shop")
	p.do(chromedp.Navigate(ctl.ui().url))
	for _, name := range []string{"n1", "web", "bare"} {
		p.search(name + kb.Enter)
		p.awaitText("#details h2", name)
		p.awaitText("#details", "Age", "minute, since", "Apply set default/shop")
	}
	p.do(chromedp.Evaluate[chromedp.Void](`Date.now = ((then) => () => then)(Date.now() + 3 * 3600 * 1000)`))
	p.search("n1" + kb.Enter)
	p.awaitText("#details", "Age 3 hours")
}

func TestTheQueueIsShownByTeam(t *testing.T) {
	p, ctl := visit(t, `
- {kind: Node, name: n1, capacity: {gpu: 16}}
- {kind: Node, name: licensed, capacity: {licence: 1}}
- {kind: Namespace, name: vision, weight: 2, quota: {gpu: 8}}
- {kind: Namespace, name: speech, weight: 1}
- {kind: Group, namespace: vision, name: train, replicas: 150, spec: {requests: {gpu: 4}}}
- {kind: Pod, namespace: speech, name: limited, spec: {requests: {licence: 1}, timeLimit: 24h}}`)
	ctl.apply("{kind: Pod, namespace: speech, name: next, spec: {requests: {licence: 1}, priority: 5}}")
	p.awaitText("#queue h2", "149 pending")
	p.awaitText("#queue .team:nth-of-type(1)", "speech 1 pending · share 100% · weight 1", "speech/next #1", "Holds room on licensed, and starts by")
	p.awaitText("#queue .team:nth-of-type(2)", "vision 148 pending · share 50% · weight 2", "gpu quota 8 of 8", "148 pods: it waits for the quota of 8 gpu")

	p.clickOn("#queue a", "speech/next")
	p.awaitText("#details", "Number 1 in line. Holds room on licensed, and starts by")
	p.search("limited" + kb.Enter)
	p.awaitText("#details", "Its time limit runs out at")
	p.clickOn("#queue a", "List all 148")
	p.awaitText("#details", "Pending pods", ".namespace=vision", "148 pods")
}
