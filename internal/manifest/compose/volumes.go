package compose

import (
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/format"
	"github.com/compose-spec/compose-go/v2/types"

	"github.com/schedd-project/schedd/internal/manifest/document"
)

var (
	// swarmTemplate matches what Swarm itself fills in, as in data-{{.Task.Slot}}.
	swarmTemplate = regexp.MustCompile(`\{\{[^}]*\.(Service|Node|Task)\b`)
	drivePrefix   = regexp.MustCompile(`^(\pL):/`)
)

// What tells whether a volume's data is on one node.
var (
	// unboundType matches the local driver's file systems that are remote, or keep nothing.
	unboundType = regexp.MustCompile(`^(fuse\.)?(nfs4?|cifs|smb3?|smbfs|ceph|glusterfs|lustre|beegfs|gpfs|efs|sshfs|s3fs|rclone|juicefs|davfs|tmpfs|ramfs)$`)
	// nodeDriver matches the drivers that use a node's own disks. Most plugins are
	// there to reach other storage.
	nodeDriver = regexp.MustCompile(`^$|(^|[^a-z])(local|lvm|zfs|btrfs|loopback|bindfs)([^a-z]|$)`)
)

// setSticky keeps the replicas that have data on their nodes there. The pods of a
// global service never change nodes.
func (s *service) setSticky() {
	type named struct {
		item           value
		volume, target string
	}
	var mounts []named
	last := map[string]int{} // by target, since a later file replaces a mount
	for _, item := range s.in.get("volumes").items() {
		mount := s.stack.mount(item)
		if delete(last, mount.Target); mount.Type == types.VolumeTypeCluster {
			item.warnf("the topology of a cluster volume is not translated; add a constraint for the nodes that reach it")
		} else if mount.Type == types.VolumeTypeVolume && mount.Source != "" {
			last[mount.Target], mounts = len(mounts), append(mounts, named{item, mount.Source, mount.Target})
		}
	}
	for i, m := range mounts {
		if at, ok := last[m.target]; ok && at == i && s.isOnNode(m.volume) && s.group.GetEach() == nil && !s.group.GetSticky() {
			m.item.warnf("a named volume makes the group sticky: its pods stay with their data, where Swarm would start them on another node")
			s.group.Sticky = true
		}
	}
}

// isOnNode reports whether a volume may hold data that only one node reaches. An
// external one names no driver, and so it may.
func (s *service) isOnNode(volume string) bool {
	driver := s.declared("volumes", volume, "driver")
	if !driver.present() {
		driver = s.in.get("volume_driver")
	}
	warnOfPlugin(driver, volumeDrivers)
	return nodeDriver.MatchString(strings.ToLower(driver.text())) && !unboundType.MatchString(s.declared("volumes", volume, "driver_opts", "type").text())
}

// mount reads an item of volumes, and says why if it only looks like a named volume.
func (st *stack) mount(item value) types.ServiceVolumeConfig {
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
	case drive != nil && st.declaresVolume(drive[1]):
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
