// Package trust answers the calls about certificates: who a caller is, and which are denied.
//
// The engine keeps the deny list. This package keeps off it the certificates that the cluster
// cannot do without, which only the members know: their own, and that of the admin who asks.
package trust

import (
	"context"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/schedd-project/schedd/internal/access"
	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/denylist"
	"github.com/schedd-project/schedd/internal/engine"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/raftfsm"
	"github.com/schedd-project/schedd/server/internal/admission"
	"github.com/schedd-project/schedd/server/internal/consensus"
	"github.com/schedd-project/schedd/server/internal/outcome"
	"github.com/schedd-project/schedd/server/internal/peers"
	"github.com/schedd-project/schedd/server/internal/router"
)

// A Keeper answers for one member.
type Keeper struct {
	Member string
	FSM    *raftfsm.FSM
	Node   *consensus.Node
	Peers  *peers.View
	Router *router.Router
}

// WhoAmI says what the caller's connection has shown. It needs no leader.
func (k *Keeper) WhoAmI(ctx context.Context, _ *v1.WhoAmIRequest) (*v1.WhoAmIResponse, error) {
	call := admission.CallOf(ctx)
	response := &v1.WhoAmIResponse{AnsweredBy: k.Member, Address: call.RemoteAddress()}
	if id := call.Caller; id != nil {
		response.Tls, response.Role, response.Name, response.Namespaces = true, string(id.Role), id.Name, id.Namespaces
		response.CertificateId, response.ValidUntil = id.Certificate.ID, timestamppb.New(id.Certificate.Expires)
	}
	return response, nil
}

// DenyCertificate takes turns with changes of the members and with restores, so none of those
// comes between its checks and its write.
func (k *Keeper) DenyCertificate(ctx context.Context, r *v1.DenyCertificateRequest) (*v1.DenyCertificateResponse, error) {
	if _, err := engine.Prepare(r); err != nil {
		return nil, err
	}
	if admission.CallOf(ctx).Caller == nil {
		return nil, apierror.New(v1.ErrorReason_ERROR_REASON_NOT_SUPPORTED,
			"the cluster does not use TLS, so it asks for no certificate and can shut nobody out; start every member with --tls-cert")
	}
	return router.Administer(ctx, k.Router, r, func(consensus.Admin) (*v1.DenyCertificateResponse, error) {
		if err := k.CheckUnused(ctx, denylist.List{{CertificateId: r.GetCertificateId()}}); err != nil {
			return nil, err
		}
		return router.Serve[*v1.DenyCertificateResponse](ctx, k.Router, r)
	})
}

// AllowCertificate takes one off the list. For a member's, every member must answer: one that missed
// the change would refuse a leader that uses the certificate, and so never hear of it.
func (k *Keeper) AllowCertificate(ctx context.Context, r *v1.AllowCertificateRequest) (*v1.AllowCertificateResponse, error) {
	id, err := access.ParseCertificateID(r.GetCertificateId())
	if err != nil || !id.Holder.IsMember() {
		return router.Serve[*v1.AllowCertificateResponse](ctx, k.Router, r)
	}
	return router.Administer(ctx, k.Router, r, func(consensus.Admin) (*v1.AllowCertificateResponse, error) {
		if k.FSM.Denies(r.GetCertificateId()) {
			for _, m := range k.Peers.Survey(ctx, k.Node.Members()) {
				if !m.Reachable {
					return nil, outcome.Refused("member %s does not answer, and would go on refusing a member that uses the certificate %s; "+
						"issue a new one instead, bring %[1]s back first, or run 'schedctl cluster remove %[1]s'", m.Name, id)
				}
			}
		}
		return router.Serve[*v1.AllowCertificateResponse](ctx, k.Router, r)
	})
}

// ListDenials returns the list.
func (k *Keeper) ListDenials(ctx context.Context, r *v1.ListDenialsRequest) (*v1.ListDenialsResponse, error) {
	return router.Serve[*v1.ListDenialsResponse](ctx, k.Router, r)
}

// CheckUnused returns an error if adding entries to the list would shut out the caller, or might a member.
func (k *Keeper) CheckUnused(ctx context.Context, entries denylist.List) error {
	caller, present := admission.CallOf(ctx).Caller, k.FSM.Denials()
	if caller == nil {
		return nil
	}
	var members []*v1.Member
	for _, entry := range entries {
		text := entry.GetCertificateId()
		if present.Has(text) {
			continue
		}
		if text == caller.Certificate.ID {
			return apierror.New(v1.ErrorReason_ERROR_REASON_IN_USE, "this call is made with the certificate %s; issue another, and call with that", text)
		}
		id, err := access.ParseCertificateID(text)
		if err != nil || !id.Holder.IsMember() {
			continue
		}
		if members == nil {
			members = k.Peers.Survey(ctx, k.Node.Members())
		}
		if err := checkMembers(members, id); err != nil {
			return err
		}
	}
	return nil
}

func checkMembers(members []*v1.Member, id access.CertificateID) error {
	if i := slices.IndexFunc(members, func(m *v1.Member) bool { return m.CertificateId == id.String() }); i >= 0 {
		return outcome.Refused("member %s uses the certificate %s; give it a new one first, or run 'schedctl cluster remove %[1]s'", members[i].Name, id)
	}
	if slices.ContainsFunc(members, func(m *v1.Member) bool { return !m.Reachable && m.Name == id.Holder.Name }) {
		return outcome.Refused("member %s does not answer, and may use the certificate %s; bring it back first, or run 'schedctl cluster remove %[1]s'", id.Holder.Name, id)
	}
	return nil
}
