package client_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/apierror"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// harmlessCalls can have no effect, whatever becomes of them.
var harmlessCalls = map[string]func(context.Context, *client.Client) error{
	"read": func(ctx context.Context, c *client.Client) error {
		_, err := c.GetPod(ctx, &v1.GetPodRequest{Name: "web"})
		return err
	},
	"dry run": func(ctx context.Context, c *client.Client) error {
		_, err := c.Place(ctx, &v1.PlaceRequest{DryRun: true})
		return err
	},
	"plan": func(ctx context.Context, c *client.Client) error {
		_, err := c.Rebalance(ctx, &v1.RebalanceRequest{})
		return err
	},
}

func TestWhatAnswersAddUpTo(t *testing.T) {
	errProxy := status.Error(codes.Unavailable, "upstream reset")
	for _, tc := range []struct {
		name        string
		answers     []error // one for each attempt that the client must make
		thenCancel  bool    // the context ends after the last answer
		write, read string  // the kinds of error
		code        codes.Code
	}{
		{name: "election", answers: []error{errNoLeader, errNoLeader, nil}},
		{name: "overload", answers: []error{errOverloaded, errOverloaded, nil}},
		{name: "unknown, then settled", answers: []error{errUnknown, errProxy, nil}},
		{name: "refusal", answers: []error{errDiffers}, write: "refused", read: "refused", code: codes.AlreadyExists},
		{name: "no leader, then refused", answers: []error{errNoLeader, errDiffers}, write: "refused", read: "refused", code: codes.AlreadyExists},
		{name: "server fault", answers: []error{errInternal}, write: "unknown", read: "refused", code: codes.Internal},
		{name: "foreign fault", answers: []error{errors.New("oops")}, write: "unknown", read: "refused", code: codes.Unknown},
		{name: "denied", answers: []error{status.Error(codes.PermissionDenied, "no")}, write: "refused", read: "refused", code: codes.PermissionDenied},
		{name: "no leader to the end", answers: []error{errNoLeader, errNoLeader}, thenCancel: true, write: "refused", read: "refused", code: codes.Canceled},
		{name: "overloaded to the end", answers: []error{errOverloaded}, thenCancel: true, write: "refused", read: "refused", code: codes.Canceled},
		{name: "unknown to the end", answers: []error{errUnknown}, thenCancel: true, write: "unknown", code: codes.Canceled},
		{name: "unknown, then no leader", answers: []error{errUnknown, errNoLeader, errNoLeader}, thenCancel: true, write: "unknown", read: "refused", code: codes.Canceled},
		{name: "proxy error, then overloaded", answers: []error{errProxy, errOverloaded}, thenCancel: true, write: "unknown", read: "refused", code: codes.Canceled},
	} {
		run := func(name, kind string, call func(context.Context, *client.Client) error) {
			t.Run(tc.name+"/"+name, func(t *testing.T) {
				f := startFake(t, answers(tc.answers...))
				ctx, cancel := context.WithCancel(patient(t))
				defer cancel()
				c := connect(t, []string{f.address}, afterEachAttempt(func() {
					if tc.thenCancel && f.calls() == len(tc.answers) {
						cancel()
					}
				}))
				err := call(ctx, c)
				checkError(t, err, kind, tc.code)
				if f.calls() != len(tc.answers) {
					t.Errorf("made %d attempts, want %d", f.calls(), len(tc.answers))
				}
				if errors.Is(err, context.Canceled) != tc.thenCancel {
					t.Errorf("errors.Is(%v, context.Canceled) = %t", err, !tc.thenCancel)
				}
			})
		}
		run("write", tc.write, place)
		for name, call := range harmlessCalls {
			run(name, tc.read, call)
		}
	}
}

