package kubernetes

import (
	"cmp"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/selector"
)

// storage holds the objects that say where a claim's volume can be used.
type storage struct {
	claims       map[objectID]*knownClaim
	volumes      map[string]*volume
	reserved     map[objectID]*volume // by the claim that they name
	named        map[string]bool      // the volumes that a claim names
	ofClass      map[string][]*volume
	classes      map[string]*storageClass
	defaultClass *storageClass
	offered      map[demand]*offer
}

type objectID struct{ namespace, name string }

func newStorage() storage {
	return storage{
		claims: map[objectID]*knownClaim{}, volumes: map[string]*volume{}, reserved: map[objectID]*volume{},
		named: map[string]bool{}, ofClass: map[string][]*volume{}, classes: map[string]*storageClass{}, offered: map[demand]*offer{},
	}
}

// The annotation that came before storageClassName, and still overrides it.
const classAnnotation = "volume.beta.kubernetes.io/storage-class"

type claim = manifest[claimSpec, ignored]

type claimSpec struct {
	source
	VolumeName  string        `k8s:"volumeName"`
	Class       *string       `k8s:"storageClassName"`
	AccessModes []string      `k8s:"accessModes"`
	VolumeMode  string        `k8s:"volumeMode"`
	Selector    labelSelector `k8s:"selector"`
	Resources   resources     `k8s:"resources"`
}

func (claimSpec) unread() []string {
	return []string{"dataSource", "dataSourceRef", "volumeAttributesClassName"}
}

// A knownClaim is a claim, or the template of some. Most have a volume, and need not be read again.
type knownClaim struct {
	volumeName, selectedNode string
	read                     func() *claim
	offer                    *offer // once that is known
}

func keepClaim(in *claim) *knownClaim {
	return &knownClaim{
		volumeName: in.Spec.VolumeName, selectedNode: in.Metadata.Annotations.TextOf("volume.kubernetes.io/selected-node"),
		read: later[claim](in.source),
	}
}

func (im *Importer) claim(o object) {
	in := decode[claim](o.Scope, o.root, "")
	im.storage.claims[objectID{im.namespaceOf(in.Metadata), in.Metadata.requireName(o.origin())}] = keepClaim(in)
	im.storage.named[in.Spec.VolumeName] = true
}

type volumeSpec struct {
	source
	NodeAffinity volumeAffinity `k8s:"nodeAffinity"`
	ClaimRef     *document.Node `k8s:"claimRef"`
	Class        string         `k8s:"storageClassName"`
	AccessModes  []string       `k8s:"accessModes"`
	VolumeMode   string         `k8s:"volumeMode"`
	Capacity     stringMap      `k8s:"capacity"`
}

func (volumeSpec) unread() []string { return nil }

type volumeAffinity struct {
	source
	Required nodeSelector `k8s:"required"`
}

// A volume is a PersistentVolume.
type volume struct {
	name        string
	accessModes []string
	volumeMode  string
	claimed     bool
	labels      *selector.Labels
	size        amounts
	nodes       selector.Selector
}

func (im *Importer) volume(o object) {
	in := decode[manifest[volumeSpec, ignored]](o.Scope, o.root, "")
	ref := in.Spec.ClaimRef
	v := &volume{
		name: in.Metadata.requireName(o.origin()), accessModes: in.Spec.AccessModes, volumeMode: in.Spec.VolumeMode, claimed: ref != nil,
		labels: in.Metadata.Labels.asLabels(), size: parseAmounts(in.Spec.Capacity),
	}
	v.nodes = intersect(in.Spec.NodeAffinity.translate(), zonesOf(v.labels.Own))

	class := cmp.Or(in.Metadata.Annotations.TextOf(classAnnotation), in.Spec.Class)
	im.storage.volumes[v.name], im.storage.ofClass[class] = v, append(im.storage.ofClass[class], v)
	// A released volume still names the claim that it had, and a new one may have that name.
	if phase := in.Status.TextOf("phase"); ref.TextOf("name") != "" && phase != "Released" && phase != "Failed" {
		im.storage.reserved[objectID{cmp.Or(ref.TextOf("namespace"), im.options.Namespace), ref.TextOf("name")}] = v
	}
}

