//go:build unix

package ui

import (
	"os"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/schedd-project/schedd/integration/harness"
)

// awkward is the name of a zone. It is markup, and means something else in a selector.
const awkward = `<img src=x> "b" | zone`

// One visit takes in everything, since a browser is slow to start. Each step
// leaves the page as the next expects it, and nothing reloads it.
func TestDashboard(t *testing.T) {
	t.Parallel()
	p := newPage(t)
	cluster := harness.StartCluster(t, 3)
	ctl := schedctlFor(t, cluster)
	url, stopDashboard := ctl.ui()
	p.do(chromedp.Navigate(url))

	t.Log("an empty cluster says what to do")
	p.awaitText("#map", "No nodes yet", "schedctl node add")
	p.awaitText("#connection", "Live")
	p.awaitText("#members", "3 of 3 healthy", "leader")

	t.Log("nodes and pods appear, and labels stay text")
	ctl.run("apply", "-f", "testdata/small.yaml")
	p.awaitTiles(".tile", "b1", "a9", "a10", "a11", "spare")
	p.awaitText("#map", awkward, "rack r1", "no zone")
	p.await(`document.querySelectorAll('main img').length`, "0")
	p.awaitText("#totals", "5 nodes", "7 pods placed", "1 pending")
	p.awaitText("#legend", "web 4", "db 3")
	p.await(`document.querySelector('.tile').title`, "b1: 2 pods, 75% of cpu")
	p.awaitTiles(".tile.cordoned", "spare")

	checkSelector(p)
	checkDetails(p)
	checkKeyboard(p, ctl)

	t.Log("a relabelled node shows a violation, and a silent one is lost")
	ctl.run("node", "label", "b1", "disk=hdd")
	ctl.run("node", "add", "mute", "--ttl", "500ms")
	p.awaitTiles(".tile.lost", "mute")
	p.click("#totals button.bad")
	p.awaitText("#details", "mute", "missed its heartbeats")
	p.awaitProblem("#violations", "b1 does not match disk=ssd")

	t.Log("a resource may be named like a property that every object has")
	ctl.run("apply", "-f", "testdata/odd.yaml")
	p.click(`.tile[title^="spare:"]`)
	p.awaitText("#details", "constructor 1 of 0")

	t.Log("pending pods are in the order that people count")
	ctl.run("place", "huge", "--count", "11", "--request", "cpu=99")
	p.awaitProblem("#pending", "huge-8 #10 huge-9 #11 huge-10 #12")

	t.Log("the theme follows the system")
	p.setScheme("dark")
	p.await(`getComputedStyle(document.body).backgroundColor`, "rgb(12, 16, 23)")
	p.setScheme("light")
	p.await(`getComputedStyle(document.body).backgroundColor`, "rgb(243, 245, 249)")

	t.Log("a narrow window gives the totals a row, and does not scroll sideways")
	p.do(chromedp.EmulateViewport(380, 800))
	p.await(`document.querySelector('#totals').offsetWidth > 300 && document.documentElement.scrollWidth <= innerWidth`, "true")

	checkOutage(p, cluster, ctl)
	checkStranded(p, ctl)
	checkHold(p, ctl)
	stopDashboard()
	p.awaitText("#banners", "schedctl ui does not answer")
}

func checkSelector(p *page) {
	p.tb.Log("the selector box highlights pods, or says what is wrong")
	p.search("app=db && x")
	p.awaitText("#matches", "column 8", `join terms that must all hold with ","`)
	p.search(".name~/^(db|big)/")
	p.awaitText("#matches", "3 pods on 3 nodes, and 1 pending")
	p.awaitTiles(".tile.matched", "b1", "a9", "a10")
	p.await(`location.hash`, "selector=")
	p.press(kb.Escape)
	p.awaitTiles(".tile.matched, .tile.faded")
}

func checkDetails(p *page) {
	p.tb.Log("a pending pod is explained node by node")
	p.awaitText("#pending", "big", "0/5 nodes")
	p.click("#pending .chip")
	p.awaitText("#details", "Pending.", "a10 request for 64 cpu", "spare cordon; request for 64 cpu")
	p.awaitTiles(".tile.refusing", "b1", "a9", "a10", "a11", "spare")

	p.tb.Log("a click on a zone fails that zone and no other")
	p.click(".heading")
	p.awaitText("#details", awkward, "1 pod would be left without a live node", "1 node fails", "1 pod moves", "db 3 2 2", "web 4 3 4")
	p.awaitTiles(".tile.failing", "b1")
	p.press(kb.Escape)
	p.awaitTiles(".tile.failing")
}