func TestOnlySuccessSettlesALostWrite(t *testing.T) {
	errReset := status.Error(codes.Unavailable, "reset")
	errUnconfirmed := apierror.New(v1.ErrorReason_ERROR_REASON_OUTCOME_UNKNOWN, "it may or may not have happened")
	errNotRun := apierror.New(v1.ErrorReason_ERROR_REASON_NO_LEADER, "the request was not run")
	const refusal = "; a retry was refused, which does not settle that attempt: "
	for _, tc := range []struct {
		answers []error
		code    codes.Code // Canceled if the context ends after the last answer
		want    string
	}{
		{[]error{errUnconfirmed, errDiffers}, codes.Unavailable, "could not confirm it" + refusal + "another spec"},
		{[]error{errReset, errNotRun, errDiffers}, codes.Unavailable, "did not answer: reset" + refusal + "another spec"},
		{[]error{errReset, status.Error(codes.PermissionDenied, "no")}, codes.Unavailable, "did not answer: reset" + refusal + "no"},
		{[]error{errUnconfirmed}, codes.Canceled, "could not confirm it"},
		{[]error{errNotRun, errUnconfirmed}, codes.Canceled, "could not confirm it"},
		{[]error{errUnconfirmed, errNotRun}, codes.Canceled, "could not confirm it; retries found no leader"},
		{[]error{errReset, errOverloaded}, codes.Canceled, "did not answer: reset; retries found the leader overloaded"},
	} {
		f := startFake(t, answers(tc.answers...))
		ctx, cancel := context.WithCancel(patient(t))
		c := connect(t, []string{f.address}, afterEachAttempt(func() {
			if f.calls() == len(tc.answers) {
				cancel()
			}
		}))
		_, err := c.Place(ctx, &v1.PlaceRequest{RequestId: "r1"})
		checkError(t, err, "unknown", tc.code)
		if want := `the write may or may not have happened (request id "r1"): ` + f.address + " " + tc.want; err.Error() != want {
			t.Errorf("after %v:\n got %s\nwant %s", tc.answers, err, want)
		}
	}
}

func TestRefusalSettlesALostRead(t *testing.T) {
	for _, call := range harmlessCalls {
		c := connect(t, []string{startFake(t, answers(errUnknown, errDiffers)).address})
		checkError(t, call(patient(t), c), "refused", codes.AlreadyExists)
	}
}

// afterEachAttempt calls f between an attempt's answer and the client seeing it.
func afterEachAttempt(f func()) client.Option {
	return client.WithDialOptions(grpc.WithUnaryInterceptor(func(
		ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption,
	) error {
		err := invoke(ctx, method, req, reply, cc, opts...)
		if strings.HasPrefix(method, "/schedd.v1.SchedulerService/") {
			f()
		}
		return err
	}))
}

func TestRefusalKeepsItsDetails(t *testing.T) {
	sent := apierror.Fields(v1.ErrorReason_ERROR_REASON_INVALID,
		apierror.Violation{Field: "pods[0].name", Description: "is required"},
		apierror.Violation{Field: "pods[1].spec.nodes", Description: "is not a selector"})
	err := place(patient(t), connect(t, []string{startFake(t, answers(sent)).address}))

	got, ok := errors.AsType[*client.Error](fmt.Errorf("wrapped: %w", err))
	if !ok || got.Code != codes.InvalidArgument || got.Reason != sent.Reason || got.Error() != sent.Message {
		t.Fatalf("got %#v, want %#v", err, sent)
	}
	var want []client.Violation
	for _, v := range sent.Violations {
		want = append(want, client.Violation{Field: v.Field, Description: v.Description})
	}
	if diff := cmp.Diff(want, got.Violations); diff != "" {
		t.Errorf("violations (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(sent.GRPCStatus().Proto(), status.Convert(err).Proto(), protocmp.Transform()); diff != "" {
		t.Errorf("status (-want +got):\n%s", diff)
	}
}

func TestDeadlineWhileTheMemberWorks(t *testing.T) {
	inFastTime(t, func(t *testing.T) {
		f := startFake(t, func(ctx context.Context, n int) error {
			if n == 0 {
				return nil
			}
			<-ctx.Done()
			return ctx.Err()
		})
		c := connect(t, []string{f.address})
		mustPlace(t, c) // connects

		write := place(within(t, time.Second), c)
		checkError(t, write, "unknown", codes.DeadlineExceeded)
		read := harmlessCalls["read"](within(t, time.Second), c)
		checkError(t, read, "", codes.DeadlineExceeded)
		for _, err := range []error{write, read} {
			if !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("%v does not match context.DeadlineExceeded", err)
			}
		}
		if got, want := client.RequestID(write), f.received()[1].(*v1.PlaceRequest).GetRequestId(); got != want {
			t.Errorf("RequestID = %q, but the member got %q", got, want)
		}
	})
}

