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
			if put := fact.GetPut(); put != nil {
				words = append(words, fmt.Sprint("+", put.GetId()))
			} else {
				words = append(words, fmt.Sprint("-", fact.GetRemove().GetId()))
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
