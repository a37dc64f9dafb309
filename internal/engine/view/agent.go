package view

import (
	"fmt"
	"slices"

	"github.com/schedd-project/schedd/internal/annotation"
	"github.com/schedd-project/schedd/internal/placement"
)

// AwaitsAgent reports whether a pod has a run and a live node, and no task yet.
func AwaitsAgent(s *placement.State, p *placement.Pod) bool {
	if !p.Spec.HasRun() || p.Node == "" || s.Tasks.Of(p) != nil {
		return false
	}
	n := s.Node(p.Node)
	return n != nil && !n.Lost()
}

// HasAgent reports whether the node of a placed pod has an agent that runs the pod's namespace.
func HasAgent(s *placement.State, p *placement.Pod) bool {
	annotations := s.Node(p.Node).Object.GetAnnotations()
	_, registered := annotations[annotation.Agent]
	namespaces, listed := annotations[annotation.AgentNamespaces]
	return registered && (!listed || slices.Contains(annotation.Listed(namespaces), p.Namespace))
}

// WhyNotStarted says what a pod that awaits an agent lacks. It is "" for any other pod.
func WhyNotStarted(s *placement.State, p *placement.Pod) string {
	if !AwaitsAgent(s, p) {
		return ""
	}
	switch _, registered := s.Node(p.Node).Object.GetAnnotations()[annotation.Agent]; {
	case !registered:
		return fmt.Sprintf("no agent has registered node %s (run 'schedd agent' there)", p.Node)
	case !HasAgent(s, p):
		return fmt.Sprintf("the agent of %s does not run namespace %s (add that to its --namespaces)", p.Node, p.Namespace)
	default:
		return fmt.Sprintf("it waits for the agent of %s to pick it up", p.Node)
	}
}
