// Package services connects each call of the API to the part of a member that answers it.
//
// It knows no transport. Packages grpcapi and httpapi both serve what is here, so a new call
// needs no code in either.
package services

import (
	"google.golang.org/grpc"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/backup"
	"github.com/schedd-project/schedd/server/internal/history"
	"github.com/schedd-project/schedd/server/internal/logs"
	"github.com/schedd-project/schedd/server/internal/membership"
	"github.com/schedd-project/schedd/server/internal/monitor"
	"github.com/schedd-project/schedd/server/internal/repair"
	"github.com/schedd-project/schedd/server/internal/router"
	"github.com/schedd-project/schedd/server/internal/trust"
	"github.com/schedd-project/schedd/server/internal/watch"
)

// Parts are those of a member that answer calls.
type Parts struct {
	Router     *router.Router
	Watch      *watch.Service
	History    *history.Service
	Logs       *logs.Relay
	Backup     *backup.Service
	Membership *membership.Manager
	Repairer   *repair.Repairer
	Monitor    *monitor.Monitor
	Trust      *trust.Keeper
}

// A Service has the generated handlers of its calls, and what they must be given.
type Service struct {
	*grpc.ServiceDesc
	Implementation any
	// Intercept, if set, gets each unary request once it has been admitted and read.
	Intercept grpc.UnaryServerInterceptor
}

// Public returns the services that are for clients.
func (p Parts) Public() []Service {
	var scheduler v1.SchedulerServiceServer = schedulerService{watch: p.Watch, history: p.History, logs: p.Logs}
	var cluster v1.ClusterServiceServer = clusterService{Monitor: p.Monitor, Manager: p.Membership, Service: p.Backup, Keeper: p.Trust, router: p.Router}
	return []Service{
		{ServiceDesc: &v1.SchedulerService_ServiceDesc, Implementation: scheduler, Intercept: toRouter(p.Router)},
		{ServiceDesc: &v1.ClusterService_ServiceDesc, Implementation: cluster},
	}
}

// ForMembers returns the service that members call on each other.
func (p Parts) ForMembers() Service {
	var member v1.MemberServiceServer = memberService{Manager: p.Membership, Repairer: p.Repairer, router: p.Router}
	return Service{ServiceDesc: &v1.MemberService_ServiceDesc, Implementation: member}
}
