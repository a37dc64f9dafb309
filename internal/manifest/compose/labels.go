package compose

import (
	"strings"

	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/validate"
)

// The labels that let one service's affinity: find another's containers.
const (
	containerLabel = "compose.schedd/container"
	imageLabel     = "compose.schedd/image"
)

// maxGroupLabels is as many as a group can have.
const maxGroupLabels = 1024

// labelsRead returns the keys that the services' affinity: entries may compare. No other
// rule of a stack reads a container's labels.
func labelsRead(services []*service) map[string]bool {
	keys := map[string]bool{}
	for _, s := range services {
		for _, r := range s.rules {
			if key, _, _, ok := cutRule(r.text); ok && r.sort == "affinity" && key != "container" && key != "image" {
				keys[key] = true
			}
		}
	}
	return keys
}

// addLabels gives the pods their containers' labels. Every reader of the cluster sees
// them and any variable may hold a secret, so one is substituted only for a rule to read.
func (s *service) addLabels(read map[string]bool) {
	var left []entry
	for _, e := range s.in.get("labels").entries() {
		switch key, text, _ := strings.Cut(e.whole, "="); {
		case classicLabels[key] != "":
		case e.hasVariable() && !read[key]:
			left = append(left, e)
		default:
			if e.at.node.IsTemplate() {
				e.warnf("%.80q: %s", key, document.KeptTemplate)
			}
			s.label(e.value, key, text)
		}
	}
	if len(left) > 0 {
		left[0].warnf("those with a variable, which may hold a secret, are only in the definition: %d, such as %.80q; to select by one, write its value out",
			len(left), left[0].key())
	}
	if image := s.in.get("image"); image.text() != "" {
		name, _, _ := strings.Cut(image.text(), "@") // affinity:image names a tag, not a digest
		if !strings.Contains(name[strings.LastIndex(name, "/")+1:], ":") {
			name += ":latest"
		}
		s.label(image, imageLabel, name)
	}
	if name := s.in.get("container_name"); name.text() != "" {
		s.label(name, containerLabel, name.text())
	} else if project := s.group.GetNamespace(); project != "" {
		s.label(s.in, containerLabel, project+"_"+s.group.GetName()+"_1")
	}
}

// label sets a label if schedd can hold it. Docker's have no limits, and the long
// ones, such as a proxy's routes, are not there to be selected by.
func (s *service) label(from value, key, text string) {
	trimmed := strings.TrimSpace(text)
	if !isLabel(key, trimmed) {
		from.warnf("rules cannot see the label %.80q, whose key or value is too long or has a character that schedd does not allow", key)
		return
	}
	if from.warnOfUnset(); trimmed != text {
		from.notef("rules see the label %.80q without the white space around its value", key)
	}
	s.spec.Labels[key] = trimmed
}

// addServiceLabels gives the group its deploy.labels. No rule reads them, so none is
// worth the risk of storing what a variable holds.
func (s *service) addServiceLabels() {
	var left []entry
	s.group.Labels = map[string]string{}
	for _, e := range s.in.get("deploy", "labels").entries() {
		key, text, _ := strings.Cut(e.whole, "=")
		if text = strings.TrimSpace(text); !e.hasVariable() && isLabel(key, text) && len(s.group.Labels) < maxGroupLabels {
			s.group.Labels[key] = text
		} else {
			left = append(left, e)
		}
	}
	if len(left) > 0 {
		left[0].notef("those with a variable, or that schedd cannot hold, are only in the definition: %d, such as %.80q", len(left), left[0].key())
	}
}

func isLabel(key, text string) bool {
	var report validate.Report
	validate.Labels(report.Field("labels"), map[string]string{key: text})
	return report.Faults() == 0
}
