//go:build unix

package ui

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/schedd-project/schedd/integration/harness"
)

// awkward is the name of a zone. It is markup, and means something else in a selector.
const awkward = `<img src=x> "b" | zone`

// Each step leaves the page as the next expects it, and nothing reloads it.
func TestTheMapFollowsTheCluster(t *testing.T) {
	p, ctl := newPage(t), schedctlFor(t, harness.StartCluster(t, 1))
	p.do(chromedp.Navigate(ctl.ui().url))

	t.Log("an empty cluster says what to do")
	p.awaitText("#map", "No nodes yet", "schedctl node add")
	p.awaitText("#connection", "Live")

	t.Log("nodes and pods appear, and labels stay text")
	ctl.run("apply", "-f", "testdata/small.yaml")
	p.awaitTiles(".tile", "b1", "a9", "a10", "a11", "spare")
	p.awaitText("#map", awkward, "rack r1", "no zone")
	p.awaitNone("main img")
	p.awaitText("#totals", "5 nodes", "7 pods placed", "1 pending")
	p.awaitText("#legend", "web 4", "db 3")
	p.await(`document.querySelector('.tile').title`, "b1: 2 pods, 75% of cpu")
	p.awaitTiles(".tile.cordoned", "spare")

	t.Log("a pending pod is explained node by node")
	p.awaitText("#queue", "big", "0/5 nodes")
	p.click("#queue .chip")
	p.awaitText("#details", "Pending.", "a10 request for 64 cpu", "spare cordon; request for 64 cpu")
	p.awaitTiles(".tile.refusing", "b1", "a9", "a10", "a11", "spare")

	t.Log("a click on a zone fails that zone and no other")
	p.do(chromedp.Click(chromedp.CSS(".heading")))
	p.awaitText("#failure", awkward, "1 pod would be left without a live node", "1 node fails", "1 pod moves", "db 3 2 2", "web 4 3 4")
	p.awaitTiles(".tile.failing", "b1")
	p.press(kb.Escape)
	p.awaitTiles(".tile.failing")

	t.Log("a relabelled node shows a violation, and a silent one is lost")
	ctl.run("node", "label", "b1", "disk=hdd")
	ctl.run("node", "add", "mute", "--ttl", "500ms")
	p.awaitTiles(".tile.lost", "mute")
	p.clickOn("#totals a", "node lost")
	p.clickOn("#details a", "mute")
	p.awaitText("#details", "missed its heartbeats")
	p.awaitText("#violations", "b1 does not match disk=ssd")

	t.Log("the theme follows the system")
	p.setScheme("dark")
	p.await(`getComputedStyle(document.body).backgroundColor`, "rgb(12, 16, 23)")
	p.setScheme("light")
	p.await(`getComputedStyle(document.body).backgroundColor`, "rgb(243, 245, 249)")

	t.Log("all of it came from the dashboard")
	p.await(`performance.getEntriesByType('resource').every((entry) => entry.name.startsWith(location.origin + '/'))`, "true")
}

