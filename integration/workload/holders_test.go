package workload

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestWorkThatARestoreForgotIsLeftOutOfTheRulesAlone(t *testing.T) {
	w, rng := New(t, Options{}), rand.New(rand.NewPCG(1, 1))
	h := &holder{w: w, node: "shared-0", work: map[string]*work{}, forgotten: map[string]bool{}}
	w.rememberedFrom.Store(10)
	// Any two of these pods conflict.
	see := func(name, version string) *work {
		p := on(h.node, web, 1)
		p.Name, p.Spec.Annotations = name, map[string]string{"version": version}
		w.watchers[0].mirror.held = map[string]*v1.Pod{name: p}
		h.look()
		return h.work[taskKey(name, "", 0)]
	}

	forgotten := see("forgotten", "1")
	see("remembered", "1")
	if err := errors.Join(h.obey(forgotten, v1.Answer_ACTION_GO, 9, rng), h.obey(see("remembered", "2"), v1.Answer_ACTION_GO, 10, rng)); err != nil {
		t.Fatal(err)
	}
	if running := slices.Sorted(slices.Values((&roller{w: w, app: web}).runningVersions())); !slices.Equal(running, []string{"1", "2"}) {
		t.Errorf("the holders run %v", running)
	}
	if see("forgotten", "1").superseded || !see("forgotten", "3").superseded {
		t.Error("work is to stop just when its generation has another spec")
	}
	if err := h.obey(see("third", "1"), v1.Answer_ACTION_GO, 10, rng); !errors.Is(err, errInvariant) {
		t.Errorf("a conflict with remembered work gives %v", err)
	}
}
