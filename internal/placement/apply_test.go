package placement

import (
	"strings"
	"testing"

	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
)

func TestLoadRefusesTwoPodsOfOneName(t *testing.T) {
	s := New()
	load := func(id uint64, namespace string) error {
		return s.Load(&storagev1.Record{Id: id, Object: &storagev1.Record_Pod{Pod: &storagev1.Pod{Namespace: namespace, Name: "p"}}})
	}
	for i, namespace := range []string{"a", "b"} {
		if err := load(uint64(i+1), namespace); err != nil || s.Pod(namespace, "p") == nil {
			t.Fatalf("the pod of namespace %s is not there: %v", namespace, err)
		}
	}
	if err := load(3, "a"); err == nil || !strings.Contains(err.Error(), `named "p" too`) {
		t.Errorf("got %v, want an error about the name", err)
	}
}

func TestApplyRefusesFactsThatDoNotFit(t *testing.T) {
	for fact, want := range map[string]string{
		`put: {id: 9, pod: {name: q, node: nowhere}}`:                  `unknown node "nowhere"`,
		`put: {id: 9, pod: {name: q, group: none}}`:                    `unknown group "none"`,
		`put: {id: 9, pod: {name: q, specIndex: 1}}`:                   "no spec 1",
		`put: {id: 9, node: {name: n}}`:                                "record 1 has its name",
		`put: {id: 2, node: {name: m}}`:                                "record 2 is not there to change",
		`put: {id: 9}`:                                                 "does not know",
		`remove: {kind: KIND_NODE, id: 1, name: n}`:                    "not there to remove", // while it has a pod
		`remove: {kind: KIND_POD, id: 9, namespace: default, name: p}`: "not there to remove",
	} {
		c := newCluster(t, "n")
		c.put(newPod("p", ""), "n")
		c.commit()
		_, err := c.Apply(parse(&storagev1.Entry{}, `specs: [""], transactions: [{revision: 2, lastId: 9, facts: [{`+fact+`}]}]`))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", fact, err, want)
		}
	}
}