func TestTheKeyboardReachesEverything(t *testing.T) {
	p, ctl := newPage(t), schedctlFor(t, harness.StartCluster(t, 1))
	ctl.run("apply", "-f", "testdata/small.yaml")
	p.do(chromedp.Navigate(ctl.ui().url))
	p.awaitText("#queue", "big")
	p.awaitText("#legend", "web 4")

	t.Log("Tab reaches the map, and other keys move in it")
	p.search("")
	p.awaitFocus("selector")
	p.press(kb.Tab, kb.Tab, kb.Tab) // past two groups
	p.awaitFocus("Level 1")
	p.press(kb.Tab, kb.Tab, kb.Tab) // and two more levels
	p.awaitFocus(awkward)
	p.press(kb.End)
	p.awaitFocus("spare:")
	p.press(kb.Home, kb.PageDown, kb.PageDown)
	p.awaitFocus("zone a:")
	p.press(kb.ArrowDown, kb.ArrowDown)
	p.awaitFocus("a9:")
	p.press(kb.ArrowRight)
	p.awaitFocus("a10:")

	t.Log("focus follows a node into another rack")
	ctl.run("node", "label", "a10", "rack=r3")
	p.awaitTiles(".tile", "b1", "a9", "a11", "a10", "spare")
	p.awaitFocus("a10:")

	t.Log("Enter opens a node and then its pod, and Escape returns to the node")
	p.press(kb.Enter)
	p.awaitText("#details", "a10", "rack=r3", "cpu 3 of 4", "db-")
	p.press(kb.Tab)
	p.awaitFocus("Close")
	p.press(kb.Tab)
	p.awaitFocus("db-")
	p.press(kb.Enter)
	p.awaitText("#details", "Pod db-", "On a10")
	p.press(kb.Escape)
	p.awaitFocus("a10:")
	p.press(kb.Tab)
	p.await(`document.activeElement.closest('section')?.id`, "queue")

	t.Log("a what-if that takes the place of a node takes the focus too, and returns it")
	p.click(`.tile[title^="a9:"]`)
	p.click("#details .action")
	p.awaitText("#failure", "node a9", "1 node fails")
	p.await(`document.activeElement.id`, "failure")
	p.press(kb.Escape)
	p.awaitFocus("a9:")

	t.Log("the arrows go from the box through what it has found")
	p.search("db")
	p.awaitText("#found", "1 group", "3 pods")
	p.press(kb.ArrowDown, kb.ArrowDown)
	p.awaitFocus("db-0")
	p.press(kb.Enter)
	p.awaitText("#details", "Pod db-0")
	p.press(kb.Escape)
	p.awaitFocus("db-0")
	p.press(kb.Escape)
	p.awaitNone("#found a")

	t.Log("nodes can be divided by other labels")
	p.do(chromedp.Focus(chromedp.CSS("select")))
	p.press("d")
	p.awaitText("#map", "disk ssd", "no disk")
	p.await(`[...document.querySelectorAll('select')].map((select) => select.value)`, "disk,rack,")
}

func TestTheAddressHoldsTheView(t *testing.T) {
	p, ctl := visit(t, `
- {kind: Node, name: n1, labels: {zone: a}}
- {kind: Node, name: n2, labels: {zone: b}}
- {kind: Group, namespace: shop, name: web, replicas: 1, spec: {nodes: zone=a}}`)
	p.click(`.tile[title^="n1:"]`)
	p.clickOn("#details a", "shop/web-0")
	p.awaitText("#details", "Pod shop/web-0")
	p.clickOn("#details dd a", "shop/web")
	p.awaitText("#details h2", "shop/web")

	t.Log("Back retraces the steps")
	p.back()
	p.awaitText("#details", "Pod shop/web-0", "On n1")
	p.back()
	p.awaitText("#details", "Node n1")
	p.back()
	p.awaitNone("#details h2")

	t.Log("all that is typed in a row is one step")
	p.search("we")
	p.await(`location.hash`, "selector=we")
	p.press("b")
	p.await(`location.hash`, "selector=web")
	p.back()
	p.await(`'[' + document.querySelector('#selector').value + ']'`, "[]")

	t.Log("a reload keeps the search, the what-if and the pod, and so does the address on another dashboard")
	p.search("web")
	p.clickOn(".heading", "zone a")
	p.clickOn("#failure a", "shop/web-0")
	awaitView := func() {
		p.awaitText("#details", "Pod shop/web-0")
		p.awaitText("#failure", "zone a", "Stranded: 1")
		p.awaitText("#found", "1 group")
		p.await(`document.querySelector('#selector').value + ', ' + document.title`, "web, shop/web-0")
	}
	awaitView()
	p.do(chromedp.Reload())
	awaitView()
	p.do(chromedp.Navigate(ctl.ui().url + run(p, chromedp.Evaluate[string](`location.hash`))))
	awaitView()

	t.Log("an address of something that does not exist says so")
	for hash, want := range map[string]string{
		"node=N2": `did you mean "n2"`, "pod=shop/gone": "gone", "group=<b>": "<b>", "list=constructor": "no list", "fail=zone%3Dc": "no node matches", "fail=(": "column 1",
	} {
		p.do(chromedp.Evaluate[chromedp.Void](fmt.Sprintf("location.hash = %q", hash)))
		p.awaitText(".pane .verdict.bad", want)
	}
}

