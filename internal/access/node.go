package access

import (
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func (r *review) ownNode(f validate.Field, name string) {
	switch name {
	case r.Name:
	case "":
		r.deny(f, "must name itself here")
	default:
		r.deny(f, "must name itself here, not %q", name)
	}
}

func (r *review) register(request *v1.ApplyRequest) {
	r.none("namespaces", len(request.GetNamespaces()))
	r.none("profiles", len(request.GetProfiles()))
	r.none("groups", len(request.GetGroups()))
	r.none("pods", len(request.GetPods()))
	r.noForce(request.GetForce())
	if request.GetSet() != nil {
		r.deny(r.field("set"), "may not use a set; that takes the role writer or admin")
	}
	for i, node := range request.GetNodes() {
		f := r.field("nodes").Index(i)
		r.ownNode(f.Field("name"), node.GetName())
		// A cordon is how an operator overrules whatever a node says of itself.
		if node != nil && node.Cordoned != nil && !node.GetCordoned() {
			r.deny(f.Field("cordoned"), "may not lift a cordon; leave this out")
		}
	}
}

func (r *review) heartbeat(request *v1.HeartbeatRequest) {
	for i, name := range request.GetNodes() {
		r.ownNode(r.field("nodes").Index(i), name)
	}
}

func (r *review) getOwnNode(request *v1.GetNodeRequest) {
	r.ownNode(r.field("name"), request.GetName())
}

func (r *review) aboutOwnNode(request interface{ GetNode() string }) {
	r.ownNode(r.field("node"), request.GetNode())
}
