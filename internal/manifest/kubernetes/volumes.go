package kubernetes

import (
	"fmt"
	"slices"
	"strconv"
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
	template *claim
}

// inlineDisks are the volume sources without a claim that kube-scheduler looks at.
var inlineDisks = strings.Fields(`awsElasticBlockStore azureDisk azureFile cinder gcePersistentDisk iscsi portworxVolume rbd vsphereVolume`)

func (t template) readMounts() (mounts []mount) {
	for i, v := range t.in.Volumes {
		m := mount{origin: t.origin, line: v.Line, volume: v.TextOf("name"), claim: objectID{namespace: t.namespace}}
		if from := v.Get("ephemeral").Get("volumeClaimTemplate"); from != nil {
			m.claim.name = t.meta.Name + "-" + m.volume
			m.template = decode[claim](t.in.scope, from, t.in.path.Field("volumes").Index(i).Field("ephemeral.volumeClaimTemplate"))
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

// nodesFor returns the nodes on which all the mounts can be used.
func (s storage) nodesFor(mounts ...mount) selector.Selector {
	nodes := selector.Everything()
	for _, m := range mounts {
		nodes = intersect(nodes, s.nodesOf(m))
	}
	return nodes
}

// nodesOf names no claim in its remarks, so that those of a dump are counted as repeats.
func (s storage) nodesOf(m mount) selector.Selector {
	c := s.claims[m.claim]
	if v := s.boundTo(m.claim); v != nil {
		return v.nodes
	}
	switch {
	case c == nil && m.template == nil:
		m.origin.Warnf(m.line, "its claim is not in the input, so the volume does not limit the nodes; add the output of kubectl get pv,pvc")
		return selector.Everything()
	case c == nil:
		c = m.template
	case c.Spec.VolumeName != "":
		m.origin.Warnf(m.line, "the volume of its claim is not in the input, so it does not limit the nodes; add the output of kubectl get pv")
		return selector.Everything()
	}
	if node := c.Metadata.Annotations.TextOf("volume.kubernetes.io/selected-node"); node != "" {
		return selector.Selector{{mustTerm(selector.Name, selector.In, node)}}
	}
	nodes, known := s.offers(c)
	if !known {
		m.origin.Notef(m.line, "the input has no volume or StorageClass for a new claim, so that does not limit the nodes")
	}
	return nodes
}

// narrow keeps a spec to the nodes that its volumes allow.
func narrow(spec *v1.PodSpec, allowed selector.Selector) {
	if !allowsAll(allowed) {
		spreadBeyondVolumes(spec)
		restrict(spec, allowed)
	}
}

// spreadBeyondVolumes lets spreads count the domains that a volume rules out, as they
// do in Kubernetes. With node rules of the pod's own, that cannot be said.
func spreadBeyondVolumes(spec *v1.PodSpec) {
	for _, spread := range spec.GetSpreads() {
		spread.IgnoreNodes = spread.GetIgnoreNodes() || spec.GetNodes() == ""
	}
}

// addVolumes narrows a group by the claims that its pods share, and each pod by its own.
// It returns the pods of a StatefulSet that are in the input only as claims.
func (im *Importer) addVolumes(w *workload, g *v1.Group) (added []document.Object) {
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

	tie := func(pod *v1.Pod, mounts []mount) bool {
		own := im.storage.nodesFor(mounts...)
		if !allowsAll(own) {
			ownOf(pod).Nodes = own.String()
			spreadBeyondVolumes(g.GetSpec())
		}
		return !allowsAll(own)
	}
	room := g.GetReplicas()
	for _, p := range w.pods {
		if p.message.GetGroup() != "" {
			room--
			tie(p.message, w.ownMounts(p.meta.Name, p.mounts, shared))
		}
	}
	for _, number := range im.numbersWithClaims(w) {
		name := fmt.Sprintf("%s-%d", w.name, number)
		pod := &v1.Pod{Namespace: g.GetNamespace(), Name: fmt.Sprintf("%s-%d", g.GetName(), number), Group: g.GetName()}
		if room > 0 && !im.podNames[objectID{w.namespace, name}] && tie(pod, w.ownMounts(name, nil, nil)) {
			room--
			added = append(added, document.Object{Message: pod, Origin: document.NewOrigin(w.origin.Scope, w.origin.Line(""))})
		}
	}
	narrow(g.GetSpec(), nodes)
	return added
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
		lacks := func(p unfinishedPod) bool { return !slices.ContainsFunc(p.mounts, m.same) }
		return w.kind == kindStatefulSet && m.claim.name == m.volume+"-"+first.meta.Name ||
			w.template.present() && !slices.ContainsFunc(w.mounts, m.same) || slices.ContainsFunc(w.pods, lacks)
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

// anyPodsNodes returns the nodes that a claim template allows the group: where a new
// claim can get a volume, and where those that were made from it have theirs.
func (im *Importer) anyPodsNodes(w *workload, m mount, claimOf func(pod string) string) selector.Selector {
	var pods []string
	for _, p := range w.pods {
		pods = append(pods, p.meta.Name)
	}
	for _, number := range im.numbersWithClaims(w) {
		pods = append(pods, fmt.Sprintf("%s-%d", w.name, number))
	}
	var made []selector.Selector
	for _, pod := range pods {
		if m.claim.name = claimOf(pod); im.storage.claims[m.claim] != nil || im.storage.reserved[m.claim] != nil {
			made = append(made, im.storage.nodesOf(m))
		}
	}
	if len(made) == 0 {
		m.claim.name = ""
		return im.storage.nodesOf(m)
	}
	fresh, _ := im.storage.offers(m.template)
	return unite(append(made, fresh)...)
}

// numbersWithClaims returns, in order, the ordinals of the replicas that have a claim.
func (im *Importer) numbersWithClaims(w *workload) (numbers []int) {
	for _, m := range w.claimTemplates {
		for _, number := range im.claimNumbers[objectID{w.namespace, m.volume + "-" + w.name}] {
			if offset := number - int(w.firstNumber); offset >= 0 && offset < int(w.replicas) {
				numbers = append(numbers, number)
			}
		}
	}
	slices.Sort(numbers)
	return slices.Compact(numbers)
}

// numberedClaims files the claims that end in a number under the rest of their names.
func (s storage) numberedClaims() map[objectID][]int {
	numbers := map[objectID][]int{}
	add := func(id objectID) {
		i := strings.LastIndexByte(id.name, '-')
		if number, err := strconv.Atoi(id.name[i+1:]); err == nil && i > 0 {
			stem := objectID{id.namespace, id.name[:i]}
			numbers[stem] = append(numbers[stem], number)
		}
	}
	for id := range s.claims {
		add(id)
	}
	for id := range s.reserved {
		add(id)
	}
	return numbers
}
