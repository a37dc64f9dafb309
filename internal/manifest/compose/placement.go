package compose

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/schedd-project/schedd/internal/selector"
	"github.com/schedd-project/schedd/internal/suggest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	nodeLabelPrefix   = "node.labels."
	engineLabelPrefix = "engine.labels."
	hostnameKey       = "node.hostname"
	addressKey        = "node.ip"

	// maxRules bounds the constraints of a service, and its classic rules.
	maxRules = 128
)

// nodeFields are what Swarm knows of a node, besides its labels.
var nodeFields = []string{"node.id", hostnameKey, addressKey, "node.role", "node.platform.os", "node.platform.arch"}

// The characters that Swarm allows in a constraint.
var (
	ruleKey         = regexp.MustCompile(`^[A-Za-z_][\w.-]+$`)
	constraintValue = regexp.MustCompile(`^[\w\s:.*()?+\[\]\\^$|/-]+$`)
)

// addConstraints translates Swarm mode's constraints, and reports whether there are any.
func (s *service) addConstraints() bool {
	list := s.in.get("deploy", "placement", "constraints")
	items := list.items()
	if len(items) > maxRules {
		list.errorf("has %d items; the most is %d", len(items), maxRules)
		return true
	}
	s.mark("spec.nodes", list)
	for _, item := range items {
		if text := item.text(); !item.at.node.IsTemplate() {
			s.addConstraint(item, text)
		}
	}
	return len(items) > 0
}

// cutRule splits KEY==VALUE or KEY!=VALUE.
func cutRule(text string) (key, operand string, negated, ok bool) {
	if key, operand, ok = strings.Cut(text, "=="); !ok {
		key, operand, ok = strings.Cut(text, "!=")
		negated = true
	}
	return key, operand, negated, ok
}

func (s *service) addConstraint(item value, text string) {
	key, operand, negated, ok := cutRule(text)
	key, operand = strings.TrimSpace(key), strings.TrimSpace(operand)
	switch {
	case !ok:
		item.errorf("expected KEY == VALUE or KEY != VALUE, found %.80q", text)
	case !ruleKey.MatchString(key):
		item.errorf("Swarm does not allow the key %.80q; use letters, digits and - _ .", key)
	case operand == "":
		item.errorf("%.80q has no value", text)
	case !constraintValue.MatchString(operand):
		item.errorf("Swarm does not allow the value %.80q; write one value, without quotes", operand)
	default:
		s.compare(item, key, operand, negated)
	}
}

func (s *service) compare(item value, key, operand string, negated bool) {
	label, known := labelOf(key)
	if field := strings.ToLower(key); field == hostnameKey {
		label, known = selector.Name, true
	} else if slices.Contains(nodeFields, field) {
		label, known = field, true
	}
	if !known {
		hint := suggest.DidYouMean(key, append(slices.Clone(nodeFields), nodeLabelPrefix+key[strings.LastIndex(key, ".")+1:]))
		if hint == "" {
			hint = "; a label is written " + nodeLabelPrefix + "KEY"
		}
		item.warnf("Swarm has no key %.80q, so no node matches, there or here%s", key, hint)
		s.nodes = nil
		return
	}

	pattern, err := ignoringCase(operand), error(nil)
	if strings.EqualFold(key, addressKey) {
		operand, pattern, err = addressPattern(operand)
	} else if strings.Contains(operand, "*") {
		item.warnf("* is an ordinary character in a constraint, not a wildcard")
	}
	switch {
	case errors.Is(err, errNoAddress):
		item.warnf("%.80q is no address or network, so no node matches, in Swarm or here", operand)
		s.nodes = nil
		return
	case err != nil:
		item.errorf("%v", err)
		return
	}
	if term, ok := newTerm(item, label, operand, pattern, negated); ok {
		s.reliesOn(label)
		s.nodes = selector.And(s.nodes, selector.Selector{{term}})
	}
}

