//go:build unix

package ui

import (
	"testing"

	"github.com/chromedp/chromedp/kb"
)

func TestAWhatIfNamesEachPodAndItsFate(t *testing.T) {
	p, ctl := visit(t, `
- {kind: Node, name: a1, labels: {zone: a, disk: ssd}, capacity: {cpu: 8, gpu: 1}}
- {kind: Group, name: web, replicas: 8, spec: {requests: {cpu: 500m}}}
- {kind: Group, name: db, replicas: 1, sticky: true}
- {kind: Group, name: picky, replicas: 1, spec: {nodes: disk=ssd}}
- {kind: Group, name: urgent, replicas: 1, spec: {requests: {gpu: 1}, priority: 9, preempt: true}}
- {kind: Group, name: logs, each: {}, spec: {nodes: zone=a}}
- {kind: Pod, name: job}`)
	ctl.apply(`
- {kind: Node, name: b1, labels: {zone: b}, capacity: {cpu: 8, gpu: 1}}
- {kind: Pod, name: batch, spec: {requests: {gpu: 1}}}`)
	p.awaitTiles(".tile", "a1", "b1")
	p.clickOn(".heading", "zone a")
	p.awaitText("#failure", "4 pods would be left without a live node", "9 pods move", "2 by hand", "1 stranded", "1 evicted")
	p.awaitText(".fate.moved", "urgent-0 a1 → b1", "web-0 a1 → b1")
	p.awaitText(".fate.needsHand", "db-0 a1 → b1", "sticky", "job a1 → b1")
	p.awaitText(".fate.stranded", "picky-0 a1", "disk=ssd")
	p.awaitText(".fate.evicted", "batch b1", "evicted for default/urgent-0")
	p.awaitText(".fate.removed", "logs-")

	t.Log("a long list grows, or is narrowed by the box")
	p.clickOn(".fate.moved button", "Show more of 9")
	p.awaitText(".fate.moved", "web-7 a1 → b1")
	p.search("web-6")
	p.awaitText(".fate.moved", "Moved: 1 of 9 web-6 a1 → b1")
	p.press(kb.Escape)

	t.Log("a click on a pod keeps the result")
	p.clickOn("#failure a", "job")
	p.awaitText("#details", "Pod job", "In the what-if below, it stays, unless somebody moves it to b1")
	p.awaitText("#failure", "9 pods move")
	p.awaitTiles(".tile.failing", "a1")
	p.press(kb.Escape)
	p.awaitNone("#details h2")
	p.awaitFocus("job")
}

func TestAWhatIfDoesNotStayGreenWhenTheClusterChanges(t *testing.T) {
	p, ctl := visit(t, `
- {kind: Node, name: a1, labels: {zone: a}}
- {kind: Group, name: web, replicas: 2}`)
	ctl.run("node", "add", "spare")
	p.awaitTiles(".tile", "a1", "spare")
	p.clickOn(".heading", "zone a")
	p.awaitText("#failure .verdict.good", "Every pod that has to move would find a node")

	ctl.run("delete", "node", "spare")
	p.awaitNone("#failure > div:not(.stale) .verdict.good") // with no click: it has run again, or says that it is stale
	p.awaitText("#failure", "2 pods would be left without a live node")

	t.Log("nor does a result outlive its nodes")
	ctl.run("node", "label", "a1", "zone=b")
	p.awaitText("#failure", "no node matches zone=a")
	p.awaitNone("#failure .figures")
}