func TestNoWriteIsRepeatedJustBeforeTheDeadline(t *testing.T) {
	inFastTime(t, func(t *testing.T) {
		f, ctx := startFake(t, answers(errNoLeader)), within(t, 3*time.Second)
		deadline, _ := ctx.Deadline()
		err := place(ctx, connect(t, []string{f.address}, afterEachAttempt(func() {
			time.Sleep(time.Until(deadline) - 200*time.Millisecond)
		})))
		checkError(t, err, "refused", codes.DeadlineExceeded)
		if f.calls() != 1 || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("made %d attempts and got %v, want one and a timeout", f.calls(), err)
		}
	})
}

func TestEndedContextSendsNothing(t *testing.T) {
	f := startFake(t, answers(nil))
	err := place(within(t, 0), connect(t, []string{f.address}))
	checkError(t, err, "", codes.DeadlineExceeded)
	if f.calls() != 0 {
		t.Errorf("the member got %d calls", f.calls())
	}
}

func TestUnreachable(t *testing.T) {
	inFastTime(t, func(t *testing.T) {
		silent := listen(t).Addr().String() // completes TCP handshakes and nothing more
		servers, network := []string{"down:1", "silent:1"}, routes(map[string]string{"silent:1": silent})

		err := place(patient(t), connect(t, servers, network, client.WithConnectTimeout(time.Second)))
		checkError(t, err, "unreachable", codes.Unavailable)
		if want := "no member is reachable (down:1: connection refused; silent:1: no answer)"; err.Error() != want {
			t.Errorf("got %q, want %q", err, want)
		}

		err = place(within(t, time.Second), connect(t, servers, network))
		checkError(t, err, "unreachable", codes.DeadlineExceeded)
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%v does not match context.DeadlineExceeded", err)
		}
	})
}

func TestMemberDiesWithTheWrite(t *testing.T) {
	inFastTime(t, func(t *testing.T) {
		arrived := make(chan struct{})
		f := startFake(t, func(ctx context.Context, _ int) error {
			close(arrived)
			<-ctx.Done()
			return nil
		})
		c := connect(t, []string{f.address}, client.WithConnectTimeout(2*time.Second))
		ctx, result := patient(t), make(chan error)
		go func() { result <- place(ctx, c) }()
		select {
		case <-arrived:
		case err := <-result:
			t.Fatal(err)
		}
		f.server.Stop()
		checkError(t, <-result, "unknown", codes.Unavailable)
	})
}

func TestErrorsFromGRPCItself(t *testing.T) {
	f := startFake(t, answers(nil), grpc.MaxRecvMsgSize(8<<20))
	c := connect(t, []string{f.address})
	named := func(name string) *v1.PlaceRequest { return &v1.PlaceRequest{Pods: []*v1.Pod{{Name: name}}} }
	checkRefused := func(err error, code codes.Code, reason v1.ErrorReason) {
		t.Helper()
		checkError(t, err, "refused", code)
		if e, _ := errors.AsType[*client.Error](err); e.Reason != reason {
			t.Errorf("reason is %v, want %v: %v", e.Reason, reason, err)
		}
	}

	_, err := c.Place(patient(t), named("\xff"))
	checkRefused(err, codes.InvalidArgument, v1.ErrorReason_ERROR_REASON_INVALID)
	_, err = c.Place(patient(t), named(strings.Repeat("x", 9<<20)))
	checkRefused(err, codes.InvalidArgument, v1.ErrorReason_ERROR_REASON_TOO_LARGE)
	_, err = c.Scale(patient(t), &v1.ScaleRequest{})
	checkRefused(err, codes.Unimplemented, v1.ErrorReason_ERROR_REASON_NOT_SUPPORTED)
	if f.calls() != 0 {
		t.Errorf("%d refused calls reached the handler", f.calls())
	}

	// The fake echoes the pods, so these responses are over gRPC's default of 4 MiB.
	large := named(strings.Repeat("x", 5<<20))
	if _, err := c.Place(patient(t), large); err != nil {
		t.Errorf("a large response: %v", err)
	}
	_, err = c.Place(patient(t), large, grpc.MaxCallRecvMsgSize(1<<20))
	checkError(t, err, "unknown", codes.ResourceExhausted)
}
