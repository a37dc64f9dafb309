// Package kubernetes translates Kubernetes manifests into API messages that
// admit the nodes kube-scheduler would find feasible. Kubernetes' quirks end
// here. docs/kubernetes.md is for users, and docs/internals/importers.md lists what
// becomes of each field.
//
// What affects placement and cannot be translated is a warning. What the API
// server would refuse in a placement field is an error, as is a misspelling.
package kubernetes

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/suggest"
)

// Options adjust an Importer.
type Options struct {
	// Namespace is that of the objects that name none.
	Namespace string
	// InferGroups makes groups for the owners of pods that are not in the input.
	InferGroups bool
	// Together says that the pods will be placed as a set, which evicts only if its author asks for that.
	Together bool
	// Stored, if set, finds the groups that the workloads have in the cluster.
	Stored Lookup
	// Deleting says that only names matter, and no pod will be placed.
	Deleting bool
}

// An Importer translates the documents of one world. Pods and workloads depend on
// objects that may come after them, so they are complete only after Finish. Until then
// they are kept packed, since the trees of a dump would not fit in memory.
type Importer struct {
	used       int
	options    Options
	pods       []*knownPod
	workloads  []*workload
	podNames   map[objectID]bool // see hasPod
	likenesses likenesses

	services        []podSelector
	serviceIndex    serviceIndex // of those, once they are all known
	budgets         []*budget
	quotas          []resourceQuota
	owners          map[ownerID]*workload
	storage         storage
	claimNumbers    map[objectID][]int
	defaultRequests map[string]amounts // by namespace
	runtimeClasses  map[string]*runtimeClass
	priorities      map[string]priority
	defaultPriority *priority
	lowestRunning   int32 // the lowest priority of the pods that have a node
	profiles        map[string]bool
}

// NewImporter returns an importer for an empty world.
func NewImporter(o Options) *Importer {
	return &Importer{
		options:    o,
		owners:     map[ownerID]*workload{},
		priorities: maps.Clone(systemPriorities),
		profiles:   map[string]bool{},
		storage:    newStorage(),

		defaultRequests: map[string]amounts{},
		runtimeClasses:  map[string]*runtimeClass{},
		lowestRunning:   math.MaxInt32,
	}
}

// Recognize reports whether a map is meant as a Kubernetes object.
func Recognize(n *document.Node) bool {
	_, hasMetadata := n.Field("metadata")
	_, hasVersion := n.Field("apiVersion")
	_, hasItems := n.Field("items")
	return hasMetadata || (hasVersion || hasItems) && n.Get("name") == nil
}

// A reader handles one kind of object.
type reader struct {
	read func(*Importer, object)
	// skips says that it only tells why the object is skipped.
	skips bool
}

var readers = map[string]reader{
	"Node":                       {read: readNode},
	"Namespace":                  {read: readNamespace},
	"Pod":                        {read: (*Importer).pod},
	"KubeSchedulerConfiguration": {read: (*Importer).schedulerConfiguration},
	"Service":                    {read: (*Importer).service},
	"PriorityClass":              {read: (*Importer).priorityClass},
	"RuntimeClass":               {read: (*Importer).runtimeClass},
	"LimitRange":                 {read: (*Importer).limitRange},
	"PersistentVolume":           {read: (*Importer).volume},
	"PersistentVolumeClaim":      {read: (*Importer).claim},
	"StorageClass":               {read: (*Importer).storageClass},
	"ConfigMap":                  {read: skipConfigMap, skips: true},
	"CronJob":                    {read: skipCronJob, skips: true},
	kindReplicationController:    {read: (*Importer).workload},
	kindReplicaSet:               {read: (*Importer).workload},
	kindStatefulSet:              {read: (*Importer).workload},
	kindDeployment:               {read: (*Importer).workload},
	kindDaemonSet:                {read: (*Importer).workload},
	kindJob:                      {read: (*Importer).workload},
}

var (
	kinds    = append(slices.Collect(maps.Keys(readers)), "List")
	kindName = regexp.MustCompile(`^[A-Za-z][-A-Za-z0-9]*$`)
)

// An object is a document on its way to a reader.
type object struct {
	document.Scope
	version, kind string
	root          *document.Node
	// emit takes a message that the object translates to.
	emit emitter
}

type emitter func(proto.Message, document.Origin)

func (o object) origin() document.Origin { return document.NewOrigin(o.Scope, o.root.Line) }

// Add translates a document, which may be a List and may come from document.ParseLarge.
// Problems are reported to s.
func (im *Importer) Add(s document.Scope, n *document.Node) (objects []document.Object) {
	im.add(s, n, "", "", func(m proto.Message, origin document.Origin) {
		objects = append(objects, document.Object{Message: m, Origin: origin})
	})
	return objects
}

// Used counts the objects so far that were not skipped. Some, such as Services, only inform others.
func (im *Importer) Used() int { return im.used }

