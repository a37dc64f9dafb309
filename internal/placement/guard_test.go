package placement

import (
	"fmt"
	"testing"
)

func TestAConflictBindsLaterPodsWhileItsCarrierIsPlaced(t *testing.T) {
	c := newCluster(t, "n1", "n2")
	carrier := c.put(newPod("quiet", "conflicts: [{pods: app=db}]"), "n1")
	expect(t, "a pod that it selects", c.feasible(db), "n2")
	expect(t, "another pod", c.feasible(""), "n1 n2")
	c.put(carrier, "")
	expect(t, "once the carrier waits", c.feasible(db), "n1 n2")
}

func TestALimitBindsLaterPodsOnlyInTheDomainsOfItsCarriers(t *testing.T) {
	c := newCluster(t, "a1 zone=a", "b1 zone=b")
	c.put(newPod("carrier", "limits: [{pods: app=db, per: [zone], max: 1}]"), "a1")
	expect(t, "nodes", c.place("db", 4, db+", preferences: [{nodes: zone=a, weight: 1}]"), "a1 b1 b1 b1")
}

func TestOtherRulesBindNoLaterPod(t *testing.T) {
	c := newCluster(t, "n1", "n2")
	c.put(newPod("p", db+", conflicts: [{pods: app=db, weight: 100}], spreads: [{pods: app=db}]"), "n1")
	expect(t, "nodes", c.feasible(db), "n1 n2")
}

func TestEditingAProfileChangesTheGuardsOfItsPods(t *testing.T) {
	c := newCluster(t, "n1", "n2")
	c.putProfile("name: apart")
	c.put(newPod("p", db+", profile: apart"), "n1")
	c.putProfile("name: apart, conflicts: [{pods: app=db}]")
	expect(t, "with the conflict", c.feasible(db), "n2")
	c.putProfile("name: apart")
	expect(t, "without it", c.feasible(db), "n1 n2")
}

func tenant(name string) string {
	return fmt.Sprintf("labels: {tenant: %s}, conflicts: [{pods: different(tenant)}]", name)
}

func TestAnExceptionExemptsOnlyItsOwnValue(t *testing.T) {
	c := newCluster(t, "n1", "n2", "n3")
	c.put(newPod("red", tenant("red")), "n1")
	c.put(newPod("blue", "labels: {tenant: blue}"), "n2")
	expect(t, "red, by its own rule", c.feasible(tenant("red")), "n1 n3")
	expect(t, "red, by the guard alone", c.feasible("labels: {tenant: red}"), "n1 n2 n3")
	expect(t, "green, by the guard alone", c.feasible("labels: {tenant: green}"), "n2 n3")
}

func TestALimitCountsAllButItsCarriersOwnTenant(t *testing.T) {
	c := newCluster(t, "n1", "n2")
	c.put(newPod("red", "labels: {tenant: red}, limits: [{pods: different(tenant), max: 1}]"), "n1")
	c.put(newPod("red-2", "labels: {tenant: red}"), "n1")
	expect(t, "the first stranger", c.feasible("labels: {tenant: blue}"), "n1 n2")
	blue := c.put(newPod("blue", "labels: {tenant: blue}"), "n1")
	expect(t, "a second stranger", c.feasible("labels: {tenant: green}"), "n2")
	expect(t, "the carrier's own", c.feasible("labels: {tenant: red}"), "n1 n2")
	c.put(blue, "")
	expect(t, "once the first has left", c.feasible("labels: {tenant: green}"), "n1 n2")
}

func TestTenantsShareOneGuard(t *testing.T) {
	c := newCluster(t)
	for i := range 2 * manyDomains {
		c.putNode(fmt.Sprint("n", i))
		c.put(newPod(fmt.Sprint("p", i), tenant(fmt.Sprint("t", i))), fmt.Sprint("n", i))
	}
	expect(t, "guards", c.indexer.rules.lastGuard, 1)
	expect(t, "nodes of a tenant", c.feasible(tenant("t7")), "n7")
	expect(t, "nodes of a new one", c.feasible(tenant("new")), "")
}
