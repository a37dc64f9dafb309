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
	if len(t.targets) > 1 || len(t.targets) == 1 && (t.spec.Nodes != "" || len(t.spec.Conflicts) > 0) {
		first := t.options[machineOf][0]
		t.Warnf(first.line, "%s: if the unit's other options keep it from following, it stays where it is and audit lists it; fleet would stop it", first.key)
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

// linkChains gives each unit an affinity to the head of its chain of MachineOf.
// When the head moves, the middle of a chain could otherwise not follow: enforce
// makes no such move if it undoes another pod's affinity that still holds.
// It also warns, once for each ring, of units that wait for each other.
func linkChains(all []*translation) {
	byName := map[name]*translation{}
	for _, t := range all {
		byName[t.name] = t
	}
	entered, heads := map[name]bool{}, map[name][]name{}
	var headsOf func(n name) []name
	headsOf = func(n name) []name {
		t := byName[n]
		if t == nil || len(t.targets) == 0 {
			return []name{n}
		}
		if entered[n] {
			return heads[n]
		}
		entered[n] = true
		first := t.options[machineOf][0]
		var found []name
		for _, target := range t.targets {
			if _, left := heads[target]; entered[target] && !left {
				t.Warnf(first.line, "%s: %s waits for %s in turn, so neither will be placed, as in fleet; remove the option from one", first.key, target, n)
			}
			found = append(found, headsOf(target)...)
		}
		slices.Sort(found)
		heads[n] = slices.Compact(found)
		for _, head := range heads[n] {
			t.follow(head, first)
		}
		return heads[n]
	}
	for _, t := range all {
		headsOf(t.name)
	}
}