func checkKeyboard(p *page, ctl schedctl) {
	p.tb.Log("Tab reaches the map, and other keys move in it")
	p.search("")
	p.awaitFocus("selector")
	p.press(kb.Tab)
	p.awaitFocus("Level 1")
	p.press(kb.Tab, kb.Tab, kb.Tab, kb.Tab, kb.Tab) // two more levels and two groups
	p.awaitFocus(awkward)
	p.press(kb.End)
	p.awaitFocus("spare:")
	p.press(kb.Home, kb.PageDown, kb.PageDown)
	p.awaitFocus("zone a:")
	p.press(kb.ArrowDown, kb.ArrowDown)
	p.awaitFocus("a9:")
	p.press(kb.ArrowRight)
	p.awaitFocus("a10:")

	p.tb.Log("focus follows a node into another rack")
	ctl.run("node", "label", "a10", "rack=r3")
	p.awaitTiles(".tile", "b1", "a9", "a11", "a10", "spare")
	p.awaitFocus("a10:")

	p.tb.Log("Enter opens a node, and Escape returns to it")
	p.press(kb.Enter)
	p.awaitText("#details", "a10", "rack=r3", "cpu 3 of 4", "db-")
	p.press(kb.Tab)
	p.awaitFocus("Close the details")
	p.press(kb.Escape)
	p.awaitFocus("a10:")
	p.press(kb.Tab)
	p.await(`document.activeElement.closest('section')?.id`, "pending")

	p.tb.Log("nodes can be divided by other labels")
	p.search("")
	p.press(kb.Tab, "d")
	p.awaitText("#map", "disk ssd", "no disk")
	p.await(`[...document.querySelectorAll('select')].map((select) => select.value)`, "disk,rack,")
}

func checkOutage(p *page, cluster *harness.Cluster, ctl schedctl) {
	p.tb.Log("the page tells of lost members, and keeps the last state")
	cluster.Members[0].Kill()
	cluster.Members[1].Kill()
	p.awaitText("#banners", "no leader")
	p.awaitText("#members", "of 3 healthy", "unreachable")
	cluster.Members[2].Kill()
	p.awaitText("#banners", "Lost the cluster")
	p.awaitText("#connection", "Disconnected")
	p.awaitText("#map", "a10")

	p.tb.Log("it recovers, even if another cluster has taken the old one's place")
	for _, m := range cluster.Members {
		if err := os.RemoveAll(m.DataDir); err != nil {
			p.tb.Fatal(err)
		}
	}
	cluster.Start()
	ctl.run("node", "add", "fresh")
	p.awaitTiles(".tile", "fresh")
	p.awaitText("#connection", "Live")
	p.await(`'[' + document.querySelector('#banners').innerText + ']'`, "[]")
}

func checkStranded(p *page, ctl schedctl) {
	p.tb.Log("a failure is not survived if it takes a pod that nothing would move")
	ctl.run("apply", "-f", "testdata/sticky.yaml")
	ctl.run("node", "add", "roomy")
	p.awaitTiles(".tile", "fresh", "roomy")
	p.click(`.tile[title^="fresh:"]`)
	p.click("#details .action")
	p.awaitText("#details", "1 pod would be left without a live node", "1 pod could go elsewhere", "0 pods move", "store 1 0 0, 1 stranded")
	p.await(`'[' + document.querySelectorAll('#details .good').length + ']'`, "[0]")

	p.tb.Log("nor does its group look well once that has happened")
	ctl.run("node", "add", "fresh", "--ttl", "500ms")
	p.awaitText("#totals", "1 on a lost node")
	p.awaitText("#legend", "store 1 1 lost")
}

func checkHold(p *page, ctl schedctl) {
	p.tb.Log("a waiting pod shows its place in line, its hold and its start time")
	ctl.run("apply", "-f", "testdata/limited.yaml")
	ctl.run("apply", "-f", "testdata/next.yaml")
	p.awaitProblem("#pending", "next #1")
	p.awaitProblem("#pending", "Holds room on licensed, and starts by")
	p.click("#pending li:last-child .chip")
	p.awaitText("#details", "Number 1 in line. Holds room on licensed, and starts by")

	p.tb.Log("a placed pod shows its end time")
	p.click(`.tile[title^="licensed:"]`)
	p.awaitText("#details", "1 pod", "limited")
	p.click("#details button.chip")
	p.awaitText("#details", "Its time limit runs out at")
}

// awaitProblem takes up any offer to check again, which follows a call that was slow.
func (p *page) awaitProblem(section, text string) {
	p.tb.Helper()
	p.await(`((section) => {
		const offer = section.querySelector('.link');
		if (offer && !offer.taken) offer.taken = (offer.click(), true);
		return section.innerText;
	})(document.querySelector('`+section+`'))`, text)
}
