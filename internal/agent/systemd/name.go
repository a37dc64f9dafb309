package systemd

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/annotation"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const maxName = 255

// extensions are those of the importer, which is too large to link into every supervisor for them.
var extensions = []string{".service", ".socket", ".timer", ".path", ".mount", ".automount", ".device", ".swap", ".target", ".slice"}

// checkName allows only what is safe as a file's name, and as a word in a unit.
func checkName(name string) error {
	isStray := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("-_.:@", r)
	}
	stem := strings.TrimSuffix(name, path.Ext(name))
	prefix, instance, isInstance := strings.Cut(stem, "@")
	switch {
	case name == "":
		return fmt.Errorf("a unit has the name of its pod's group, and this pod has none; apply the unit's file, or remove the annotation %s", annotation.Format)
	case len(name) > maxName || prefix == "" || strings.ContainsFunc(name, isStray) || !slices.Contains(extensions, path.Ext(name)):
		return fmt.Errorf("a unit has the name of its pod's group, and %.80q is not a unit's; name the group like web.service or web@1.service", name)
	case isInstance && instance == "":
		return fmt.Errorf("%s is a template, which cannot run; apply it with --instances", name)
	}
	return nil
}

// templateOf returns the name of an instance's template, and any other name as it is.
func templateOf(name string) string {
	if prefix, _, isInstance := strings.Cut(name, "@"); isInstance {
		return prefix + "@" + path.Ext(name)
	}
	return name
}

// machineOf returns the units that the scheduler puts on the same node as this one.
func machineOf(spec *v1.PodSpec) (names []string) {
	for _, affinity := range spec.GetAffinities() {
		pods, err := selector.Parse(affinity.GetPods())
		if err != nil || len(pods) != 1 || len(pods[0]) != 1 {
			continue
		}
		if term := pods[0][0]; term.Key == selector.Group && term.Op == selector.In && len(term.Values) == 1 {
			names = append(names, term.Values[0])
		}
	}
	return names
}
