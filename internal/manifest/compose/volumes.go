package compose

import (
	"regexp"
	"slices"

	"github.com/compose-spec/compose-go/v2/format"
	"github.com/compose-spec/compose-go/v2/types"

	"github.com/schedd-project/schedd/internal/manifest/document"
)

var (
	// swarmTemplate matches what Swarm itself fills in, as in data-{{.Task.Slot}}.
	swarmTemplate = regexp.MustCompile(`\{\{[^}]*\.(Service|Node|Task)\b`)
	drivePrefix   = regexp.MustCompile(`^(\pL):/`)
)

// hasNamedVolume reports whether the service keeps data on its node.
func (s *service) hasNamedVolume() bool {
	var targets []string
	named := map[string]value{} // by target, since a later file replaces a mount
	for _, item := range s.in.get("volumes").items() {
		mount := s.mount(item)
		targets = append(targets, mount.Target)
		if delete(named, mount.Target); mount.Type == types.VolumeTypeCluster {
			item.warnf("the topology of a cluster volume is not translated; add a constraint for the nodes that reach it")
		} else if mount.Type == types.VolumeTypeVolume && mount.Source != "" {
			named[mount.Target] = item
		}
	}
	for _, target := range targets {
		if item, ok := named[target]; ok {
			if s.group.GetEach() == nil {
				item.warnf("a named volume makes the group sticky: its pods stay with their data, where Swarm would start them on another node")
			}
			return true
		}
	}
	return false
}

// mount reads an item of volumes, and says why if it only looks like a named volume.
func (s *service) mount(item value) types.ServiceVolumeConfig {
	n := item.at.node
	if item.isMap() {
		mount := types.ServiceVolumeConfig{Type: n.TextOf("type"), Source: n.TextOf("source"), Target: n.TextOf("target")}
		if mount.Type == types.VolumeTypeVolume && mount.Source == "" {
			item.get("source").warnOfUnset()
		}
		return mount
	}
	mount, err := format.ParseVolume(n.Text)
	source := &document.Node{Kind: document.Scalar, Text: mount.Source, Line: n.Line}
	switch drive := drivePrefix.FindStringSubmatch(n.Text); {
	case err != nil:
		item.warnOfUnset()
		item.warnf("is not taken for a named volume: %.200s", err)
	case drive != nil && s.stack.declaresVolume(drive[1]):
		item.warnf("Docker reads %[1]s: as a Windows drive, so the volume %[1]q is not mounted and does not make the group sticky; give it a longer name", drive[1])
	case mount.Type == types.VolumeTypeVolume && source.IsTemplate() && !swarmTemplate.MatchString(mount.Source):
		// Rendered, it may as well be a path.
		item.at.scope.Mismatch(source, item.path, "a volume")
	}
	return mount
}

func (st *stack) declaresVolume(name string) bool {
	return slices.ContainsFunc(st.files, func(f *file) bool {
		_, ok := f.root.Get("volumes").Field(name)
		return ok
	})
}
