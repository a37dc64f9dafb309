package workload

import (
	"errors"
	"strconv"
	"testing"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func on(node string, a app, cpu int) *v1.Pod {
	return &v1.Pod{Namespace: ownedNamespace, Spec: a.spec(cpu), Status: &v1.PodStatus{Node: node}}
}

func TestRules(t *testing.T) {
	ofSet := func(size int, node string) *v1.Pod {
		p := on(node, set, 1)
		p.Spec.Labels["size"] = strconv.Itoa(size)
		return p
	}
	for name, test := range map[string]struct {
		pods []*v1.Pod
		want error
	}{
		"a full node":    {[]*v1.Pod{on("shared-0", web, 1), on("shared-0", db, 2), on("", db, 2)}, nil},
		"a full zone":    {[]*v1.Pod{on("shared-0", db, 1), on("shared-1", db, 1), on("shared-2", db, 1)}, nil},
		"a placed set":   {[]*v1.Pod{ofSet(2, "shared-0"), ofSet(2, "shared-2")}, nil},
		"a waiting set":  {[]*v1.Pod{ofSet(2, ""), ofSet(2, "")}, nil},
		"over capacity":  {[]*v1.Pod{on("shared-0", web, 2), on("shared-0", db, 2)}, errInvariant},
		"another pool":   {[]*v1.Pod{on("tight-0", web, 1)}, errInvariant},
		"no such node":   {[]*v1.Pod{on("r0-n0", kept, 0)}, errInvariant},
		"a conflict":     {[]*v1.Pod{on("shared-0", web, 1), on("shared-0", web, 1)}, errInvariant},
		"over the limit": {[]*v1.Pod{on("shared-0", db, 1), on("shared-0", db, 1), on("shared-1", db, 1)}, errInvariant},

		"a set in one zone":    {[]*v1.Pod{ofSet(2, "shared-0"), ofSet(2, "shared-1")}, errInvariant},
		"half a set is stored": {[]*v1.Pod{ofSet(2, "")}, errInvariant},
		"half a set is placed": {[]*v1.Pod{ofSet(2, "shared-0"), ofSet(2, "")}, errInvariant},
	} {
		if err := checkRules(test.pods); !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %v", name, err, test.want)
		}
	}
}
