package compose

import (
	"encoding/json"
	"regexp"
	"strings"

	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// softWeight is the weight of every soft rule, since classic Swarm ranks none
// above another.
const softWeight = 10

// classicLabels hold JSON arrays of rules, and give the sort of each.
var classicLabels = map[string]string{
	"com.docker.swarm.constraints": "constraint",
	"com.docker.swarm.affinities":  "affinity",
	"com.docker.swarm.whitelists":  "whitelist",
}

// A classicRule is an entry such as affinity:container!=~db*.
type classicRule struct {
	from          value
	sort          string // constraint, affinity or whitelist
	text          string // after the colon
	key, operand  string
	negated, soft bool
}

// addClassicRules translates classic Swarm's rules, and reports whether there are any.
func (s *service) addClassicRules() bool {
	rules, soft := s.rules, 0
	if len(rules) > maxRules {
		rules[maxRules].from.errorf("a service can have at most %d constraints and affinities", maxRules)
		return true
	}
	for _, r := range rules {
		switch r.from.warnOfUnset(); {
		case r.sort == "whitelist":
			r.from.warnf("whitelist is not translated; use constraint:node")
		case !r.parse():
		case r.sort == "constraint":
			s.addClassicConstraint(r)
		default:
			s.addClassicAffinity(r)
		}
		if r.soft {
			if soft++; soft == 2 {
				r.from.warnf("each soft rule counts by itself, where classic Swarm drops them all if one cannot hold")
			}
		}
	}
	return len(rules) > 0
}

func (s *service) classicRules() (rules []classicRule) {
	fromEnvironment := func(from value, line string) {
		if sort, text, _ := strings.Cut(line, ":"); isRule(line) {
			rules = append(rules, classicRule{from: from, sort: sort, text: text})
		}
	}
	for _, name := range s.in.get("env_file").oneOrMore() {
		for _, line := range s.stack.rulesIn(name) {
			fromEnvironment(name, line)
		}
	}
	for _, e := range s.in.get("environment").entries() {
		fromEnvironment(e.value, e.whole)
	}
	for _, e := range s.in.get("labels").entries() {
		key, array, _ := strings.Cut(e.whole, "=")
		var texts []string
		if classicLabels[key] != "" && json.Unmarshal([]byte(array), &texts) != nil {
			e.errorf(`%s must be a JSON array of rules, such as ["disk==ssd"]`, key)
		}
		for _, text := range texts {
			rules = append(rules, classicRule{from: e.value, sort: classicLabels[key], text: text})
		}
	}
	return rules
}

// isRule reports whether an entry of the environment is meant for classic Swarm.
var isRule = regexp.MustCompile(`^(constraint|affinity|whitelist):`).MatchString

// rulesIn returns the rules in an item of env_file. The file is often only on the
// machines that start the work, so its absence stops nothing.
func (st *stack) rulesIn(item value) (rules []string) {
	name := item
	if item.isMap() {
		name = item.get("path")
	}
	if known, ok := st.envRules[name.localPath()]; ok {
		return known
	}
	data, err := readNamed(name)
	if err != nil {
		if !strings.EqualFold(item.at.node.TextOf("required"), "false") {
			item.notef("%.200q is not searched for constraint: and affinity: entries: %v", name.text(), err)
		}
		return nil
	}
	// What is in it is the container's business, even if it is not UTF-8.
	if text, ok := document.Text(new(document.Report).File(""), data); ok {
		data = text
	}
	for line := range strings.Lines(string(data)) {
		if line = strings.TrimSpace(line); isRule(line) {
			rules = append(rules, line)
		}
	}
	st.envRules[name.localPath()] = rules
	return rules
}

func (r *classicRule) parse() (ok bool) {
	r.key, r.operand, r.negated, ok = cutRule(r.text)
	r.operand, r.soft = strings.CutPrefix(r.operand, "~")
	switch {
	case strings.Contains(r.text, "{{"):
		r.from.at.scope.Mismatch(&document.Node{Kind: document.Scalar, Text: r.text, Line: r.from.at.line}, r.from.path, "a rule")
	case !ok || !ruleKey.MatchString(r.key) || r.operand != strings.TrimSpace(r.operand):
		r.from.errorf("expected %[1]s:KEY==VALUE or %[1]s:KEY!=VALUE, with no spaces, found %.80[2]q", r.sort, r.text)
	case r.operand == "":
		r.from.errorf("%.80q has no value", r.text)
	default:
		return true
	}
	return false
}

func (r classicRule) isRegexp() bool {
	return len(r.operand) > 1 && strings.HasPrefix(r.operand, "/") && strings.HasSuffix(r.operand, "/")
}

// globbable is what means the same in a glob as in classic Swarm's patterns.
var globbable = regexp.MustCompile(`^[\w*][\w*:/ -]*$`)

// pattern returns the operand as a selector's pattern, or "" if it is plain text.
// Classic Swarm makes a regular expression of it, and escapes nothing.
func (r classicRule) pattern() string {
	switch {
	case r.isRegexp():
		return r.operand
	case !globbable.MatchString(r.operand):
		return "/^" + strings.ReplaceAll(r.operand, "*", ".*") + "$/"
	case strings.Contains(r.operand, "*"):
		return r.operand
	default:
		return ""
	}
}

// test returns the selector for a label that matches the operand, or does not.
// Classic Swarm takes an absent label for an empty one.
func (r classicRule) test(key string, negated bool) (selector.Selector, bool) {
	term, ok := newTerm(r.from, key, r.operand, r.pattern(), negated)
	switch {
	case !ok:
		return nil, false
	case key == selector.Name || term.MatchesValue("") == negated:
		return selector.Selector{{term}}, true
	case negated:
		return selector.Selector{{term, {Key: key, Op: selector.Exists}}}, true
	case strings.Trim(r.operand, "*") == "":
		return selector.Everything(), true
	default:
		return selector.Selector{{term}, {{Key: key, Op: selector.NotExists}}}, true
	}
}

// maxAlternatives is as many as a selector may have. Each pattern that matches an
// absent label doubles them.
const maxAlternatives = 256

func (s *service) addClassicConstraint(r classicRule) {
	key := r.key
	if key == "node" {
		key = selector.Name
	}
	nodes, ok := r.test(key, r.negated)
	switch s.reliesOn(key); {
	case !ok:
	case r.soft:
		s.mark(document.Path("spec.preferences").Index(len(s.spec.GetPreferences())), r.from)
		s.spec.Preferences = append(s.spec.Preferences, &v1.Preference{Nodes: nodes.String(), Weight: softWeight})
	case len(s.nodes)*len(nodes) > maxAlternatives:
		r.from.errorf("too many constraints match an absent label; make some patterns need a character")
	default:
		s.mark("spec.nodes", r.from)
		s.nodes = selector.And(s.nodes, nodes)
	}
}
