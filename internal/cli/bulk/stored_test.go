package bulk

import (
	"testing"

	"github.com/schedd-project/schedd/internal/manifest/document"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func imported(kind string) *v1.Group {
	return &v1.Group{Name: "redis", Sticky: kind == "StatefulSet", Annotations: map[string]string{document.KindAnnotation: kind}}
}

func TestKindsOfGroupsThatAnOlderSchedctlStored(t *testing.T) {
	service := &v1.Group{Sticky: true, Spec: &v1.PodSpec{Annotations: map[string]string{"schedd/format": "compose"}}}
	job := &v1.Group{Spec: &v1.PodSpec{Labels: map[string]string{"job-name": "redis"}}}
	for name, c := range map[string]struct {
		stored, given *v1.Group
		other         bool
	}{
		"a service that is sticky no more":  {service, imported("Swarm service"), false},
		"a StatefulSet over that service":   {service, imported("StatefulSet"), true},
		"a service over a sticky group":     {&v1.Group{Sticky: true}, imported("Swarm service"), true},
		"a StatefulSet over a sticky group": {&v1.Group{Sticky: true}, imported("StatefulSet"), false},
		"a Deployment over a Job":           {job, imported("Deployment"), true},
		"a Deployment over a DaemonSet":     {&v1.Group{Each: &v1.Each{}}, imported("Deployment"), true},
		"a Deployment over what is deleted": {&v1.Group{Sticky: true, Status: &v1.GroupStatus{Deleting: true}}, imported("Deployment"), false},
	} {
		if got := ofOtherKind(c.stored, c.given); got != c.other {
			t.Errorf("%s: of another kind is %v, want %v", name, got, c.other)
		}
	}
}