func TestLabelsAndAnnotationsAreShownAsText(t *testing.T) {
	p, _ := visit(t, `
- {kind: Node, name: n1, labels: {owner: <b>ops</b>}, annotations: {note: <img src=x>}}
- kind: Group
  name: web
  replicas: 1
  labels: {team: <i>shop</i>}
  annotations: {link: 'javascript:alert(1)'}
  spec: {labels: {app: <u>web</u>}, annotations: {script: "<script>\nalert(1)</script>"}}`)
	for _, c := range []struct {
		name  string
		texts []string
	}{
		{"n1", []string{"Labels owner=<b>ops</b>", "Annotations note <img src=x>"}},
		{"web-0", []string{"Labels app=<u>web</u>", "Annotations script <script> alert(1)</script>"}},
		{"web", []string{"Labels team=<i>shop</i>", "Annotations link javascript:alert(1)", "app=<u>web</u>", "script <script>"}},
	} {
		p.search(c.name + kb.Enter)
		p.awaitText("#details", c.texts...)
		p.awaitNone(`#details :is(img, script, u, code *, a:not([href^="#"]))`)
	}
}

func TestANodeIsOverCapacityInAResourceThatItLacks(t *testing.T) {
	// "constructor" is also a property of every object in the page.
	p, _ := visit(t, `
- {kind: Node, name: lacks, capacity: {cpu: 4}}
- {kind: Node, name: full, capacity: {cpu: 4}}
- {kind: Pod, name: odd, node: lacks, adopt: true, spec: {requests: {cpu: 1, constructor: 1}}}
- {kind: Pod, name: fits, node: full, spec: {requests: {cpu: 4}}}`)
	p.awaitTiles(".tile.over", "lacks")
	p.awaitText(".tile.over", "over capacity")
	p.clickOn("#totals a", "1 over capacity")
	p.clickOn("#details a", "lacks")
	p.awaitText("#details", "Over capacity: its pods ask for more constructor than it has", "constructor 1 of 0", "cpu 1 of 4")
}

func TestANarrowWindowPutsTroubleFirst(t *testing.T) {
	const zone, rack = "europe-west4-netherlands-eemshaven-a", "hall-2-row-14-rack-0007"
	var manifest strings.Builder
	for i := range 60 {
		fmt.Fprintf(&manifest, "- {kind: Node, name: n%d, labels: {topology.kubernetes.io/zone: %s, rack: %s}, annotations: {long: %s}}\n", i, zone, rack, strings.Repeat("x", 300))
	}
	p, _ := visit(t, manifest.String()+"- {kind: Group, name: trainer, replicas: 60, spec: {requests: {gpu: 1}}}")
	p.do(chromedp.EmulateViewport(390, 800))
	awaitNoOverflow := func() { p.await(`document.documentElement.scrollWidth <= innerWidth`, "true") }

	t.Log("the reason is on the first screen, above a few of the names")
	p.awaitText("#queue", "60 pods: 0/60 nodes: 60 lack gpu", "trainer-0 #1 trainer-1 #2")
	p.awaitInSight("#queue .reason")
	p.await(`document.querySelector('#queue .reason').offsetTop < document.querySelector('#queue .chip').offsetTop`, "true")
	awaitNoOverflow()

	t.Log("totals are links, and label values are whole")
	p.clickOn("#totals a", "60 nodes")
	p.awaitInSight(".outer > .heading")
	p.awaitText("#map", zone, rack)
	p.await(`[...document.querySelectorAll('.heading, .heading .label')].every((e) => e.scrollWidth <= e.clientWidth && e.getBoundingClientRect().right <= innerWidth)`, "true")
	p.clickOn("#totals a", "60 pending")
	p.awaitInSight("#queue h2")

	t.Log("the rest of the names are a click away, and details come into sight")
	p.clickOn("#queue a", "List all 60")
	p.clickOn("#details button", "Show more of 60")
	p.awaitText("#details", "trainer-9 pending trainer-10", "trainer-59")
	p.click(`.tile[title^="n59:"]`)
	p.awaitText("#details", "xxx")
	p.awaitInSight("#details h2")
	awaitNoOverflow()
}
