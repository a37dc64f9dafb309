package compose

import (
	"errors"
	"fmt"
	"strings"

	"github.com/compose-spec/compose-go/v2/format"
	"github.com/compose-spec/compose-go/v2/override"
	"go.yaml.in/yaml/v3"

	"github.com/schedd-project/schedd/internal/manifest/document"
)

// maxDefinitionBytes bounds the definitions of a stack. Each repeats what it
// extends, so they can be far larger than their files.
const maxDefinitionBytes = 16 << 20

// annotate gives the pods the service's definition, and returns its size.
func (s *service) annotate() int {
	text, err := s.definition()
	if err != nil {
		s.in.warnf("the definition is left out of the annotations: %v", err)
		return 0
	}
	s.origin.Annotate(s.spec, s.in.at.line, "compose", text)
	return len(text)
}

// definition returns a Compose file that starts one container of the service.
//
// Everyone who may read the cluster sees it, so variables stay as written: their
// values are often secrets. Only the image is substituted, so that a new tag is a
// new spec. The number of replicas is left out, so that scaling is not one.
func (s *service) definition() (text string, err error) {
	defer func() {
		// compose-go asserts types, and the schema has not seen the unsubstituted values.
		if recover() != nil {
			err = errors.New("its files give a field values that cannot be merged")
		}
	}()
	merged, err := mergeAsWritten(s.layers)
	if err != nil {
		return "", err
	}
	delete(merged, "scale")
	delete(merged, "profiles")
	if merged["platform"] == nil {
		delete(merged, "platform")
	}
	deploy, _ := merged["deploy"].(map[string]any)
	if delete(deploy, "replicas"); len(deploy) == 0 {
		delete(merged, "deploy")
	}
	if image := s.in.get("image"); image.present() && len(image.at.file.unset[image.at.node]) == 0 {
		merged["image"] = strings.ReplaceAll(image.text(), "$", "$$")
	}
	whole := map[string]any{"services": map[string]any{s.group.GetName(): merged}}
	for _, section := range []string{"networks", "volumes", "secrets", "configs"} {
		if err := s.declare(whole, section); err != nil {
			return "", err
		}
	}
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(whole), encoder.Close()); err != nil {
		return "", err
	}
	return out.String(), nil
}

// mergeAsWritten returns a service's layers as one, with their variables as written.
//
// A value cannot do this. It knows the lines and the few fields that placement
// reads, but not how Compose merges the rest: it would repeat a mount or a
// variable that a later file replaces.
func mergeAsWritten(layers []layer) (merged map[string]any, err error) {
	merged = map[string]any{}
	for _, l := range layers {
		dropTagged(merged, l.written)
		delete(merged, "extends") // its two forms do not merge
		if merged, err = override.ExtendService(merged, plain(l.written).(map[string]any)); err != nil {
			return nil, err
		}
	}
	delete(merged, "extends")
	for key, list := range merged {
		if len(layers) > 1 && key != "environment" {
			// This replaces the list in one. It fails on a mount whose variables hide
			// its target, and then both mounts stay.
			one := map[string]any{key: list}
			if _, err := override.EnforceUnicity(map[string]any{"services": map[string]any{"s": one}}); err == nil {
				merged[key] = one[key]
			}
		}
	}
	return merged, nil
}

// dropTagged removes from base what n resets or overrides.
func dropTagged(base map[string]any, n *document.Node) {
	for _, f := range n.Fields {
		if f.Value.Tag != "" {
			delete(base, f.Key)
		} else if inner, ok := base[f.Key].(map[string]any); ok {
			dropTagged(inner, f.Value)
		}
	}
}

// declare adds the entries of a top-level section that the service refers to.
func (s *service) declare(whole map[string]any, section string) error {
	declared := map[string]any{}
	for name := range s.references(section) {
		for _, d := range s.declarations(section, name) {
			entry := &document.Node{Kind: document.Map, Fields: []document.Field{d.Field}}
			dropTagged(declared, entry)
			all, err := override.Merge(map[string]any{section: declared}, map[string]any{section: plain(entry)})
			if err != nil {
				return fmt.Errorf("%s: %w", d.file.scope.Position(d.Line), err)
			}
			declared = all[section].(map[string]any)
		}
	}
	if len(declared) > 0 {
		whole[section] = declared
	}
	return nil
}

func (s *service) references(section string) map[string]bool {
	names := map[string]bool{}
	if section == "networks" && !s.in.get(section).present() {
		names["default"] = true
	}
	for _, from := range s.in.get(section).sources {
		for _, f := range from.node.Fields {
			names[f.Key] = true
		}
		for _, item := range from.node.Items {
			name := item.Text
			if item.Kind == document.Map {
				name = item.TextOf("source")
			} else if volume, err := format.ParseVolume(name); section == "volumes" && err == nil {
				name = volume.Source
			}
			names[name] = true
		}
	}
	return names
}
