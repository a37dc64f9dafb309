package session

import (
	"context"
	"errors"
	"regexp"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/certs"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/locate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Method is a call of the API, such as (*client.Client).Place.
type Method[Request, Response proto.Message] func(*client.Client, context.Context, Request, ...grpc.CallOption) (Response, error)

// Paged makes a method of one of the client's calls that join pages.
func Paged[Request, Response proto.Message](all func(*client.Client, context.Context, Request) (Response, error)) Method[Request, Response] {
	return func(c *client.Client, ctx context.Context, request Request, _ ...grpc.CallOption) (Response, error) {
		return all(c, ctx, request)
	}
}

// Call validates a request and sends it.
func Call[Request, Response proto.Message](ctx context.Context, s *Session, m Method[Request, Response], request Request, where locate.Locator) (Response, error) {
	if err := locate.Check(request, where); err != nil {
		var none Response
		return none, err
	}
	return Send(ctx, s, m, request, where)
}

// Send sends one request, for at most --timeout. Its error is an *exit.Error.
func Send[Request, Response proto.Message](ctx context.Context, s *Session, m Method[Request, Response], request Request, where locate.Locator) (Response, error) {
	var none Response
	c, err := s.connect()
	if err != nil {
		return none, err
	}
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	defer time.AfterFunc(listenTimeout, func() {
		if !s.local && !s.somethingListens.Load() {
			cancel() // the client then says what it found at each address
		}
	}).Stop()
	response, err := m(c, ctx, request)
	if err != nil {
		return none, s.Failure(err, where)
	}
	return response, nil
}

// unknownCall is how gRPC refuses a method, or a whole service, that the member lacks.
var unknownCall = regexp.MustCompile(`^unknown (?:method|service) (\S+)`)

// Failure puts an error of the client into the user's terms.
func (s *Session) Failure(err error, where locate.Locator) *exit.Error {
	refusal, refused := errors.AsType[*client.Error](err)
	switch {
	case errors.Is(err, client.ErrOutcomeUnknown):
		return exit.Failf("%v", err).Because(exit.OutcomeUnknown).
			Advise("No answer came, so it may have been applied. It is safe to run the command again.")
	case errors.Is(err, client.ErrMixedClusters):
		return exit.Usagef("%v", err).Advise("Nothing was done. Give the members of one cluster in --servers or $%s.", serversVariable)
	case errors.Is(err, client.ErrHandshake):
		return exit.Failf("%v", err).Because(exit.Unauthenticated).
			Advise("Check --tls-cert and --tls-ca, or $%s and $%s.", certs.CertVariable, certs.CAVariable)
	case refused && refusal.Reason == v1.ErrorReason_ERROR_REASON_UNAUTHENTICATED:
		return refusalFailure(refusal, where).Advise("Give one with --tls-cert or $%s. 'schedctl tls issue' makes them.", certs.CertVariable)
	case errors.Is(err, client.ErrUnreachable):
		f := exit.Failf("cannot connect to schedd: %v", err).Because(exit.Unreachable)
		if len(flags.SplitCommas(s.servers)) > 1 { // a real cluster, for which --dev is no cure
			return f.Advise("Check that the members are running, and the addresses in --servers or $%s.", serversVariable)
		}
		return f.Advise("Start one with 'schedd --dev', or say where yours is with --servers or $%s.", serversVariable)
	case refused && refusal.Reason == v1.ErrorReason_ERROR_REASON_NO_LEADER:
		return exit.Failf("the cluster had no leader for %v", s.Timeout).Because(exit.NoLeader).
			Advise("A majority of its members must be running. See 'schedctl cluster status'.")
	case status.Code(err) == codes.DeadlineExceeded:
		reason := exit.TimedOut
		if refused && refusal.Reason != v1.ErrorReason_ERROR_REASON_UNSPECIFIED { // one that the client retries
			reason = exit.ReasonOf(refusal.Reason)
		}
		return exit.Failf("no answer within %v: %v", s.Timeout, err).Because(reason).
			Advise("Allow more time with --timeout, or see 'schedctl cluster status'.")
	case refused && refusal.Code == codes.Unimplemented && unknownCall.MatchString(refusal.Message):
		f := refusalFailure(refusal, where)
		f.Problems = []string{"the member runs a version of schedd that has no " + unknownCall.FindStringSubmatch(refusal.Message)[1]}
		return f.Advise("Upgrade every member. 'schedctl cluster status' shows their versions.")
	case refused:
		return refusalFailure(refusal, where)
	}
	return exit.From(err)
}

func refusalFailure(refusal *client.Error, where locate.Locator) *exit.Error {
	f := exit.Refusal(exit.Failed, refusal.Reason)
	if refusal.Code == codes.InvalidArgument || refusal.Code == codes.Unimplemented {
		f.Status = exit.Usage
	}
	for _, v := range refusal.Violations {
		f.AddViolation(v.Field, where.Describe(v.Field, v.Description))
	}
	if len(f.Problems) == 0 {
		f.Problems = []string{refusal.Message}
	}
	return f
}
