package cli

import (
	"context"
	"errors"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/certs"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A method is a call of the API, such as (*client.Client).Place.
type method[Request, Response proto.Message] func(*client.Client, context.Context, Request, ...grpc.CallOption) (Response, error)

// paged makes a method of one of the client's calls that join pages.
func paged[Request, Response proto.Message](all func(*client.Client, context.Context, Request) (Response, error)) method[Request, Response] {
	return func(c *client.Client, ctx context.Context, request Request, _ ...grpc.CallOption) (Response, error) {
		return all(c, ctx, request)
	}
}

// call validates a request and sends it.
func call[Request, Response proto.Message](ctx context.Context, a *app, m method[Request, Response], request Request, where locator) (Response, error) {
	if err := badInput(validate(request, where)); err != nil {
		var none Response
		return none, err
	}
	return send(ctx, a, m, request, where)
}

// send sends one request, for at most --timeout. Its error is a *failure.
func send[Request, Response proto.Message](ctx context.Context, a *app, m method[Request, Response], request Request, where locator) (Response, error) {
	var none Response
	c, err := a.connect()
	if err != nil {
		return none, err
	}
	ctx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	for try := 1; ; try++ {
		response, err := m(c, ctx, request)
		if err == nil {
			return response, nil
		}
		absent := errors.Is(err, client.ErrUnreachable) && !errors.Is(err, client.ErrHandshake)
		if !absent || !a.somethingListens.Load() || try == connectTries || ctx.Err() != nil {
			return none, a.callFailure(err, where)
		}
	}
}

// callFailure puts an error of the client into the user's terms.
func (a *app) callFailure(err error, where locator) *failure {
	refusal, refused := errors.AsType[*client.Error](err)
	switch {
	case errors.Is(err, client.ErrOutcomeUnknown):
		return failf(exitFailed, "%v", err).
			advise("No answer came, so it may have been applied. It is safe to run the command again.")
	case errors.Is(err, client.ErrMixedClusters):
		return usagef("%v", err).advise("Nothing was done. Give the members of one cluster in --servers or $%s.", serversVariable)
	case errors.Is(err, client.ErrHandshake):
		return failf(exitFailed, "%v", err).advise("Check --tls-cert and --tls-ca, or $%s and $%s.", certs.CertVariable, certs.CAVariable)
	case refused && refusal.Reason == v1.ErrorReason_ERROR_REASON_UNAUTHENTICATED:
		return refusalFailure(refusal, where).advise("Give one with --tls-cert or $%s. 'schedctl tls issue' makes them.", certs.CertVariable)
	case errors.Is(err, client.ErrUnreachable):
		f := failf(exitFailed, "cannot connect to schedd: %v", err)
		if len(splitCommas(a.servers)) > 1 { // a real cluster, for which --dev is no cure
			return f.advise("Check that the members are running, and the addresses in --servers or $%s.", serversVariable)
		}
		return f.advise("Start one with 'schedd --dev', or say where yours is with --servers or $%s.", serversVariable)
	case refused && refusal.Reason == v1.ErrorReason_ERROR_REASON_NO_LEADER:
		return failf(exitFailed, "the cluster had no leader for %v", a.timeout).
			advise("A majority of its members must be running. See 'schedctl cluster status'.")
	case status.Code(err) == codes.DeadlineExceeded:
		return failf(exitFailed, "no answer within %v: %v", a.timeout, err).
			advise("Allow more time with --timeout, or see 'schedctl cluster status'.")
	case refused:
		return refusalFailure(refusal, where)
	}
	return asFailure(err)
}

func refusalFailure(refusal *client.Error, where locator) *failure {
	f := &failure{status: exitFailed, reason: refusal.Reason}
	if refusal.Code == codes.InvalidArgument || refusal.Code == codes.Unimplemented {
		f.status = exitUsage
	}
	for _, v := range refusal.Violations {
		f.problems = append(f.problems, where.describe(v.Field, v.Description))
	}
	if len(f.problems) == 0 {
		f.problems = []string{refusal.Message}
	}
	return f
}

// refusedFor reports whether err is the server's refusal for that reason.
func refusedFor(err error, reason v1.ErrorReason) bool {
	return err != nil && asFailure(err).reason == reason
}
