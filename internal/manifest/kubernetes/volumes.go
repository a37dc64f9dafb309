package kubernetes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A mount is a volume of a pod that a claim provides.
type mount struct {
	origin document.Origin
	line   int
	volume string
	claim  objectID
	// template is what the claim is made from, if it is made for the pod.
	template *knownClaim
}

// inlineDisks are the volume sources without a claim that kube-scheduler looks at.
var inlineDisks = strings.Fields(`awsElasticBlockStore azureDisk azureFile cinder gcePersistentDisk iscsi portworxVolume rbd vsphereVolume`)

// bearsOnNodes reports whether readMounts has any use for a volume.
func bearsOnNodes(volume *document.Node) bool {
	return slices.ContainsFunc(volume.Fields, func(f document.Field) bool {
		return f.Key == "ephemeral" || f.Key == "persistentVolumeClaim" || slices.Contains(inlineDisks, f.Key)
	})
}

func (t template) readMounts() (mounts []mount) {
	for i, v := range t.in.Volumes {
		m := mount{origin: t.origin, line: v.Line, volume: v.TextOf("name"), claim: objectID{namespace: t.namespace}}
		if from := v.Get("ephemeral").Get("volumeClaimTemplate"); from != nil {
			m.claim.name = t.meta.Name + "-" + m.volume
			m.template = keepClaim(decode[claim](t.in.scope, from, t.in.path.Field("volumes").Index(i).Field("ephemeral.volumeClaimTemplate")))
			mounts = append(mounts, m)
		} else if from := v.Get("persistentVolumeClaim"); from != nil {
			m.claim.name = from.TextOf("claimName")
			mounts = append(mounts, m)
		}
		for _, kind := range inlineDisks {
			if v.Get(kind) != nil {
				t.origin.Warnf(v.Line, "a %s volume is not translated: where it can be attached does not limit the nodes", kind)
			}
		}
	}
	return mounts
}

// nodesOf returns the nodes on which a mount can be used.
func (s storage) nodesOf(m mount) selector.Selector {
	nodes, _ := s.resolve(m)
	return nodes
}

// resolve is nodesOf, and also returns the offer that the nodes are, if they are one. Its
// remarks name no claim, so that those of a dump are counted as repeats.
func (s storage) resolve(m mount) (selector.Selector, *offer) {
	c := s.claims[m.claim]
	if v := s.boundTo(m.claim); v != nil {
		return v.nodes, nil
	}
	switch {
	case c == nil && m.template == nil:
		m.origin.Warnf(m.line, "its claim is not in the input, so the volume does not limit the nodes; add the output of kubectl get pv,pvc")
		return selector.Everything(), nil
	case c == nil:
		c = m.template
	case c.volumeName != "":
		m.origin.Warnf(m.line, "the volume of its claim is not in the input, so it does not limit the nodes; add the output of kubectl get pv")
		return selector.Everything(), nil
	}
	if c.selectedNode != "" {
		return selector.Selector{{mustTerm(selector.Name, selector.In, c.selectedNode)}}, nil
	}
	o := s.offerTo(c)
	if !o.known {
		m.origin.Notef(m.line, "the input has no volume or StorageClass for a new claim, so that does not limit the nodes")
	}
	if o.unwieldy {
		return m.giveUp(), nil
	}
	return o.nodes, o
}

// giveUp leaves open where a new claim could go, so that the rest can be applied.
func (m mount) giveUp() selector.Selector {
	m.origin.Warnf(m.line, "there are too many volumes to list where a new claim could get one, so that does not limit the nodes")
	return selector.Everything()
}

// narrow keeps a group's spec to the nodes that its shared volumes allow.
func narrow(spec *v1.PodSpec, allowed selector.Selector) {
	if allowsAll(allowed) {
		return
	}
	// In Kubernetes a spread counts the domains that a volume rules out. Beside node
	// rules of the template's own, that cannot be said.
	for _, spread := range spec.GetSpreads() {
		spread.IgnoreNodes = spread.GetIgnoreNodes() || spec.GetNodes() == ""
	}
	restrict(spec, allowed)
}

