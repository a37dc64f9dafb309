//go:build unix

package ui

import (
	"os"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/schedd-project/schedd/integration/harness"
	"github.com/schedd-project/schedd/internal/access"
)

func TestAStalledConnectionIsNotLive(t *testing.T) {
	p, cluster := newPage(t), harness.StartCluster(t, 1)
	ctl := schedctlFor(t, cluster)
	ctl.run("node", "add", "n1", "n2", "--label", "zone=a")
	ui := ctl.ui()
	signal := func(s syscall.Signal) {
		if err := ui.process.Signal(s); err != nil {
			t.Fatal(err)
		}
	}
	p.do(chromedp.Navigate(ui.url + "#fail=.name%3Dn1"))
	p.awaitText("#connection", "Live")
	p.awaitText("#failure", "node n1", "No pod would need another node")

	t.Log("schedctl ui is suspended")
	signal(syscall.SIGSTOP)
	ctl.run("node", "add", "n3", "--label", "zone=a")
	p.awaitText("#connection", "Disconnected")
	p.awaitText("#banners", "schedctl ui does not answer", "last known state")
	p.awaitText("#failure", "This may be out of date")
	p.awaitText("#members", "unknown")
	signal(syscall.SIGCONT)
	p.awaitText("#connection", "Live")
	p.awaitTiles(".tile", "n1", "n2", "n3")

	t.Log("the cluster keeps its connections open and stops answering, while the page has calls to make")
	cluster.Members[0].Pause()
	p.search("n2" + kb.Enter)
	p.awaitText("#connection", "Disconnected")
	p.awaitText("#banners", "Lost the cluster")
	p.awaitText("#details", "Node n2")
	cluster.Members[0].Resume()
	p.awaitText("#connection", "Live")
	p.awaitText("#details .history", "created")

	t.Log("schedctl ui ends")
	ui.stop()
	p.awaitText("#banners", "schedctl ui does not answer")
}

func TestMembersAreListedWhileAnyAnswers(t *testing.T) {
	p, cluster := newPage(t), harness.StartCluster(t, 3)
	given, ctl := cluster.Members[0], schedctlFor(t, cluster)
	p.do(chromedp.Navigate(schedctl{t, []string{"--servers", given.Address}}.ui().url))
	p.awaitText("#members", "3 of 3 healthy", "leader")

	t.Log("the one member in --servers hangs, and then dies")
	given.Pause()
	p.awaitText("#members", "2 of 3 healthy", given.Address+" unreachable", "leader")
	given.Resume()
	p.awaitText("#members", "3 of 3 healthy")
	given.Kill()
	ctl.run("node", "add", "afterwards")
	p.awaitTiles(".tile", "afterwards")
	p.awaitText("#members", "2 of 3 healthy", given.Address+" unreachable", "leader")
	p.awaitText("#connection", "Live")

	t.Log("the page tells of the loss of the others, and keeps the last state")
	cluster.Members[1].Kill()
	p.awaitText("#banners", "no leader")
	cluster.Members[2].Kill()
	p.awaitText("#banners", "Lost the cluster")
	p.awaitText("#members", "unknown", given.Address)
	p.awaitText("#map", "afterwards")

	t.Log("it recovers, even if another cluster has taken the old one's place")
	for _, m := range cluster.Members {
		if err := os.RemoveAll(m.DataDir); err != nil {
			t.Fatal(err)
		}
	}
	cluster.Start()
	ctl.run("node", "add", "fresh")
	p.awaitTiles(".tile", "fresh")
	p.awaitText("#connection", "Live")
	p.awaitNone("#banners p")
}

func TestTheWatchOutlivesTheMembersThatItBeganWith(t *testing.T) {
	p, cluster := newPage(t), harness.StartCluster(t, 1)
	first := cluster.Members[0]
	schedctlFor(t, cluster).run("node", "add", "before")
	p.do(chromedp.Navigate(schedctlFor(t, cluster).ui().url))
	p.awaitTiles(".tile", "before")
	for range 2 {
		cluster.Add("--join", first.Address).Start()
	}
	p.awaitText("#members", "3 of 3 healthy")
	p.await(`document.querySelector('#members').innerText.match(/follower/g)?.length`, "2")
	first.Kill()
	schedctlFor(t, cluster).run("node", "add", "later")
	p.awaitTiles(".tile", "before", "later")
	p.awaitText("#connection", "Live")
}

