package placement

import (
	"fmt"
	"strings"
	"testing"

	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
)

// factsOf returns words like +1 and -2, by record id, with a bar between revisions.
func factsOf(entry *storagev1.Entry) string {
	var words []string
	for _, transaction := range entry.GetTransactions() {
		words = append(words, "|")
		for _, fact := range transaction.GetFacts() {
			for put := range Puts(fact) {
				words = append(words, fmt.Sprint("+", put.GetId()))
			}
			if removal := fact.GetRemove(); removal != nil {
				words = append(words, fmt.Sprint("-", removal.GetId()))
			}
		}
	}
	return strings.TrimPrefix(strings.Join(words, " "), "| ")
}

func TestRollbackUndoesEverythingAndItsEntryRedoesIt(t *testing.T) {
	c := newCluster(t, "a1 zone=a", "b1 zone=b")
	c.place("db", 1, onePerZone)
	c.commit()
	digest := c.Digest()

	c.tx.DeletePod(c.pod("db-0"))
	c.put(newPod("db-1", onePerZone), "b1")
	c.tx.Seal()
	expect(t, "in the transaction", c.feasible(db), "a1")

	entry := c.tx.Rollback()
	expect(t, "after it", c.feasible(db), "b1")
	expect(t, "the digest after it", c.Digest(), digest)

	must(c.Apply(entry))
	expect(t, "once applied", c.feasible(db), "a1")
	expect(t, "the revision", c.Revision(), 2)
}

func TestRollbackToKeepsWhatCameBeforeTheMark(t *testing.T) {
	c := newCluster(t, "n")
	kept := c.put(newPod("kept", ""), "n")
	mark := c.tx.Mark()
	c.put(kept, "")
	undone := c.put(newPod("undone", ""), "n")
	c.tx.RollbackTo(mark)
	expect(t, "pods", names(c.Nodes.PodsOn("n")), "kept")
	expect(t, "the very version", kept.Stored(), true)
	expect(t, "the next id", c.put(newPod("next", ""), "n").ID, undone.ID)
}

func TestFactsAreTheNetEffectInAnOrderThatApplies(t *testing.T) {
	c := newCluster(t, "old")               // 1
	c.put(newPod("gone", ""), "old")        // 2
	moved := c.put(newPod("moved", ""), "") // 3
	moved = c.put(moved, "old")
	c.tx.Seal()

	c.tx.DeletePod(c.put(newPod("brief", ""), "old")) // 4
	c.putNode("new")                                  // 5
	c.put(moved, "new")
	c.tx.DeletePod(c.pod("gone"))
	c.tx.DeleteNode(c.Node("old"))
	expect(t, "facts", factsOf(c.commit()), "+1 +2 +3 | -2 +5 +3 -1")
}

func TestChangesThatCancelOutMakeNoEntry(t *testing.T) {
	c := newCluster(t)
	c.tx.DeletePod(c.put(newPod("brief", ""), ""))
	expect(t, "the entry", c.commit(), nil)
}

func TestTheOldestRequestsAreForgottenButNeverTheLast(t *testing.T) {
	c := newCluster(t)
	remembered := func() (ids string) {
		for _, id := range "abcd" {
			if c.Requests.Get(string(id)) != nil {
				ids += string(id)
			}
		}
		return ids
	}
	for _, id := range "abc" {
		c.tx.Remember(&storagev1.Request{RequestId: string(id)}, 2, 100)
	}
	expect(t, "by count", remembered(), "bc")
	c.tx.Remember(&storagev1.Request{RequestId: "d", Response: make([]byte, 200)}, 2, 100)
	expect(t, "by bytes", remembered(), "d")
}

func TestAFrozenCopyDoesNotFollowItsState(t *testing.T) {
	c := newCluster(t, "a1 zone=a", "b1 zone=b")
	c.place("db", 1, onePerZone)
	c.commit()
	frozen := c.Freeze()
	c.put(c.pod("db-0"), "b1")
	c.commit()

	thawed := &cluster{State: frozen.Thaw(), t: t}
	thawed.check()
	expect(t, "in the copy", thawed.feasible(db), "b1")
	expect(t, "intact", frozen.Intact(), true)
}

func TestReplicasShareAFactFromTheSecondLevel(t *testing.T) {
	for level, want := range map[uint32]string{1: "a b c d e f", 2: "a+b+c d e+f"} {
		c := newCluster(t, "n1", "n2")
		c.SetFeatureLevel(level)
		c.commit()
		for i, name := range []string{"a", "b", "c"} {
			c.put(newPod(name, ""), []string{"n1", "n2", ""}[i])
		}
		c.put(newPod("d", "priority: 1"), "n1")
		c.tx.DeletePod(c.put(newPod("gap", "priority: 1"), "n1"))
		c.put(newPod("e", "priority: 1"), "n2")
		c.put(newPod("f", "priority: 1"), "n1")
		c.tx.Seal()
		decided := map[string]PodRecord{}
		for p := range c.Pods.From("", "") {
			decided[p.Name] = p.PodRecord
		}

		entry := c.tx.Rollback()
		var facts []string
		for _, fact := range entry.GetTransactions()[0].GetFacts() {
			facts = append(facts, strings.Join(append([]string{fact.GetPut().GetPod().GetName()}, fact.GetReplicaNames()...), "+"))
		}
		expect(t, "the facts", strings.Join(facts, " "), want)
		expect(t, "the changes", len(must(c.Apply(entry))[0].Changes), len(decided))
		for name, want := range decided {
			got := c.pod(name).PodRecord
			expect(t, "the spec of "+name, got.Spec.Identical(want.Spec), true)
			got.Spec = want.Spec
			expect(t, "the rest of "+name, got == want, true)
		}
	}
}

func TestReplicasNeedAPodAndNodes(t *testing.T) {
	for _, fact := range []string{
		`put: {id: 9, node: {name: n}}, replicaNames: [b], replicaNodes: [n]`,
		`put: {id: 9, pod: {name: a}}, replicaNames: [b]`,
	} {
		entry := parse(&storagev1.Entry{}, `specs: [""], transactions: [{revision: 1, lastId: 10, facts: [{`+fact+`}]}]`)
		if _, err := New().Apply(entry); err == nil || !strings.Contains(err.Error(), "replicas") {
			t.Errorf("%s: got %v", fact, err)
		}
	}
}