// add takes a version and kind to fall back on: the API server leaves them out
// of the items of a list such as NodeList.
func (im *Importer) add(s document.Scope, n *document.Node, version, kind string, emit emitter) {
	if !s.Expect(n, "", document.Map, "a Kubernetes object") {
		return
	}
	version, kind = cmp.Or(n.TextOf("apiVersion"), version), cmp.Or(n.TextOf("kind"), kind)
	if kind == "" {
		s.Errorf(n.Line, "this Kubernetes object has no kind; add one, as in kind: Pod")
		return
	}
	items, hasItems := n.Field("items")
	if itemKind, ok := strings.CutSuffix(kind, "List"); ok && hasItems {
		if items.Value.Kind != document.Null && s.Expect(items.Value, "items", document.List, "a list") {
			for item := range s.Items(items.Value) {
				im.add(s, item, version, itemKind, emit)
			}
		}
		return
	}

	n, ok := s.Whole(n)
	if !ok {
		return
	}
	name := n.Get("metadata").TextOf("name")
	switch r, builtIn := readers[kind], isBuiltIn(version); {
	case r.read != nil && n.Get("apiVersion") != nil && n.Get("apiVersion").IsTemplate():
		s.Mismatch(n.Get("apiVersion"), "apiVersion", "text")
	case builtIn && r.read != nil:
		if !r.skips {
			im.used++
		}
		r.read(im, object{s.About(subject(kind), name), version, kind, n, emit})
	case builtIn && kind == kindBudget: // not among the readers, whose near misses are errors
		im.used++
		im.budget(object{s.About(kind, name), version, kind, n, emit})
	case builtIn && kind == kindQuota: // likewise
		im.used++
		im.resourceQuota(object{s.About(kind, name), version, kind, n, emit})
	case builtIn && kind == "List":
		s.Errorf(n.Line, "this List has no items")
	case kind == "Kustomization" && strings.HasPrefix(version, "kustomize.config.k8s.io/"):
		s.Warnf(n.Line, "skipped, so the files that it names are read without its changes, if at all; %s", document.MergeFirst)
	case !kindName.MatchString(kind), builtIn && suggest.DidYouMean(kind, kinds) != "":
		s.Errorf(cmp.Or(n.Get("kind"), n).Line, "unknown kind %.80q%s", kind, suggest.DidYouMean(strings.TrimSpace(kind), kinds))
	default:
		s.About(kind, name).Notef(n.Line, "skipped: schedd does not read the kind %.80q of %.80q", kind, version)
	}
}

// isBuiltIn tells Kubernetes' own kinds from custom ones of the same name, such
// as Knative's Service. The group of a custom kind has a dot.
func isBuiltIn(apiVersion string) bool {
	group, _, _ := strings.Cut(apiVersion, "/")
	return !strings.Contains(group, ".") || slices.Contains(dottedGroups, group)
}

var dottedGroups = []string{"kubescheduler.config.k8s.io", "node.k8s.io", "scheduling.k8s.io", "storage.k8s.io"}

// subject is how messages name a kind: in lower case if it is ours too.
func subject(kind string) string {
	if kind == "Pod" || kind == "Node" || kind == "Namespace" {
		return strings.ToLower(kind)
	}
	return kind
}

func skipConfigMap(_ *Importer, o object) {
	why := "schedd does not read ConfigMaps"
	if data := o.root.Get("data"); data != nil {
		for _, f := range data.Fields {
			if strings.Contains(f.Value.Text, "KubeSchedulerConfiguration") {
				why = fmt.Sprintf("to use the scheduler configuration in data[%.80q], give it as a file of its own", f.Key)
			}
		}
	}
	o.Notef(o.root.Line, "skipped: %s", why)
}

// Finish translates the pods and workloads, now that all they depend on is known. It
// takes all the objects of the world, and returns them with the groups.
func (im *Importer) Finish(objects []document.Object) []document.Object {
	im.serviceIndex, im.claimNumbers = indexServices(im.services), im.storage.numberedClaims()
	im.foldReplicaSets()
	im.translatePods()
	objects = im.addGroups(objects)
	for _, p := range im.pods {
		bare := p.message.GetGroup() == ""
		if bare {
			tie(p.message, p.mounts, im.storage.nodesOf)
			if id, ok := im.workloadOf(p); ok {
				p.labelBeside(im.owners[id])
			}
		}
		switch {
		case p.bound():
		case !p.meta.stored:
			noteLabels(p.origin, p.out)
		case bare:
			im.withholdPreemption(p.ownSpec(), p.origin)
		case p.out.GetPriority() > im.lowestRunning:
			p.ownSpec().Preempt = false // its group has had the warning
		}
		// This needs no ownSpec: every replica gets the same change, and if the warning above
		// depends on it, they have all taken their own specs, being alike in what the cases ask.
		p.out.Preempt = p.out.Preempt && !im.options.Together
	}
	im.addBudgets()
	im.addQuotas(objects)
	return objects
}