func (a volumeAffinity) translate() selector.Selector {
	if !a.Required.present() {
		return selector.Everything()
	}
	var nodes selector.Selector
	for _, terms := range a.Required.translate() {
		labels := withoutKey(terms, selector.Name)
		if len(labels) < len(terms) {
			a.warnf("required", "Kubernetes ignores matchFields in a volume's nodeAffinity, and so does schedd; use the label %s", hostnameKey)
		}
		nodes = append(nodes, labels)
	}
	return nodes
}

// zoneLabels are the labels of a volume that kube-scheduler compares with a node's,
// each with the one that stands in for it on a node that lacks it.
var zoneLabels = []struct{ key, successor string }{
	{"failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"},
	{"failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"},
	{"topology.kubernetes.io/zone", ""},
	{"topology.kubernetes.io/region", ""},
}

// zonesOf returns the nodes that a volume's labels allow. A node with no such label
// at all is taken to be in a cluster of one zone.
func zonesOf(labels map[string]string) selector.Selector {
	nodes, unlabelled := selector.Everything(), labelTerms{}
	for _, label := range zoneLabels {
		absent := mustTerm(label.key, selector.NotExists)
		unlabelled = append(unlabelled, absent)
		zones := strings.Split(labels[label.key], "__")
		if slices.Contains(zones, "") {
			continue // kube-scheduler skips a value that it cannot parse
		}
		allowed := selector.Selector{{mustTerm(label.key, selector.In, zones...)}}
		if label.successor != "" {
			allowed = append(allowed, labelTerms{absent, mustTerm(label.successor, selector.In, zones...)})
		}
		nodes = intersect(nodes, allowed)
	}
	return unite(nodes, selector.Selector{unlabelled})
}

type storageClass struct {
	source
	Metadata    metadata       `k8s:"metadata"`
	Provisioner *document.Node `k8s:"provisioner"`
	Topologies  []topologyTerm `k8s:"allowedTopologies"`
}

var unreadStorageClass = strings.Fields(`apiVersion kind allowVolumeExpansion mountOptions parameters reclaimPolicy volumeBindingMode`)

func (storageClass) unread() []string { return unreadStorageClass }

type topologyTerm struct {
	source
	Expressions []topologyRequirement `k8s:"matchLabelExpressions"`
}

type topologyRequirement struct {
	source
	Key    string   `k8s:"key"`
	Values []string `k8s:"values"`
}

func (im *Importer) storageClass(o object) {
	in := decode[storageClass](o.Scope, o.root, "")
	im.storage.classes[in.Metadata.requireName(o.origin())] = in
	notes, other := in.Metadata.Annotations, im.storage.defaultClass
	if notes.TextOf("storageclass.kubernetes.io/is-default-class") != "true" && notes.TextOf("storageclass.beta.kubernetes.io/is-default-class") != "true" {
		return
	}
	// Of several defaults Kubernetes takes the newest, and then the first by name.
	if other == nil || cmp.Or(cmp.Compare(other.Metadata.CreationTimestamp, in.Metadata.CreationTimestamp), cmp.Compare(in.Metadata.Name, other.Metadata.Name)) < 0 {
		im.storage.defaultClass = in
	}
}

func (c *storageClass) provisions() bool {
	return c.Provisioner == nil || c.Provisioner.Text != "kubernetes.io/no-provisioner"
}

// nodes returns those for which the class makes volumes.
func (c *storageClass) nodes() (nodes selector.Selector) {
	if len(c.Topologies) == 0 {
		return selector.Everything()
	}
	for _, term := range c.Topologies {
		var requirements []requirement
		for _, e := range term.Expressions {
			requirements = append(requirements, requirement{e.source, e.Key, "In", e.Values})
		}
		if terms := translateRequirements(requirements, ownLabels, labelOperators); len(terms) > 0 {
			nodes = append(nodes, terms)
		}
	}
	return nodes
}

// boundTo returns the volume that a claim has or is promised, if it is in the input.
func (s storage) boundTo(id objectID) *volume {
	if c := s.claims[id]; c != nil && c.volumeName != "" {
		return s.volumes[c.volumeName]
	}
	return s.reserved[id]
}
