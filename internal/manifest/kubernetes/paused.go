package kubernetes

import (
	"strconv"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// pausedAnnotation marks the group of a Deployment that has been paused since it was
// made. Its value is the replicas that were asked for, if any.
const pausedAnnotation = "schedd/paused"

// pause makes a group that starts no pod if it is new, and keeps its size if not.
func pause(g *v1.Group) {
	if g.Annotations[pausedAnnotation] = ""; !g.GetKeepReplicas() {
		g.Annotations[pausedAnnotation] = strconv.Itoa(int(g.GetReplicas()))
	}
	g.Replicas, g.KeepReplicas = new(int32(0)), true
}

// Over adjusts an imported group to the stored one that it is about to replace, which
// may be nil. A Deployment that has run and is then paused still scales, but does not
// roll out its template.
func Over(given, stored *v1.Group) {
	wanted, paused := given.GetAnnotations()[pausedAnnotation]
	switch _, neverRan := stored.GetAnnotations()[pausedAnnotation]; {
	case stored == nil || stored.GetStatus().GetDeleting():
	case neverRan && stored.GetReplicas() == 0:
		given.KeepReplicas = false // nobody chose that 0
	case paused:
		delete(given.Annotations, pausedAnnotation)
		given.Spec = stored.GetSpec()
		if replicas, err := strconv.ParseInt(wanted, 10, 32); err == nil {
			given.Replicas, given.KeepReplicas = new(int32(replicas)), false
		}
	}
}
