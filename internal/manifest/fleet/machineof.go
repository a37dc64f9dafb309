package fleet

import (
	"path"
	"slices"

	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func (t *translation) addAffinities() {
	for _, it := range t.items(machineOf) {
		if t.checkTarget(it) {
			t.follow(name(it.text), it)
		}
	}
}

func (t *translation) follow(target name, because item) {
	if slices.Contains(t.targets, target) {
		return
	}
	if term, ok := t.term(because, selector.Group, selector.In, string(target)); ok {
		t.targets = append(t.targets, target)
		t.origin.Mark(document.Path("spec.affinities").Index(len(t.spec.Affinities)), because.line)
		t.spec.Affinities = append(t.spec.Affinities, &v1.Affinity{Pods: selector.Alternative{term}.String()})
	}
}

// checkTarget refuses a MachineOf that could never be met.
func (t *translation) checkTarget(it item) bool {
	switch target := name(it.text); {
	case !target.valid() || target.isTemplate():
		t.Errorf(it.line, "%s: expected the whole name of one unit, such as db.service or db@%%i.service, found %.80q", it.key, it.text)
		return false
	case target == t.name:
		t.Errorf(it.line, "%s: the unit would wait for itself; name another", it.key)
		return false
	}
	for _, glob := range slices.Concat(t.items(conflicts), t.items(replaces)) {
		if matches, _ := path.Match(glob.text, it.text); matches {
			t.Errorf(it.line, "%s: %.80q is ruled out by %s on line %d; change one of them", it.key, it.text, glob.key, glob.line)
			return false
		}
	}
	return true
}

// warnOfRings warns, once for each ring, of units that wait for each other.
func warnOfRings(all []*translation) {
	byName := map[name]*translation{}
	for _, t := range all {
		byName[t.name] = t
	}
	entered, left := map[name]bool{}, map[name]bool{}
	var visit func(t *translation)
	visit = func(t *translation) {
		if t == nil || entered[t.name] {
			return
		}
		entered[t.name] = true
		for _, target := range t.targets {
			if first := t.options[machineOf][0]; entered[target] && !left[target] {
				t.Warnf(first.line, "%s: %s waits for %s in turn, so neither will be placed, as in fleet; remove the option from one", first.key, target, t.name)
			}
			visit(byName[target])
		}
		left[t.name] = true
	}
	for _, t := range all {
		visit(t)
	}
}