func TestOldAnswersAreShownWithTheError(t *testing.T) {
	p, _ := visit(t, "[{kind: Node, name: n1}, {kind: Pod, name: job}]")
	p.search("job" + kb.Enter)
	p.awaitText("#details", "It fits on 1 of 1 node", "placed on n1")
	p.do(chromedp.Evaluate[chromedp.Void](`{
		const real = fetch;
		window.fetch = async (url, options) => {
			const [, name] = url.match(/^api\/(\w+)/);
			if (name === 'health') return Response.json({ value: { state: 'behind', problem: 'The watch is slow.' } });
			return ['explain', 'history'].includes(name) ? new Response('no ' + name, { status: 502 }) : real(url, options);
		};
	}`))
	p.awaitText("#details", "It fits on 1 of 1 node", "Cannot check: no explain", "Cannot check: no history", "placed on n1")
	p.awaitText("#connection", "Behind")
	p.awaitText("#banners", "out of date. The watch is slow.")
}

func TestEachRoleSeesWhatItMayRead(t *testing.T) {
	p, cluster := newPage(t), harness.NewCluster(t, 3)
	cluster.UseTLS()
	cluster.Start()
	given := cluster.Members[0]
	as := func(id access.Identity) schedctl {
		return schedctl{t, []string{"--servers", given.Address, "--tls-cert", cluster.CertificateFor(id)}}
	}
	admin := as(access.Identity{Role: access.Admin, Name: "ann"})
	admin.apply(`
- {kind: Node, name: n1, labels: {zone: a}, capacity: {cpu: 4}}
- {kind: Group, namespace: builds, name: ci, replicas: 1, spec: {requests: {cpu: 1}}}
- {kind: Pod, namespace: tests, name: huge, spec: {requests: {cpu: 9}}}
- {kind: Pod, namespace: hidden, name: secret-1, spec: {requests: {cpu: 2}}}
- {kind: Pod, namespace: hidden, name: secret-2, spec: {requests: {cpu: 9}}}`)

	t.Log("a reader sees everything")
	p.do(chromedp.Navigate(as(access.Identity{Role: access.Reader, Name: "screen"}).ui().url + "#fail=zone%3Da&node=n1"))
	p.awaitText("#queue", "2 pending", "hidden/secret-2", "tests/huge")
	p.awaitText("#failure", "hidden/secret-1", "builds/ci-0")
	p.awaitText("#details .history", "hidden/secret-1 placed", "by admin ann")

	t.Log("a writer sees the nodes as full as they are, and only its own pods")
	p.do(chromedp.Navigate(as(access.Identity{Role: access.Writer, Name: "ci", Namespaces: []string{"builds", "tests"}}).ui().url + "#fail=zone%3Da&node=n1"))
	p.awaitText("#banners", "the pods and groups of builds, tests")
	p.awaitText("#totals", "1 node", "1 pod placed", "1 pending", "0 violations")
	p.awaitText("#details", "cpu 3 of 4", "2 pods, 1 of other namespaces", "builds/ci-0 placed")
	p.awaitText("#queue", "1 pending", "tests/huge")
	p.awaitText("#failure", "takes a certificate with the role reader or admin")
	p.await(`/hidden|secret/.test(document.body.innerText)`, "false")
	p.search("builds/ci" + kb.Enter)
	p.awaitText("#details", "1 of 1 placed", "created")
	p.search("huge" + kb.Enter)
	p.awaitText("#details", "Pending.", "request for 9 cpu")

	t.Log("its nodes stay current, and its members outlast the one it was given")
	admin.run("node", "cordon", "n1")
	p.awaitTiles(".tile.cordoned", "n1")
	p.awaitText("#members", "3 of 3 healthy")
	given.Kill()
	p.awaitText("#members", "2 of 3 healthy")
}
