package server

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	"github.com/schedd-project/schedd/internal/engine"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestErrorsCarryDetails(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{})
		request := placeRequest("p")
		request.Pods[0].Spec.Nodes = "zone in ("
		_, err := m.Place(t.Context(), request)
		expectReason(t, err, v1.ErrorReason_ERROR_REASON_INVALID)
		var fields []string
		for _, detail := range status.Convert(err).Details() {
			bad, _ := detail.(*errdetails.BadRequest)
			for _, violation := range bad.GetFieldViolations() {
				fields = append(fields, violation.Field)
			}
		}
		if status.Code(err) != codes.InvalidArgument || !slices.Equal(fields, []string{"pods[0].spec.nodes"}) {
			t.Errorf("got %v about %v", err, fields)
		}

		_, err = m.GetPod(t.Context(), &v1.GetPodRequest{Name: "p"})
		expectReason(t, err, v1.ErrorReason_ERROR_REASON_NOT_FOUND)
		_, err = m.Place(t.Context(), placeRequest(strings.Repeat("x", engine.MaxRequestBytes+1<<20)))
		expectReason(t, err, v1.ErrorReason_ERROR_REASON_TOO_LARGE)
	})
}

func TestReflection(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{})
		stream, err := reflectionv1.NewServerReflectionClient(m.conn).ServerReflectionInfo(t.Context())
		must(t, err)
		for _, symbol := range []string{"schedd.v1.SchedulerService.Place", "schedd.v1.ClusterService", "google.rpc.ErrorInfo"} {
			must(t, stream.Send(&reflectionv1.ServerReflectionRequest{
				MessageRequest: &reflectionv1.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: symbol},
			}))
			response, err := stream.Recv()
			must(t, err)
			if len(response.GetFileDescriptorResponse().GetFileDescriptorProto()) == 0 {
				t.Errorf("%s: %v", symbol, response)
			}
		}
	})
}

func TestHealthFailsWhileCommitsStall(t *testing.T) {
	simulate(t, func(t *world) {
		m, journal := startSlow(t, Config{}, "raft.journal")
		end := m.stallCommits(journal)
		m.awaitHealth(healthv1.HealthCheckResponse_NOT_SERVING)
		end()
		synctest.Wait()
		m.place("p")
		m.awaitHealth(healthv1.HealthCheckResponse_SERVING)
	})
}

func TestCloseIsNotHeldUpByIdleCallers(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{})
		silent, err := t.machine.Dial(t.Context(), m.Addr())
		must(t, err)
		defer silent.Close()
		watch, err := healthv1.NewHealthClient(m.conn).Watch(t.Context(), &healthv1.HealthCheckRequest{})
		must(t, err)
		_, err = watch.Recv()
		must(t, err)
		m.place("p")

		must(t, m.Close())
		for err == nil {
			_, err = watch.Recv()
		}
		if status.Code(err) != codes.Unavailable {
			t.Errorf("the stream ended with %v", err)
		}
		if _, err := silent.Read(make([]byte, 1)); err == nil {
			t.Error("the silent connection is still open")
		}
	})
}