// labelOf returns the node label that node.labels.K or engine.labels.K reads.
// Swarm keeps the two sets apart, so the second keeps its prefix.
func labelOf(key string) (string, bool) {
	for prefix, kept := range map[string]string{nodeLabelPrefix: "", engineLabelPrefix: engineLabelPrefix} {
		if len(key) > len(prefix) && strings.EqualFold(key[:len(prefix)], prefix) {
			return kept + key[len(prefix):], true
		}
	}
	return "", false
}

func (s *service) reliesOn(label string) {
	if label != selector.Name {
		s.nodeLabels = append(s.nodeLabels, label)
	}
}

// newTerm tests a key against the pattern if there is one, or else against text.
func newTerm(from value, key, text, pattern string, negated bool) (selector.Term, bool) {
	op, opposite := selector.In, selector.NotIn
	if pattern != "" {
		op, opposite, text = selector.Like, selector.NotLike, pattern
	}
	if negated {
		op = opposite
	}
	term, err := selector.NewTerm(key, op, text)
	if err != nil {
		from.errorf("%v", err)
	}
	return term, err == nil
}

// ignoringCase returns the pattern for text in any case, or "" if it has no letters.
func ignoringCase(text string) string {
	if strings.ToLower(text) == strings.ToUpper(text) {
		return ""
	}
	return "/(?i)^" + regexp.QuoteMeta(text) + "$/"
}

var errNoAddress = errors.New("no address")

// addressPattern returns an address in its usual form, or the pattern for the
// addresses of a network.
func addressPattern(text string) (address, pattern string, err error) {
	if one, err := netip.ParseAddr(text); err == nil {
		address = one.Unmap().String()
		return address, ignoringCase(address), nil
	}
	network, err := netip.ParsePrefix(text)
	if err != nil {
		return text, "", errNoAddress
	}
	if !network.Addr().Is4() {
		return text, "", fmt.Errorf("an IPv6 network is not supported; label its nodes, and test %sKEY", nodeLabelPrefix)
	}
	var octets []string
	for i, first := range network.Masked().Addr().As4() {
		free := min(max(8*(i+1)-network.Bits(), 0), 8)
		var values []string
		for n := range 1 << free {
			values = append(values, strconv.Itoa(int(first)+n))
		}
		switch free {
		case 0:
			octets = append(octets, values[0])
		case 8:
			octets = append(octets, `\d+`)
		default:
			octets = append(octets, "("+strings.Join(values, "|")+")")
		}
	}
	return text, "/^" + strings.Join(octets, `\.`) + "$/", nil
}

// addSpreads translates preferences and max_replicas_per_node, which mean nothing
// with one pod on each node.
func (s *service) addSpreads() {
	if s.group.GetEach() != nil {
		return
	}
	if most := s.in.get("deploy", "placement", "max_replicas_per_node"); most.present() && most.count() > 0 {
		s.spec.Limits = []*v1.Limit{{Max: new(most.count())}}
	}
	preferences := s.in.get("deploy", "placement", "preferences")
	s.mark("spec.spreads", preferences)
	var per []string
	for _, item := range preferences.items() {
		descriptor := item.get("spread")
		label, ok := labelOf(descriptor.text())
		switch err := selector.CheckKey(label); {
		case !ok:
			descriptor.warnf("ignored, as Swarm ignores it: only %sKEY and %sKEY can be spread over", nodeLabelPrefix, engineLabelPrefix)
		case err != nil:
			descriptor.errorf("%v", err)
		case len(per) == maxRules:
			preferences.errorf("has more than %d items", maxRules)
			return
		case !slices.Contains(per, label):
			// Each preference evens pods out within the domains of those before it.
			per = append(per, label)
			s.reliesOn(label)
			s.spec.Spreads = append(s.spec.Spreads, &v1.Spread{Per: slices.Clone(per), Soft: true, AllowUnlabeled: true, UnlabeledAsEmpty: true})
		}
	}
	// Swarm ends with the node that has the fewest. Saying so also keeps out the
	// profile's default spreads over zones, which Swarm does not have.
	s.spec.Spreads = append(s.spec.Spreads, &v1.Spread{Soft: true})
}
