//go:build unix

package ui

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
)

func TestOneBoxFindsAndOpensAnything(t *testing.T) {
	var manifest strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&manifest, "- {kind: Node, name: node-%d, labels: {zone: z%d, rack: r%d}}\n", i, i/200, i/20)
	}
	p, _ := visit(t, manifest.String()+`
- {kind: Pod, namespace: shop, name: needle, node: node-1990, spec: {labels: {app: sewing}}}
- {kind: Group, name: trainer, replicas: 300, spec: {requests: {gpu: 1}}}`)
	p.awaitText("#totals", "2,000 nodes", "300 pending")

	t.Log("Enter opens a node, a pod or a group, and the map scrolls to it")
	p.search("node-1234" + kb.Enter)
	p.awaitText("#details", "Node node-1234", "rack=r61")
	p.awaitInSight(`.tile.chosen[title^="node-1234:"]`)
	p.search("app=sewing")
	p.awaitText("#found", "1 pod shop/needle on 1 node")
	p.awaitInSight(`.tile.matched[title^="node-1990:"]`)
	p.press(kb.Enter)
	p.awaitText("#details", "Pod shop/needle", "On node-1990")
	p.search("trainer-287" + kb.Enter)
	p.awaitText("#details", "Pod trainer-287", "Pending.", "lack gpu")
	p.search("trainer" + kb.Enter)
	p.awaitText("#details", "Group trainer", "0 of 300 placed, 300 pending")

	t.Log("many finds make a list, and nodes that a selector finds can be failed")
	p.search("rack in (r7,r8)" + kb.Enter)
	p.awaitText("#details", "40 nodes", "node-140")
	p.clickOn("#found a", "What if they fail?")
	p.awaitText("#failure", "40 nodes fail")

	t.Log("a typo gets a suggestion, and a bad selector its fault")
	p.search("ndoe-1234")
	p.awaitText("#matches", "No node, pod or group matches. Did you mean node-1234?")
	p.search("ap=sewign")
	p.clickOn("#matches a", "app=sewing")
	p.awaitText("#found", "shop/needle")
	p.search("app=db && x")
	p.awaitText("#matches", "column 8", `join terms that must all hold with ","`)
	p.press(kb.Escape)
	p.awaitNone(".tile.matched, .tile.faded, #matches p")
}
