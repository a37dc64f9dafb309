package kubernetes

import (
	"cmp"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/manifest/document"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// The kinds that become groups.
const (
	kindDeployment            = "Deployment"
	kindReplicaSet            = "ReplicaSet"
	kindReplicationController = "ReplicationController"
	kindStatefulSet           = "StatefulSet"
	kindDaemonSet             = "DaemonSet"
	kindJob                   = "Job"
)

var workloadKinds = []string{kindDeployment, kindReplicaSet, kindReplicationController, kindStatefulSet, kindDaemonSet, kindJob}

// A workloadSpec has the fields of every kind of workload. Only the shape of the
// selector differs between them.
type workloadSpec struct {
	source
	Selector       *document.Node `k8s:"selector"`
	Template       podTemplate    `k8s:"template"`
	Replicas       *int32         `k8s:"replicas"`
	Parallelism    *int32         `k8s:"parallelism"`
	Completions    *int32         `k8s:"completions"`
	Suspend        bool           `k8s:"suspend"`
	Claims         []claim        `k8s:"volumeClaimTemplates"`
	Paused         bool           `k8s:"paused"`
	Ordinals       ordinals       `k8s:"ordinals"`
	CompletionMode string         `k8s:"completionMode"`
}

type ordinals struct {
	source
	Start int32 `k8s:"start"`
}

var unreadWorkloadSpec = strings.Fields(`activeDeadlineSeconds backoffLimit backoffLimitPerIndex
	managedBy manualSelector maxFailedIndexes minReadySeconds persistentVolumeClaimRetentionPolicy
	podFailurePolicy podManagementPolicy podReplacementPolicy progressDeadlineSeconds revisionHistoryLimit
	rollbackTo serviceName strategy successPolicy templateGeneration ttlSecondsAfterFinished updateStrategy`)

func (workloadSpec) unread() []string { return unreadWorkloadSpec }

type podTemplate struct {
	source
	Metadata metadata `k8s:"metadata"`
	Spec     podSpec  `k8s:"spec"`
}

func (podTemplate) unread() []string { return []string{} }

type workloadStatus struct {
	source
	Active     int32       `k8s:"active"`
	Succeeded  int32       `k8s:"succeeded"`
	Conditions []condition `k8s:"conditions"`
}

func (workloadStatus) unread() []string { return nil }

type condition struct {
	source
	Type   string `k8s:"type"`
	Status string `k8s:"status"`
}

func (condition) unread() []string { return nil }

type workloadManifest = manifest[workloadSpec, workloadStatus]

// A workload is a controller of pods: one in the input, or one that is known only
// from the objects that it owns.
type workload struct {
	ownerID
	origin document.Origin
	meta   summary
	// read decodes it again. The result is empty if the workload is known only from its pods.
	read func() *workloadManifest
	// in is that result, and is set only while the group is made.
	in       *workloadManifest
	selector labelTerms
	replicas int32
	// completions is how many more pods of a Job are to succeed.
	completions int32
	rollout     *v1.Rollout
	// unsized says that the manifest leaves the replicas to somebody else.
	unsized bool
	// unstarted says that it is paused, and is not known to have had pods.
	unstarted bool
	// indexed says that it is a Job whose pods are numbered.
	indexed     bool
	firstNumber int32
	// mounts are those of the template, once that is translated.
	mounts, claimTemplates []mount
	// implied says that the workload is not in the input.
	implied bool
	// idle says that the workload gives no group of its own.
	idle bool
	pods []*knownPod

	// out is its group, and stored the one that this is to replace, if that is known.
	out, stored *v1.Group
	intent      Intent
}

func (im *Importer) workload(o object) {
	in, origin := decode[workloadManifest](o.Scope, o.root, ""), o.origin()
	spec := in.Spec
	w := &workload{
		ownerID: ownerID{o.kind, im.namespaceOf(in.Metadata), in.Metadata.requireName(origin)},
		origin:  origin, meta: in.Metadata.summary(), read: later[workloadManifest](in.source),
		selector: spec.selector(o, in.Metadata), replicas: spec.wanted(o.kind, in.Status),
	}
	if spec.present() {
		origin.Mark("replicas", spec.line("replicas"))
	}
	w.readOptions(spec, in.Status)
	im.workloads, im.owners[w.ownerID] = append(im.workloads, w), w

	w.idle = true
	switch {
	case in.Metadata.DeletionTimestamp != "":
		o.Notef(o.root.Line, "skipped: it is being deleted")
	case !spec.Template.Spec.present():
		o.Warnf(o.root.Line, "skipped: it has no spec.template.spec to make pods from; if it is a patch, %s", document.MergeFirst)
	case o.kind == kindReplicaSet && w.replicas == 0 && len(in.Metadata.OwnerReferences) > 0:
		// A Deployment keeps its earlier revisions in this way.
	default:
		w.idle, w.rollout = false, readRollout(lenient(spec.source), o.kind, o.version)
	}
}

// readOptions reads the fields that only some kinds have.
func (w *workload) readOptions(spec workloadSpec, status workloadStatus) {
	_, sized := spec.node.Field("replicas")
	w.unsized = !sized && w.kind != kindJob && w.kind != kindDaemonSet
	switch w.kind {
	case kindDeployment:
		w.unstarted = spec.Paused && cmp.Or(status.node.TextOf("replicas"), "0") == "0"
	case kindJob:
		w.indexed = spec.oneOfOrEmpty("completionMode", spec.CompletionMode, "NonIndexed", "Indexed") && spec.CompletionMode == "Indexed"
		if w.completions = spec.remaining(status); !w.meta.stored {
			spec.warnOfEndings()
		}
	case kindStatefulSet:
		if w.firstNumber = spec.Ordinals.Start; w.firstNumber < 0 {
			spec.Ordinals.errorf("start", "give a number of 0 or more")
		}
		for i, c := range spec.Claims {
			w.claimTemplates = append(w.claimTemplates, mount{w.origin, c.node.Line, c.Metadata.Name, objectID{namespace: w.namespace}, keepClaim(&spec.Claims[i])})
		}
	}
}

func skipCronJob(_ *Importer, o object) {
	o.Notef(o.root.Line, "skipped: schedd starts nothing on a schedule; apply the Jobs that it makes")
}

// selector returns the workload's selector, or else the template's labels. All
// versions before apps/v1beta2 default it in that way.
func (s workloadSpec) selector(o object, meta metadata) labelTerms {
	labels := s.Template.Metadata.Labels
	var terms labelTerms
	switch {
	case s.Selector == nil:
	case o.kind == kindReplicationController:
		terms = decode[stringMap](o.Scope, s.Selector, "spec.selector").equalities(ownLabels)
	default:
		terms = decode[labelSelector](o.Scope, s.Selector, "spec.selector").terms(ownLabels)
	}
	if len(terms) == 0 {
		if !meta.stored() {
			s.checkWhole(o)
		}
		return labels.equalities(ownLabels)
	}
	if (labels.present() || s.Template.Spec.present() && !meta.stored()) && !terms.Matches(labels.asLabels()) {
		s.errorf("selector", "does not match spec.template.metadata.labels; a %s must select its own pods", o.kind)
	}
	return terms
}

// checkWhole looks for the signs of a patch in a workload that has no selector.
// Applied, a patch would replace the whole group.
func (s workloadSpec) checkWhole(o object) {
	switch {
	case !s.Template.Spec.present():
	case o.kind == kindJob: // which needs neither a selector nor labels
		if s.Template.Spec.Containers == nil {
			s.warnf("template", "it has no containers; if this is a patch, merge it first, as it is read as a whole Job")
		}
	case len(s.Template.Metadata.Labels.entries) == 0:
		s.errorf("selector", "missing, as are the template's labels, so this is a patch and not a whole %s; %s", o.kind, document.MergeFirst)
	case o.version == "apps/v1" || o.version == "apps/v1beta2":
		s.warnf("selector", "%s needs spec.selector; if this is a patch, merge it first, as it is read as a whole %s", o.version, o.kind)
	}
}

// wanted returns how many pods the controller would keep now.
func (s workloadSpec) wanted(kind string, status workloadStatus) int32 {
	count := func(field string, n *int32) int32 {
		if n == nil {
			if _, blank := s.node.Field(field); blank {
				s.warnf(field, "%s has no value, so it is 1", field)
			}
			return 1
		}
		if *n < 0 {
			s.errorf(field, "give a number of 0 or more")
		}
		return *n
	}
	foreign := []string{"parallelism", "completions", "suspend"}
	switch kind {
	case kindJob:
		foreign = []string{"replicas"}
	case kindDaemonSet:
		foreign = append(foreign, "replicas")
	}
	for _, field := range foreign {
		if s.node.Get(field) != nil {
			s.errorf(field, "a %s has no such field; %s", kind, cmp.Or(sizedBy[kind], "its size is spec.replicas"))
		}
	}

	switch {
	case kind != kindJob:
		return count("replicas", s.Replicas)
	case s.Suspend || status.finished():
		return 0
	case s.Completions != nil:
		return min(count("parallelism", s.Parallelism), max(0, count("completions", s.Completions)-status.Succeeded))
	case status.Succeeded > 0: // a work queue starts no pod once one has succeeded
		return status.Active
	default:
		return count("parallelism", s.Parallelism)
	}
}

var sizedBy = map[string]string{kindJob: "its size is spec.parallelism", kindDaemonSet: "it keeps one pod on each node"}

func (s workloadStatus) finished() bool {
	return slices.ContainsFunc(s.Conditions, func(c condition) bool {
		return c.Status == "True" && slices.Contains([]string{"Complete", "Failed", "SuccessCriteriaMet", "FailureTarget"}, c.Type)
	})
}
