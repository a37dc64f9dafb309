package cli

import (
	"fmt"
	"strings"

	"github.com/schedd-project/schedd/internal/prose"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// podName spells a pod as podRef reads it: NAME in the namespace of the
// command, and NAMESPACE/NAME elsewhere.
func (a *app) podName(namespace, name string) string {
	if namespace == "" || namespace == a.currentNamespace() {
		return name
	}
	return namespace + "/" + name
}

// refName is podName for a reference. It is "" for nil.
func (a *app) refName(ref *v1.PodRef) string {
	if isHidden(ref) {
		return "a pod of another namespace"
	}
	return a.podName(ref.GetNamespace(), ref.GetName())
}

// isHidden reports whether ref stands for a pod that the caller may not read.
func isHidden(ref *v1.PodRef) bool { return ref != nil && ref.Name == "" }

// podRef reads an argument of the form NAME or NAMESPACE/NAME.
func (a *app) podRef(arg string) *v1.PodRef {
	if namespace, name, ok := strings.Cut(arg, "/"); ok && namespace != "" {
		return &v1.PodRef{Namespace: namespace, Name: name}
	}
	return &v1.PodRef{Namespace: a.currentNamespace(), Name: arg}
}

func (a *app) podRefs(args []string) []*v1.PodRef {
	refs := make([]*v1.PodRef, len(args))
	for i, arg := range args {
		refs[i] = a.podRef(arg)
	}
	return refs
}

// wording says what happened to an object, by action.
type wording map[v1.Change_Action]string

var applyWording = wording{
	v1.Change_ACTION_CREATED:   "created",
	v1.Change_ACTION_UPDATED:   "updated",
	v1.Change_ACTION_UNCHANGED: "unchanged",
}

func (a *app) printChanges(changes []*v1.Change, words wording, write writeFlags) {
	for _, c := range changes {
		a.printChange(c, words, write)
	}
}

func (a *app) printChange(c *v1.Change, words wording, write writeFlags) {
	line := fmt.Sprintf("%s %s %s%s", strings.ToLower(c.Kind), a.podName(c.Namespace, c.Name), words[c.Action], write.suffix())
	if c.Detail != "" {
		line += ": " + c.Detail
	}
	a.linef("%s", line)
}

// printPlacements prints a line for each pod, except that of three or more with
// the same reason, all but the first share a line.
func (a *app) printPlacements(pods []*v1.Pod, write writeFlags, noQueue bool) {
	alike := map[string][]string{}
	for _, pod := range pods {
		if isPending(pod) {
			reason := pod.GetStatus().GetReason()
			alike[reason] = append(alike[reason], a.podName(pod.Namespace, pod.Name))
		}
	}
	for _, pod := range pods {
		name, status := a.podName(pod.Namespace, pod.Name), pod.GetStatus()
		same := alike[status.GetReason()]
		collapsed := isPending(pod) && len(same) >= 3
		node := status.GetNode()
		if status.GetNodeLost() {
			node += ", which is lost"
		}
		switch {
		case collapsed && name != same[0]:
			continue
		case status.GetNode() != "" && status.GetExisted():
			a.linef("pod %s already on %s%s", name, node, write.suffix())
		case status.GetNode() != "" && pod.Adopt:
			a.linef("pod %s adopted on %s%s", name, node, write.suffix())
		case status.GetNode() != "":
			a.linef("pod %s placed on %s%s", name, node, write.suffix())
		case status.GetExisted():
			a.linef("pod %s still pending%s: %s", name, write.suffix(), status.Reason)
		case noQueue:
			a.linef("pod %s refused%s: %s", name, write.suffix(), status.GetReason())
		default:
			a.linef("pod %s pending%s: %s", name, write.suffix(), status.GetReason())
		}
		if collapsed {
			a.linef("  and %d more for the same reason: %s", len(same)-1, prose.ListSome(same[1:], 10))
		}
	}
}

// checkPlaced returns errUnplaced unless every pod has a live node, and says what
// happens next to those that wait.
func (a *app) checkPlaced(pods []*v1.Pod, together bool) error {
	var err error
	var waiting []*v1.Pod // for room, and not for their gates
	for _, pod := range pods {
		if isPending(pod) || pod.Status.NodeLost {
			err = errUnplaced
		}
		if isPending(pod) && pod.GetStatus().GetUid() != "" && len(pod.GetSpec().GetGates()) == 0 {
			waiting = append(waiting, pod)
		}
	}
	switch {
	case len(waiting) == 0 || a.format != formatTable:
	case together && len(waiting) > 1:
		a.notef("The %d pods wait as a set and hold nothing. They will be placed as soon as there is room for all.", len(waiting))
	default:
		first := strings.TrimPrefix(waiting[0].Namespace+"/"+waiting[0].Name, defaultNamespace+"/")
		a.notef("%s will be placed as soon as there is room. To see what is in the way: schedctl explain %s",
			counted(len(waiting), "pending pod"), first)
	}
	return err
}
