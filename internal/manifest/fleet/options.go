package fleet

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/suggest"
)

const (
	fleetSection = "X-Fleet"
	// maxItems bounds the values of an option, which are compared with each other.
	maxItems = 1000
)

// An option is a key of [X-Fleet], by its present name.
type option string

const (
	machineID       option = "MachineID"
	machineOf       option = "MachineOf"
	machineMetadata option = "MachineMetadata"
	conflicts       option = "Conflicts"
	global          option = "Global"
	replaces        option = "Replaces"
)

// spellings has the keys of each option, in the order in which fleet looks for them.
var spellings = map[option][]string{
	machineID:       {"MachineID", "X-ConditionMachineID", "X-ConditionMachineBootID"},
	machineOf:       {"MachineOf", "X-ConditionMachineOf"},
	machineMetadata: {"MachineMetadata", "X-ConditionMachineMetadata"},
	conflicts:       {"Conflicts", "X-Conflicts"},
	global:          {"Global"},
	replaces:        {"Replaces"},
}

// exclusive lists the pairs of options that fleet refuses in one unit.
var exclusive = [][2]option{
	{machineID, machineOf}, {machineID, conflicts}, {machineID, global}, {machineID, replaces},
	{global, machineOf}, {global, replaces}, {conflicts, replaces},
}

// An item is one value of an option.
type item struct {
	key, text string
	line      int
}

// options holds the items of a unit, with their specifiers still in them. It has
// global only if that is true.
type options map[option][]item

var (
	trailingComment = regexp.MustCompile(`\s[#;]`)
	unexpanded      = regexp.MustCompile(`%[^nNpi]|\$\{\w+\}|\$\w+`)
)

func readOptions(s document.Scope, assignments []assignment) options {
	o := options{}
	for _, a := range assignments {
		switch opt, known := optionOf(a.key); {
		case a.section != fleetSection:
			// Under [Unit], Conflicts is systemd's own.
			if known && (a.key != string(conflicts) || a.section != "Unit") {
				s.Warnf(a.line, "%s is ignored under [%.80s], as in fleet; it belongs under [%s]", a.key, a.section, fleetSection)
			}
		case !known:
			reportUnknown(s, a)
		case placeholder.MatchString(a.value):
			reportPlaceholder(s, a.line, a.value)
		case trailingComment.MatchString(a.value):
			s.Errorf(a.line, "%s: a comment after a value would be read as part of it; put it on a line of its own", a.key)
		case a.value == "":
			s.Warnf(a.line, "%s has no value, and is ignored", a.key)
		default:
			o.add(s, opt, a)
		}
	}
	for opt, items := range o {
		if len(items) > maxItems {
			s.Errorf(items[maxItems].line, "%s can have at most %d values", opt, maxItems)
			delete(o, opt)
		}
	}
	o.settleMachineID(s)
	o.settleGlobal(s)
	for _, pair := range exclusive {
		if a, b := o[pair[0]], o[pair[1]]; len(a) > 0 && len(b) > 0 {
			s.Errorf(b[0].line, "%s cannot be combined with %s on line %d, in fleet or here; remove one of them", b[0].key, a[0].key, a[0].line)
		}
	}
	return o
}

func optionOf(key string) (option, bool) {
	for opt, keys := range spellings {
		if slices.Contains(keys, key) {
			return opt, true
		}
	}
	return "", false
}

func reportUnknown(s document.Scope, a assignment) {
	keys := slices.Concat(slices.Collect(maps.Values(spellings))...)
	slices.Sort(keys)
	hint := suggest.DidYouMean(a.key, keys)
	if hint == "" {
		hint = "; the options are Conflicts, Global, MachineID, MachineMetadata, MachineOf and Replaces"
	}
	s.Errorf(a.line, "unknown option %.80q under [%s]%s", a.key, fleetSection, hint)
}

func (o options) add(s document.Scope, opt option, a assignment) {
	if found := unexpanded.FindString(a.value); found != "" {
		s.Warnf(a.line, "%s: %.80q stays as written; fleet replaces only %%n, %%N, %%p and %%i", a.key, found)
	}
	texts := splitQuoted(a.value)
	if opt == conflicts {
		texts = strings.Fields(strings.Join(texts, " "))
	}
	for _, text := range texts {
		o[opt] = append(o[opt], item{a.key, text, a.line})
	}
}

// settleMachineID keeps the one value that fleet would use.
func (o options) settleMachineID(s document.Scope) {
	ids := o[machineID]
	if len(ids) < 2 {
		return
	}
	rank := func(it item) int { return slices.Index(spellings[machineID], it.key) }
	slices.SortStableFunc(ids, func(a, b item) int { return rank(a) - rank(b) })
	for _, it := range ids[1:] {
		s.Warnf(it.line, "%s: %.80q is ignored, as in fleet: a unit has one machine, and line %d names it", it.key, it.text, ids[0].line)
	}
	o[machineID] = ids[:1]
}

// settleGlobal keeps the last value, if that is true.
func (o options) settleGlobal(s document.Scope) {
	if len(o[global]) == 0 {
		return
	}
	last := o[global][len(o[global])-1]
	delete(o, global)
	switch strings.ToLower(last.text) {
	case "true", "yes", "1", "on", "t":
		o[global] = []item{last}
	case "false", "no", "0", "off", "f":
	default:
		s.Warnf(last.line, "Global: %.80q is read as false, as in fleet; write true or false", last.text)
	}
}
