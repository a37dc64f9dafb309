package kubernetes

import (
	"encoding/binary"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/manifest/document"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Most pods of a dump are replicas, which differ only in their names, nodes and ages, and in
// what is not read. Only the first of them is checked and translated, and they share its spec.

// A likeness is what replicas have in common.
type likeness struct {
	// first is one of them in which decoding found nothing to report, if there is one.
	first *knownPod
	// spec is that of those with this owner, once one has been translated with nothing to report.
	spec  *v1.PodSpec
	owner *workload
}

// likenesses knows those of the latest pods, by their descriptions.
type likenesses struct {
	known  map[string]*likeness
	bytes  int
	buffer description
}

// maxLikenessBytes is for a dump whose pods all differ. Replicas are near each other, since a dump is sorted by name.
const maxLikenessBytes = 4 << 20

func (l *likenesses) of(pod *document.Node) *likeness {
	l.buffer = l.buffer[:0].pod(pod)
	like := l.known[string(l.buffer)]
	if like == nil {
		if l.bytes += len(l.buffer); l.known == nil || l.bytes > maxLikenessBytes {
			l.known, l.bytes = map[string]*likeness{}, 0
		}
		like = &likeness{}
		l.known[string(l.buffer)] = like
	}
	return like
}

// replica returns the pod at root without decoding it, or nil if decoding might have something to report.
func (like *likeness) replica(root *document.Node) *knownPod {
	meta, spec := root.Get("metadata"), root.Get("spec")
	isSuspect := func(n *document.Node) bool {
		return n != nil && (n.Kind != document.Scalar || strings.Contains(n.Text, "{")) // as a template or a variable has
	}
	own := []*document.Node{meta.Get("name"), meta.Get("uid"), meta.Get("creationTimestamp"), spec.Get("nodeName")}
	if like.first == nil || meta.TextOf("name") == "" || slices.ContainsFunc(own, isSuspect) {
		return nil
	}
	p, first := new(*like.first), like.first.message
	p.message = &v1.Pod{Namespace: first.GetNamespace(), Name: meta.TextOf("name"), Node: spec.TextOf("nodeName"), Adopt: first.GetAdopt()}
	p.meta.created = meta.TextOf("creationTimestamp")
	return p
}

// pod describes all of a pod but what replicas are known to differ in. So a field
// that comes to be read needs no change here, unless it is one of those.
func (d description) pod(root *document.Node) description {
	meta, spec, status := root.Get("metadata"), root.Get("spec"), podStatus{source: source{node: root.Get("status")}}
	stored := meta.TextOf("uid") != ""
	d = d.flags(stored, meta.Get("resourceVersion") != nil, spec.TextOf("nodeName") != "", status.resizing(), status.resizeInfeasible())
	d = d.except(root, "metadata", "spec", "status")

	d = d.except(meta, "name", "uid", "creationTimestamp", "resourceVersion", "selfLink", "managedFields", "annotations")
	if !stored {
		d = d.value(meta.Get("annotations"))
	}

	d = d.except(spec, "nodeName", "hostname", "volumes", "containers", "initContainers")
	if slices.ContainsFunc(meta.ItemsOf("ownerReferences"), func(ref *document.Node) bool { return ref.TextOf("kind") == "Node" }) {
		d = d.text(spec.TextOf("nodeName"))
	}
	for _, v := range spec.ItemsOf("volumes") {
		if bearsOnNodes(v) {
			d = d.value(v)
		}
	}
	for _, list := range []string{"containers", "initContainers"} {
		d = d.text(list)
		for _, c := range spec.ItemsOf(list) {
			d = d.except(c, "env", "volumeMounts")
		}
	}

	if status.present() {
		d = d.text(status.node.Text).value(status.node.Get("phase")).flags(status.node.Kind == document.Map)
		for _, f := range status.node.Fields {
			d = d.text(f.Key)
		}
		for _, list := range []string{"containerStatuses", "initContainerStatuses"} {
			d = d.text(list)
			for _, s := range status.node.ItemsOf(list) {
				d = d.text(s.TextOf("name")).value(s.Get("resources")).value(s.Get("allocatedResources"))
			}
		}
	}
	return d
}

// A description spells out values, without their lines. No two spell the same.
type description []byte

// What a description has besides the kinds of values.
const (
	describesText = 0x80 + iota
	describesFalse
	describesTrue
	describesNothing
	describesEnd
)

func (d description) text(text string) description {
	return append(binary.AppendUvarint(append(d, describesText), uint64(len(text))), text...)
}

func (d description) flags(flags ...bool) description {
	for _, flag := range flags {
		if flag {
			d = append(d, describesTrue)
		} else {
			d = append(d, describesFalse)
		}
	}
	return d
}

func (d description) value(n *document.Node) description { return d.except(n) }

// except is value, but of some fields of a map it gives only the kind.
func (d description) except(n *document.Node, keys ...string) description {
	if n == nil {
		return append(d, describesNothing)
	}
	d = append(d, byte(n.Kind)).text(n.Text)
	for _, item := range n.Items {
		d = d.value(item)
	}
	for _, f := range n.Fields {
		if d = d.text(f.Key); slices.Contains(keys, f.Key) {
			d = append(d, byte(f.Value.Kind))
		} else {
			d = d.value(f.Value)
		}
	}
	return append(d, describesEnd)
}

// translatePods gives each pod its owner and its spec.
func (im *Importer) translatePods() {
	for _, p := range im.pods {
		if p.owner = im.ownerOf(p); p.owner != nil {
			p.owner.pods = append(p.owner.pods, p)
		}
		if p.out, p.shared = p.like.spec, true; p.out == nil || p.like.owner != p.owner {
			said := p.origin.Said()
			p.out, p.mounts = im.translatePod(p, p.origin)
			// Each pod must hear for itself what is wrong with it, and has claims of its own.
			if p.shared = p.origin.Said() == said && len(p.mounts) == 0; p.shared {
				p.like.spec, p.like.owner = p.out, p.owner
			}
		}
		if p.message.Spec = p.out; p.bound() {
			im.lowestRunning = min(im.lowestRunning, p.out.GetPriority())
		}
	}
}

// ownSpec returns the pod's spec for a change that its replicas are not to get.
func (p *knownPod) ownSpec() *v1.PodSpec {
	if p.shared {
		if p.out, p.shared = proto.CloneOf(p.out), false; p.message.Spec != nil {
			p.message.Spec = p.out
		}
	}
	return p.out
}