// tie keeps one pod to the nodes that its mounts allow, and reports whether they rule out any.
func tie(pod *v1.Pod, mounts []mount, nodesOf func(mount) selector.Selector) bool {
	nodes := selector.Everything()
	for _, m := range mounts {
		nodes = intersect(nodes, nodesOf(m))
	}
	if allowsAll(nodes) {
		return false
	}
	ownOf(pod).Nodes = nodes.String()
	return true
}

// addVolumes narrows a group by the claims that its pods share, and each pod by its own.
// It returns the pods of a StatefulSet that are in the input only as claims.
func (im *Importer) addVolumes(w *workload, g *v1.Group) (added []document.Object) {
	im.takeStoredSize(w, g)
	shared := w.sharedMounts()
	nodes := selector.Everything()
	for _, m := range shared {
		if m.template == nil {
			nodes = intersect(nodes, im.storage.nodesOf(m))
		} else {
			nodes = intersect(nodes, im.anyPodsNodes(w, m, func(pod string) string { return pod + "-" + m.volume }))
		}
	}
	for _, m := range w.claimTemplates {
		nodes = intersect(nodes, im.anyPodsNodes(w, m, func(pod string) string { return m.volume + "-" + pod }))
	}

	room := *cmp.Or(w.intent.TiedSize, new(g.GetReplicas()))
	within := im.storage.within(nodes, max(int(room), len(w.pods)))
	for _, p := range w.pods {
		if p.message.GetGroup() != "" {
			room--
			tie(p.message, w.ownMounts(p.message.GetName(), p.mounts, shared), within)
		}
	}
	for _, number := range im.numbersToTie(w) {
		name := fmt.Sprintf("%s-%d", w.name, number)
		pod := &v1.Pod{Namespace: g.GetNamespace(), Name: fmt.Sprintf("%s-%d", g.GetName(), number), Group: g.GetName()}
		if room > 0 && !im.hasPod(objectID{w.namespace, name}) && tie(pod, w.ownMounts(name, nil, nil), within) {
			room--
			added = append(added, document.Object{Message: pod, Origin: document.NewOrigin(w.origin.Scope, w.origin.Line(""))})
		}
	}
	narrow(g.GetSpec(), nodes)
	return added
}

// hasPod reports whether the input has a pod. Most inputs never ask.
func (im *Importer) hasPod(id objectID) bool {
	if im.podNames == nil {
		im.podNames = make(map[objectID]bool, len(im.pods))
		for _, p := range im.pods {
			im.podNames[objectID{p.namespace, p.message.GetName()}] = true
		}
	}
	return im.podNames[id]
}

func ownOf(pod *v1.Pod) *v1.Own {
	if pod.Own == nil {
		pod.Own = &v1.Own{}
	}
	return pod.Own
}

// sharedMounts returns those that every pod of the workload has, a new one too.
func (w *workload) sharedMounts() []mount {
	if !w.followsPods() {
		// A claim template takes the place of a volume of its name.
		return slices.DeleteFunc(slices.Clone(w.mounts), func(m mount) bool {
			return slices.ContainsFunc(w.claimTemplates, func(t mount) bool { return t.volume == m.volume })
		})
	}
	first := w.pods[0]
	return slices.DeleteFunc(slices.Clone(first.mounts), func(m mount) bool {
		lacks := func(p *knownPod) bool { return !slices.ContainsFunc(p.mounts, m.same) }
		return w.kind == kindStatefulSet && m.claim.name == m.volume+"-"+first.message.GetName() ||
			w.in.Spec.Template.present() && !slices.ContainsFunc(w.mounts, m.same) || slices.ContainsFunc(w.pods, lacks)
	})
}

// same reports whether two pods get a volume from one claim, or from claims made alike.
func (m mount) same(other mount) bool {
	return m.claim == other.claim || m.template != nil && other.template != nil && m.volume == other.volume
}

// ownMounts returns those that tie one pod. An ephemeral claim does not, since the pod
// that takes this one's place gets a new one.
func (w *workload) ownMounts(pod string, mounts, shared []mount) []mount {
	own := slices.DeleteFunc(slices.Clone(mounts), func(m mount) bool { return m.template != nil || slices.ContainsFunc(shared, m.same) })
	for _, m := range w.claimTemplates {
		if m.claim.name = m.volume + "-" + pod; !slices.ContainsFunc(own, m.same) {
			own = append(own, m)
		}
	}
	return own
}
