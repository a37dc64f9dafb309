package placement

import (
	"fmt"
	"testing"
)

func TestRanking(t *testing.T) {
	const cpu = `requests: {cpu: "1"}`
	for name, test := range map[string]struct {
		nodes      []string
		spec, want string
	}{
		"ties go by name":        {[]string{"n2", "n1", "n10"}, "", "n1 n10 n2 n1"},
		"the least loaded":       {[]string{"big cpu=6", "small cpu=2"}, cpu, "big small big big"},
		"packed":                 {[]string{"n1 cpu=3", "n2 cpu=3"}, cpu + ", profile: pack", "n1 n1 n1 n2"},
		"points before load":     {[]string{"n1 cpu=9", "n2 cpu=3 ssd"}, cpu + ", preferences: [{nodes: ssd, weight: 1}]", "n2 n2 n2 n1"},
		"negative points":        {[]string{"n1 old", "n2"}, "preferences: [{nodes: old, weight: -1}]", "n2 n2 n2 n2"},
		"a soft taint costs 100": {[]string{"n1 ssd t:PreferNoSchedule", "n2"}, "preferences: [{nodes: ssd, weight: 99}]", "n2 n2 n2 n2"},
		"a soft limit": {
			[]string{"n1 ssd", "n2"},
			db + ", preferences: [{nodes: ssd, weight: 1}], limits: [{pods: app=db, max: 2, weight: 5}]", "n1 n1 n2 n2",
		},
		"a soft spread before load": {
			[]string{"a1 zone=a", "a2 zone=a", "a3 zone=a", "b1 zone=b"},
			db + ", spreads: [{pods: app=db, per: [zone], soft: true}]", "a1 b1 a2 b1",
		},
		"shares": {
			[]string{"a1 zone=a", "b1 zone=b"},
			db + ", spreads: [{pods: app=db, per: [zone], soft: true, shares: {a: 1, b: 3}}]", "b1 b1 a1 b1",
		},
		"never a closed node": {[]string{"n1 cordoned", "n2 lost", "n3 t:NoSchedule", "n4 cpu=3"}, cpu, "n4 n4 n4 -"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, test.nodes...)
			c.putProfile("name: pack, strategy: PACK")
			expect(t, "nodes", c.place("p", 4, test.spec), test.want)
		})
	}
}

// With more than maxFullNodes ranked above it, the search goes by a fitSet.
func TestRoomIsFoundBehindManyFullNodes(t *testing.T) {
	c := newCluster(t, "spare cpu=2")
	for i := range 2 * maxFullNodes {
		c.putNode(fmt.Sprintf("n%d cpu=1", i))
	}
	const large = `requests: {cpu: "2"}`
	expect(t, "nodes", c.place("p", 2, large), "spare -")
	expect(t, "fit sets", len(c.Nodes.room.fitSets), 1)
	c.putNode("n99 cpu=2")
	expect(t, "once a node has grown", c.placeWaiting(), "p-1>n99")
}

func TestASurveyRanksAsChooseDoes(t *testing.T) {
	c := newCluster(t, "n1", "n2 ssd", "n3 cordoned")
	survey := c.Scheduler.Survey(newPod("p", "preferences: [{nodes: ssd, weight: 7}]"), 3)
	var verdicts string
	for _, v := range survey.Verdicts {
		verdicts += fmt.Sprintf("%s:%d%v ", v.GetNode(), v.GetPoints(), v.GetCauses())
	}
	expect(t, "best", survey.BestNode, "n2")
	expect(t, "verdicts", verdicts, "n2:7[] n1:0[] n3:0[0] ")
}
