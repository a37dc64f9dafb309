package kubernetes

import v1 "github.com/schedd-project/schedd/proto/schedd/v1"

// startedAnnotation is "false" on the group of a Deployment that was paused when it was
// made, and "true" once resuming it has chosen its size. Only a stored group's is read.
const startedAnnotation = "schedd/started"

// An Intent is what a workload asks that its group cannot say, because the outcome
// depends on the stored group.
type Intent struct {
	// Paused says that a Deployment is paused.
	Paused bool
	// Replicas is nil if the manifest leaves them to somebody else.
	Replicas *int32
	// TiedSize, if set, is the size that a StatefulSet without replicas was taken to
	// have when its pods were tied to their claims.
	TiedSize *int32
}

// Intents returns that of each group that Finish has made.
func (im *Importer) Intents() map[*v1.Group]Intent {
	intents := map[*v1.Group]Intent{}
	for _, w := range im.workloads {
		if w.out != nil {
			intents[w.out] = w.intent
		}
	}
	return intents
}

// pause makes a group that starts no pod if it is new, and keeps its size if not.
func pause(g *v1.Group) {
	g.Annotations[startedAnnotation], g.Replicas, g.KeepReplicas = "false", new(int32(0)), true
}

// Over adjusts an imported group to the stored one that it is about to replace, which
// may be nil. A Deployment that has run and is then paused still scales, but does not
// roll out its template.
//
// It gives the same group again once that has been stored, so that a request id can be repeated.
func (in Intent) Over(given, stored *v1.Group) {
	if stored == nil || stored.GetStatus().GetDeleting() {
		return
	}
	started := stored.GetAnnotations()[startedAnnotation]
	neverRan := started == "false" && stored.GetReplicas() == 0 // nobody chose that 0
	switch {
	case in.Paused && !neverRan:
		delete(given.Annotations, startedAnnotation)
		if given.Spec = stored.GetSpec(); in.Replicas != nil {
			given.Replicas, given.KeepReplicas = new(*in.Replicas), false
		}
	case in.Paused || !given.GetKeepReplicas():
	case neverRan || started == "true" && stored.GetReplicas() == given.GetReplicas():
		given.Annotations[startedAnnotation], given.KeepReplicas = "true", false
	}
}

// Fits reports whether the pods that came with a group suit the size of the stored one.
func (in Intent) Fits(stored *v1.Group) bool {
	return in.TiedSize == nil || *in.TiedSize == keptSize(stored)
}

// keptSize is the size that a workload without replicas has over a stored group, which may be nil.
func keptSize(stored *v1.Group) int32 {
	if stored == nil || stored.Replicas == nil || stored.GetStatus().GetDeleting() {
		return 1
	}
	return stored.GetReplicas()
}
